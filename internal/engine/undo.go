package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

var errIrreversible = errors.New("cannot be undone")

// undo is the work that reverses one change.
type undo struct {
	work
	change   journal.Attempt
	original job
}

// undos returns what reverses each change of the other run, the last first. It says which have no
// undo, and reports whether all have one.
func (r *run) undos(ctx context.Context) (undos []undo, all bool) {
	setups := append(slices.Clip(r.Undoes.Earlier), Setup{Config: r.Config, Scope: r.Scope})
	steps := make([]map[journal.Key]*work, len(setups))
	seen := map[journal.Key]bool{}
	changes := r.Undoes.History.Changes()
	for _, change := range slices.Backward(changes) {
		key := change.Key
		if seen[key] {
			key.Step += journal.EarlierAttempt(change.Number)
		}
		seen[change.Key] = true

		n := len(setups) - 1
		if r.Rules > 0 {
			n = min(change.Setup, n)
		}
		var u undo
		err := setups[n].Err
		if err == nil && steps[n] == nil {
			steps[n] = r.stepsOf(ctx, setups[n])
		}
		if err == nil {
			u, err = reverse(steps[n][change.Key], change)
		}
		if err != nil {
			r.abort(key, "", change.Kind, r.failure(fmt.Errorf("%w: %w", errIrreversible, err)))
			continue
		}
		u.key = key
		undos = append(undos, u)
	}
	return undos, len(undos) == len(changes)
}

// stepsOf finds each step's arguments, by walking a runbook along the other run's history.
func (r *run) stepsOf(ctx context.Context, setup Setup) map[journal.Key]*work {
	steps := map[journal.Key]*work{}
	walker := newRun(ctx, r.Options)
	defer walker.cancel()
	walker.Config, walker.history, walker.survey = setup.Config, r.Undoes.History, func(w *work) { steps[w.key] = w }
	walker.runbook(ctx, frame{scope: setup.Scope})
	return steps
}

func reverse(original *work, change journal.Attempt) (undo, error) {
	if original == nil {
		return undo{}, errors.New("the runbook no longer leads to this step")
	} else if change.PlanMasked && change.Intent.Kept == nil {
		return undo{}, errors.New("what it replaced held a secret, which was not recorded")
	}
	forward, err := original.prepare()
	if err != nil {
		return undo{}, err
	} else if forward.Undo == nil {
		return undo{}, fmt.Errorf("the kind %s has no undo", change.Kind)
	}
	forward.Task.Task = door.WithWholePlan(forward.Task.Task, change)
	back := forward
	if back.Task.Task, err = forward.Undo(change.Intent.Plan); err != nil {
		return undo{}, err
	}
	back.options = config.Options{Via: forward.options.Via, Sudo: forward.options.Sudo, Timeout: forward.options.Timeout}
	return undo{
		work:   work{batch: original.batch, address: original.address, kind: original.kind, prepare: func() (job, error) { return back, nil }},
		change: change, original: forward,
	}, nil
}

// unseen reports whether the change may have come to its end after its run had died.
func (u undo) unseen() bool { return u.change.Open() && u.change.Applied == nil }

// review has each kind judge what became of such a change, and records those that succeeded.
func (r *run) review(ctx context.Context, undos []undo, machine func(string) remote.Machine) error {
	world := *r.World
	world.Machine = machine
	for _, u := range undos {
		if !u.unseen() || r.Rules == 0 || r.finishedUnseen(u) {
			continue
		}
		opening := u.original.door(u.key.Host)
		opening.Quiet, opening.Review = true, &u.change
		lane := journal.Lane{Key: u.key}
		if _, err := world.Open(lane.In("review"), opening).Apply(ctx, u.original.Task.Task, u.change.Intent.Plan); err == nil {
			r.record(lane, &journal.Choice{Of: journal.ChoseApplied})
		}
	}
	return errors.Join(ctx.Err(), r.World.Journal.Sync())
}

func (r *run) finishedUnseen(u undo) bool {
	return len(r.history.Choices(u.key, journal.ChoseApplied)) > 0
}

// finished reports whether a change is known to have succeeded. Until it has been waited for, it may have.
func (r *run) finished(u undo) bool {
	return u.change.Applied != nil || r.finishedUnseen(u) || u.unseen() && !r.agreed() && r.Rules > 0
}

// onlyIfSeen is for a change that failed or was cut short. An undo that can see what there is to
// take back goes ahead. A blind one does not: undoing a mkdir that failed would remove a folder
// that was there before.
func onlyIfSeen(found step.Report) error {
	if found.OneOff && len(found.Changes) > 0 {
		return fmt.Errorf("%w: the step did not finish, so what it did is not known. Its undo would%s", errIrreversible, listChanges(found.Changes))
	}
	return nil
}
