//go:build real

package realtest

import (
	"path/filepath"
	"testing"
)

// Tofu returns the path of the OpenTofu that scripts/real-tier found or installed.
func Tofu(t testing.TB) string {
	t.Helper()
	binary, err := filepath.EvalSymlinks(filepath.Join(cacheDir(), "tofu"))
	if err != nil {
		t.Fatalf("there is no OpenTofu; run scripts/real-tier setup as root: %v", err)
	}
	return binary
}
