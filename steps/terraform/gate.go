package terraform

import (
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
)

// gate decides which changes of a plan may pass.
type gate struct {
	rules            []tf.TypeRule
	allow, unchanged addresses
	only             *addresses         // nil admits every address
	baseline         *map[string]string // nil for none; an empty one tolerates nothing
}

// judge returns an objection for each address that has one.
func (g gate) judge(plan *tf.Plan) []step.Problem {
	var objections []step.Problem
	for _, assessed := range assess(plan, g.rules) {
		if objection, ok := g.object(assessed); ok {
			objections = append(objections, objection)
		}
	}
	for _, address := range g.unchanged {
		if !slices.ContainsFunc(plan.Changes, func(c tf.Change) bool { return address.Contains(c.Address) }) {
			objections = append(objections, step.Problem{
				Reason: fmt.Sprintf("%s must stay unchanged, and the plan does not cover it", address),
				Fix:    "Check the address, and plan without targets.",
			})
		}
	}
	return objections
}

func (g gate) object(a assessment) (step.Problem, bool) {
	objection := step.Problem{Reason: a.String()}
	switch {
	case a.Action == tf.NoOp:
		return objection, false
	case g.unchanged.cover(a.Address):
		objection.Reason += "; it must stay unchanged"
	case g.baseline != nil && (*g.baseline)[a.Label()] == string(a.Action):
		return objection, false
	case g.baseline != nil:
		objection.Reason += "; the plan before did not have that"
	case g.only != nil && !g.only.cover(a.Address):
		objection.Reason += "; it is not among the addresses that may change"
	case !a.Action.Known():
		objection.Fix = "Read the plan yourself: belay cannot tell what that does."
	case a.risk != step.NoRisk && !g.allow.cover(a.Address):
		objection.Fix = "If that is meant, add it to allow: " + a.Address.String()
		if a.ChangesNode() {
			objection.Fix = "If the guest was moved by hand, record that: belay run adopt-drift. " + objection.Fix
		}
	default:
		return objection, false
	}
	return objection, true
}
