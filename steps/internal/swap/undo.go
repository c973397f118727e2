package swap

import (
	"context"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/repair"
)

// Undo returns the task that puts the files back and turns the same areas on again.
func (p Plan) Undo() step.Task { return step.NewTask(undo{p}) }

type undo struct{ made Plan }

type undoPlan struct {
	Edits    []edit.Edit    `json:"edits,omitempty"`
	Commands repair.Actions `json:"commands,omitempty"`
}

func (u undo) Inspect(ctx context.Context, r step.Reader) (step.Finding[undoPlan, step.None], error) {
	var found step.Finding[undoPlan, step.None]
	files, err := u.made.Lasting.Edits().Inspect(ctx, r)
	if err != nil {
		return found, err
	}
	now, _, err := readAreas(ctx, r)
	if err != nil {
		return found, err
	}
	off := slices.DeleteFunc(slices.Clone(u.made.Areas), func(a Area) bool { return slices.Contains(paths(now), a.Path) })

	draft := repair.Draft{Report: files.Report}
	if u.made.Systemd && len(files.Plan)+len(off) > 0 {
		draft.Add(reloadSystemd)
	}
	for _, a := range off {
		draft.Add(a.turnOn())
		draft.Risk = step.Outage // a kubelet may refuse to run with swap
	}
	found.Report, found.Plan = draft.Report, undoPlan{Edits: files.Plan, Commands: draft.Actions}
	return found, nil
}

func (u undo) Apply(ctx context.Context, w step.Writer, plan undoPlan) (step.None, error) {
	if _, err := u.made.Lasting.Edits().Apply(ctx, w, plan.Edits); err != nil {
		return step.None{}, err
	}
	return step.None{}, plan.Commands.Apply(ctx, w)
}
