// Package debris holds the kinds that find and clear what an interrupted operation leaves in
// Proxmox and Ceph: locks, half-made guests, and images that nothing uses.
package debris

import (
	"fmt"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{
		cephHealthyKind(), destroyKind(), orphansKind(), rbdRemoveKind(), storageUnlockKind(), vmUnlockKind(),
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

func size(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%d MiB", max(bytes, 0)>>20)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<30)), ".0") + " GiB"
}

func list[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
