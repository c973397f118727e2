package config

import (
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

	busy bool  // a step or a check has something to work on, or may
	idle *Head // the first block that has no host or no item
}

// count notes on how many hosts and items a block works, if its when lets it.
func (s *selection) count(block Block, lanes int) {
	if lanes == 0 && s.idle == nil && !isGuard(block) {
		s.idle = block.Header()
	}
	s.busy = s.busy || lanes > 0 && acts(block)
}

func isGuard(block Block) bool {
	check, ok := block.(*Check)
	return ok && check.Role == journal.RoleGuard
}

// acts reports whether a block does something by itself.
func acts(block Block) bool {
	switch block.(type) {
	case *Group, *Include:
		return false
	}
	return !isGuard(block)
}

// empty reports whether a runbook has no step, check or output, even in those that it includes.
func (rb *Runbook) empty() bool {
	for _, block := range rb.Walk() {
		if acts(block) {
			return false
		}
	}
	return len(rb.Outputs) == 0 && !rb.broken
}

func (s *selection) add(w *World, block Block, subjects Subjects, known bool) {
	if isGuard(block) {
		return // it is made only around a step
	}
	left := w.Narrow(subjects)
	selected := func(host string) bool { return w.Limit[host] || w.Limit == nil && host != step.Local }
	s.used = s.used || !known || slices.ContainsFunc(left, selected)
	if len(left) == 0 && len(s.lost) == 0 && !subjects.Any {
		s.lost = subjects.Hosts
	}
}

// mistake refuses a run with nothing to work on, which would pass for done.
func (s *selection) mistake(w *World, rb *Runbook) hcl.Diagnostics {
	const most = 5
	switch {
	case !s.used && len(s.lost) > 0:
		return mistake(hcl.Range{}, "Invalid "+strings.Fields(w.Narrowing())[0],
			"%s leaves no step any host. Select some that the runbook works on, such as %s.",
			w.Narrowing(), strings.Join(s.lost[:min(len(s.lost), most)], ", "))
	case w.Starting && rb.empty():
		return mistake(hcl.Range{}, "Empty runbook", "%s has no step, check or output.", rb.Path)
	case w.Starting && !s.busy && s.idle != nil:
		return mistake(s.idle.Range, "Nothing to work on",
			"No block has a host and an item to run with. Look for an empty list, in the variables too, or an empty group.")
	}
	return nil
}
