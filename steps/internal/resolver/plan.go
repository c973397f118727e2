package resolver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/repair"
)

// Plan changes a host's DNS settings.
type Plan struct {
	// Actions are edits, and commands that make programs read the files again. The same
	// commands therefore serve when the edits are taken back.
	Actions   repair.Actions `json:"actions,omitempty"`
	Overrides []override     `json:"overrides,omitempty"`
	// Regenerated says that a program will write /etc/resolv.conf once the plan is undone.
	Regenerated bool     `json:"regenerated,omitempty"`
	Probe       string   `json:"probe,omitempty"`
	Verify      bool     `json:"verify,omitempty"`
	Names       []string `json:"names,omitempty"` // to try in place of a probe
	Outputs     Outputs  `json:"outputs"`
}

func (p Plan) proof() step.Command {
	return lookupCommand(proofScript, append([]string{p.Probe}, p.Names...)...)
}

// Apply puts everything back if a command fails or the probe does not resolve.
func (p Plan) Apply(ctx context.Context, w step.Writer) (Outputs, error) {
	var begun Plan
	problem, err := p.attempt(ctx, w, &begun)
	if failed := (repair.CommandFailed{}); errors.As(err, &failed) {
		problem, err = failed.Problem, nil
	}
	if problem == nil {
		return p.Outputs, err
	}

	back := undoPlan{Overrides: begun.Overrides}
	for _, e := range slices.Backward(begun.Actions.Edits()) {
		back.Edits = append(back.Edits, e.Reverse())
	}
	_, err = undo{begun}.Apply(ctx, w, back)
	switch failed := (repair.CommandFailed{}); {
	case errors.As(err, &failed):
		problem.Reason += "; the files were put back, but belay " + failed.Reason
	case err != nil:
		return Outputs{}, fmt.Errorf("%s, and the old settings are not all back: %w", problem.Reason, err)
	default:
		problem.Reason += "; the old settings were put back"
	}
	return Outputs{}, problem
}

// attempt notes in begun each thing that it starts on.
func (p Plan) attempt(ctx context.Context, w step.Writer, begun *Plan) (*step.Problem, error) {
	for _, a := range p.Actions {
		begun.Actions = append(begun.Actions, a)
		if err := a.Apply(ctx, w); err != nil {
			return nil, err
		}
	}
	for _, o := range p.Overrides {
		begun.Overrides = append(begun.Overrides, o)
		if err := o.apply(ctx, w); err != nil {
			return nil, err
		}
	}
	if p.Probe == "" && !p.Verify {
		return nil, nil
	}
	// The lookup is made as a write, so that its verdict is on the record: an Apply that is
	// entered again half way through putting things back must not ask the old servers.
	result, err := w.Run(ctx, "look up "+cmp.Or(p.Probe, "a name"), p.proof())
	problem, err := probeFailure(p.Probe, result, err)
	if problem != nil {
		problem.Reason += " through " + spaced(p.Outputs.Nameservers)
	}
	return problem, err
}
