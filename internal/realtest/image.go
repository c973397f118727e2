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

func cacheDir() string { return cmp.Or(os.Getenv("BELAY_REAL_DIR"), "/var/cache/belay-real") }

func currentImage(t testing.TB) image {
	t.Helper()
	folder, err := filepath.EvalSymlinks(filepath.Join(cacheDir(), "current"))
	if err != nil {
		t.Fatalf("there is no image for real hosts; run scripts/real-tier setup as root: %v", err)
	}
	return image(folder)
}

func (i image) path(name string) string { return filepath.Join(string(i), name) }
