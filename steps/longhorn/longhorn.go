// Package longhorn holds the kinds that check Longhorn's volumes and repair its disk records.
package longhorn

import (
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/longhorn"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind { return []step.Kind{diskKind(), healthyKind()} }

const notInstalled = "the cluster has no Longhorn"

// unknownLayout is the fault of a volume that is neither replicated nor sharded.
func unknownLayout(v longhorn.Volume) string {
	return fmt.Sprintf("has the data layout %q, which belay does not know", v.Spec.DataLayout.Type)
}
