//go:build real

package realtest

import "testing"

// SkipIfShort leaves a test to runs without -short. It is for a costly case that differs little
// from one that still runs.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short tries only a sample of the hosts")
	}
}
