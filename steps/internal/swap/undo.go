package swap

import (
	"context"
	"errors"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/repair"
)

// Undo returns the task that puts the files back and turns the same areas on again.
func (p Plan) Undo() step.Task { return step.NewTask(undo{p}) }

type undo struct{ made Plan }

type undoPlan struct {
	Edits []edit.Edit `json:"edits,omitempty"`
	Areas []Area      `json:"areas,omitempty"`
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

	found.Report, found.Plan = files.Report, undoPlan{Edits: files.Plan, Areas: off}
	if u.made.Systemd && len(files.Plan)+len(off) > 0 {
		found.Change("%s", reloadSystemd.Name)
	}
	for _, a := range off {
		if !a.isZram() {
			there, err := r.Query(ctx, step.Exec("test", "-e", a.Path)) // Stat would hash the whole file
			if err != nil {
				return found, err
			}
			if there.ExitCode != 0 {
				found.Refuse(a.Path+" is gone, and a boot could wait for it or fail on it",
					"Make it again with mkswap, or put the settings back by hand; belay show prints what the run changed.")
			}
		}
		found.Change("%s", a.onName())
		found.Risk = step.Outage // a kubelet may refuse to run with swap
	}
	return found, nil
}

// Apply goes on after an area that cannot be turned on, to put back as much as it can.
func (u undo) Apply(ctx context.Context, w step.Writer, plan undoPlan) (step.None, error) {
	if _, err := u.made.Lasting.Edits().Apply(ctx, w, plan.Edits); err != nil {
		return step.None{}, err
	}
	if u.made.Systemd {
		if err := reloadSystemd.Apply(ctx, w); err != nil {
			return step.None{}, err
		}
	}
	var first error
	for _, a := range plan.Areas {
		err := a.turnOn(ctx, w, u.made.Systemd)
		if err != nil && !errors.As(err, new(repair.CommandFailed)) {
			return step.None{}, err
		}
		if first == nil {
			first = err
		}
	}
	return step.None{}, first
}
