package config

import "slices"

// Unusable says why a host must not be contacted, or returns "".
func (w *World) Unusable(name string) string {
	if w.Inventory == nil {
		return ""
	}
	host, _ := w.Inventory.Host(name)
	return host.Unusable
}

// DoesWithout reports whether a block that is in no group goes on without those of its hosts that must
// not be contacted. It takes another host to go on with, since later blocks count on this one's work.
func (s *Scope) DoesWithout(block Block, hosts []string) bool {
	flow, err := s.Flow(block.Header())
	return err == nil && flow.OnFailure != "stop" && worksOnSubjects(block) &&
		slices.ContainsFunc(hosts, func(name string) bool { return s.world.Unusable(name) == "" })
}

// worksOnSubjects reports whether a block is, or has, a step on the block's hosts.
func worksOnSubjects(block Block) bool {
	var inner []Block
	switch block := block.(type) {
	case *Step:
		return true
	case *Group:
		inner = block.Blocks
	case *Include:
		if block.Runbook != nil {
			inner = block.Runbook.Blocks
		}
	}
	return slices.ContainsFunc(inner, func(b Block) bool { return !b.Header().HasSubject() && worksOnSubjects(b) })
}

// usable returns the lanes of a block but for those of the hosts that it does without. It refuses a
// step that needs such a host, so that a change does not stop halfway. A check only finds one unreachable.
func (v *validator) usable(s *Scope, block Block, lanes []*Scope, inherits bool) []*Scope {
	unusable := func(lane *Scope) bool { return v.world.Unusable(lane.hostName) != "" }
	if !slices.ContainsFunc(lanes, unusable) {
		return lanes
	}
	var hosts []string
	for _, lane := range lanes {
		hosts = append(hosts, lane.hostName)
	}
	h := block.Header()
	if !inherits && s.DoesWithout(block, hosts) {
		return slices.DeleteFunc(lanes, unusable)
	} else if step, ok := block.(*Step); ok && (h.on != nil || !h.HasSubject() && inherits) {
		for _, name := range hosts {
			if why := v.world.Unusable(name); why != "" {
				v.diags = append(v.diags, mistake(step.at, "Unusable host "+name, "It is not contacted, as %s.", why)...)
			}
		}
	}
	return lanes
}
