// Package debris holds the kinds that find and clear what an interrupted operation leaves in
// Proxmox and Ceph: locks, half-made guests, and images that nothing uses.
package debris

import (
	"fmt"

	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{
		cephHealthyKind(), destroyKind(), orphansKind(), rbdRemoveKind(), storageLocksKind(), storageUnlockKind(), vmUnlockKind(),
	}
}

// mistakes gathers what a Validate method finds.
type mistakes []step.Mistake

func (m *mistakes) add(arg, format string, args ...any) {
	*m = append(*m, step.Mistake{Arg: arg, Reason: fmt.Sprintf(format, args...)})
}

func (m *mistakes) vmid(arg string, id int) {
	if id < 100 || id > 999_999_999 {
		m.add(arg, "Give a guest's id, which is a number from 100 to 999999999.")
	}
}
