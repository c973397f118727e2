package proxmox

import (
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/valid"
)

// A limit is an obstacle that belay sees and Proxmox does not, and that the operator may know better.
type limit string

const (
	memoryLimit limit = "memory"
	spaceLimit  limit = "space"
	cpuLimit    limit = "cpu"
)

// ignored is the argument that names the limits which only warn.
type ignored []string

func checkIgnored(found *valid.Mistakes, given []string, allowed ...limit) {
	for _, name := range given {
		if !slices.Contains(allowed, limit(name)) {
			found.Add("ignore", "%q is not one of %q.", name, allowed)
		}
	}
}

func (i ignored) refuse(report *step.Report, l limit, reason, fix string) {
	if slices.Contains(i, string(l)) {
		report.Warn("%s", reason)
	} else {
		report.Refuse(reason, fmt.Sprintf("%s To go ahead all the same, set ignore = [%q].", fix, l))
	}
}
