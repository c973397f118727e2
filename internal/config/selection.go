package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// Narrow applies --limit and --cluster. They leave helpers and the operator's machine alone.
func (w *World) Narrow(subjects Subjects) []string {
	if w.Inventory == nil {
		return subjects.Hosts
	}
	return slices.DeleteFunc(w.inCluster(subjects.Hosts, w.Cluster), func(name string) bool {
		return w.Limit != nil && !w.Limit[name] && !subjects.Any && name != step.Local
	})
}

// inCluster returns hosts without those of other clusters. With no cluster it returns them all.
func (w *World) inCluster(hosts []string, cluster string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(name string) bool {
		host, _ := w.Inventory.Host(name)
		return cluster != "" && host.Cluster != "" && host.Cluster != cluster
	})
}

// Narrowing names the flags that [World.Narrow] applies.
func (w *World) Narrowing() string {
	switch {
	case w.Limit == nil:
		return "--cluster"
	case w.Cluster == "":
		return "--limit"
	}
	return "--limit with --cluster"
}

// selection is what --limit and --cluster leave of a runbook's subjects.
type selection struct {
	used bool     // a block runs on a selected host, or may
	lost []string // the hosts of the first block that is left with none
}

func (s *selection) add(w *World, block Block, subjects Subjects, known bool) {
	if check, ok := block.(*Check); ok && check.Role == journal.RoleGuard {
		return // it is made only around a step
	}
	left := w.Narrow(subjects)
	selected := func(host string) bool { return w.Limit[host] || w.Limit == nil && host != step.Local }
	s.used = s.used || !known || slices.ContainsFunc(left, selected)
	if len(left) == 0 && len(s.lost) == 0 && !subjects.Any {
		s.lost = subjects.Hosts
	}
}

// mistake refuses a selection that takes hosts from the runbook and gives it none: such a run
// would pass for done.
func (s *selection) mistake(w *World) hcl.Diagnostics {
	if s.used || len(s.lost) == 0 {
		return nil
	}
	const most = 5
	return hcl.Diagnostics{{
		Severity: hcl.DiagError, Summary: "Invalid " + strings.Fields(w.Narrowing())[0],
		Detail: fmt.Sprintf("%s leaves no step any host. Select some that the runbook works on, such as %s.",
			w.Narrowing(), strings.Join(s.lost[:min(len(s.lost), most)], ", ")),
	}}
}
