//go:build real

package realtest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// An image is the folder that scripts/real-tier built.
type image string

func currentImage(t testing.TB) image {
	t.Helper()
	cache := cmp.Or(os.Getenv("BELAY_REAL_DIR"), "/var/cache/belay-real")
	folder, err := filepath.EvalSymlinks(filepath.Join(cache, "current"))
	if err != nil {
		t.Fatalf("there is no image for real hosts; run scripts/real-tier setup as root: %v", err)
	}
	return image(folder)
}

func (i image) path(name string) string { return filepath.Join(string(i), name) }
