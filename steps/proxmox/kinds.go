// Package proxmox holds the kinds that look at a Proxmox VE cluster and change its VMs.
package proxmox

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{
		capacityKind(), movesKind(), quorumKind(), tasksKind(),
		cloneKind(), configKind(), infoKind(), migrateKind(), powerKind(),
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

var hostName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (m *mistakes) node(arg, name string) {
	if !hostName.MatchString(name) {
		m.add(arg, `Give a node's name as Proxmox has it, such as "pve2".`)
	}
}

// A limit is an obstacle that belay sees and Proxmox does not, and that the operator may know better.
type limit string

const (
	memoryLimit limit = "memory"
	spaceLimit  limit = "space"
	cpuLimit    limit = "cpu"
)

// ignored is the argument that names the limits which only warn.
type ignored []string

func (m *mistakes) ignored(given []string, allowed ...limit) {
	for _, name := range given {
		if !slices.Contains(allowed, limit(name)) {
			m.add("ignore", "%q is not one of %q.", name, allowed)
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
