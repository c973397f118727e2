package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// rollbackKey is where a rollback records what concerns the whole of it.
var rollbackKey = journal.Key{Step: journal.RollbackStep}

var errIrreversible = errors.New("cannot be undone")

// rollback undoes the changes of another run, the last first and one at a time. It shows them
// all and asks before it makes the first. The runbook's guards and checks play no part: they
// speak of the way forward, and are often why the operator is turning back.
func (r *run) rollback(ctx context.Context) {
	undos := r.undos(ctx)
	if len(r.history.Choices(rollbackKey, journal.ChoseEntered)) == 0 {
		preview := r.preview(ctx, undos)
		if !preview.cutShort && len(preview.pending) == 0 && !r.Undoes.Pending() {
			// With nothing to agree to, the other run is left as it is, and can still be resumed.
			r.failed, r.obstacles = preview.failed, preview.obstacles
			return
		} else if stop := r.confirmRollback(preview); stop != nil {
			r.abort(rollbackKey, "", "rollback", stop)
			return
		}
	}
	r.undo(ctx, undos)
}

func (r *run) undo(ctx context.Context, undos []work) {
	for len(undos) > 0 && !r.halted(ctx, frame{}) {
		// What a group with a danger did is taken back as a whole, or not begun on.
		dangers, whole := undos[0].batch.dangers, 1
		for len(dangers) > 0 && whole < len(undos) && slices.Contains(undos[whole].batch.dangers, dangers[0]) {
			whole++
		}
		if whole > 1 && !r.planning && !r.history.InDanger(dangers[0].key) && !r.possible(ctx, undos[:whole]) {
			return
		}
		for _, w := range undos[:whole] {
			if r.halted(ctx, frame{}) {
				return
			}
			w.engine, w.batch = r, &batch{frame: frame{dangers: w.batch.dangers}, hosts: []string{w.key.Host}, consent: new(string)}
			w.uncertain = r.uncertain(w.key.Host)
			w.run(ctx)
			r.settle(&w, false)
		}
		for _, w := range undos[:whole] {
			for _, d := range w.batch.dangers {
				if r.stops == 0 && !r.cutShort && !r.planning {
					r.lift(d.key)
				}
			}
		}
		undos = undos[whole:]
	}
}

// possible looks at some undos once more, now that their turn has come, and stops the run if one
// would be refused.
func (r *run) possible(ctx context.Context, undos []work) bool {
	look := r.preview(ctx, undos)
	if look.failed || look.cutShort {
		r.failed, r.cutShort, r.obstacles = look.failed, look.cutShort, look.obstacles
		r.stops++
	}
	return r.stops == 0
}

// preview shows what the undos would do.
func (r *run) preview(ctx context.Context, undos []work) *run {
	preview := newRun(ctx, r.Options)
	defer preview.cancel()
	preview.planning = true
	preview.undo(ctx, undos)
	return preview
}

func (r *run) confirmRollback(preview *run) *halt {
	if preview.cutShort {
		return interrupted()
	} else if r.Undoes.Pending() {
		r.record(journal.Lane{}, &journal.Notice{Text: "a step of that run may still be running; the rollback waits for it, and then looks again"})
	}
	answer := &journal.Answer{Question: journal.AskApproval, Answer: prompt.Yes, By: r.World.Operator, How: "--yes"}
	if !r.Answers.Yes {
		var err error
		answer.How = journal.HowPrompt
		answer.Answer, err = r.World.Ask(r.gentle, rollbackKey, prompt.Question{Text: "Undo these changes?", Choices: []string{prompt.Yes, prompt.No}})
		if errors.Is(err, prompt.ErrNobody) {
			return &halt{status: journal.Paused, flag: "--yes", summary: "a rollback needs approval, and there is no terminal to ask at"}
		} else if err != nil {
			return interrupted()
		}
	}
	r.record(journal.Lane{Key: rollbackKey}, answer)
	if answer.Answer != prompt.Yes {
		return &halt{status: journal.Failed, cause: journal.CauseDeclined, summary: "the operator said no; nothing was changed"}
	}
	if err := r.Confirmed(r.gentle); err != nil {
		return r.failure(err)
	}
	r.record(journal.Lane{Key: rollbackKey}, &journal.Choice{Of: journal.ChoseEntered})
	return nil
}

// undos returns the work that reverses each change of the other run, and says what has none.
// It finds each step's arguments by walking the runbook along that run's history.
func (r *run) undos(ctx context.Context) []work {
	steps := map[journal.Key]*work{}
	walker := newRun(ctx, r.Options)
	defer walker.cancel()
	walker.history, walker.survey = r.Undoes, func(w *work) { steps[w.key] = w }
	walker.runbook(ctx, frame{scope: r.Scope})

	var undos []work
	seen := map[journal.Key]bool{}
	for _, change := range slices.Backward(r.Undoes.Changes()) {
		key := change.Key
		if seen[key] {
			key.Step += journal.EarlierAttempt(change.Number)
		}
		seen[change.Key] = true
		if undo, err := r.reverse(steps[change.Key], change); err == nil {
			undo.key = key
			undos = append(undos, undo)
		} else {
			r.abort(key, "", change.Kind, r.failure(fmt.Errorf("%w: %w", errIrreversible, err)))
		}
	}
	return undos
}

func (r *run) reverse(original *work, change journal.Attempt) (work, error) {
	if original == nil {
		return work{}, errors.New("the runbook no longer leads to this step")
	} else if change.PlanMasked {
		return work{}, errors.New("what it replaced held a secret, which was not recorded")
	}
	j, err := original.prepare()
	if err != nil {
		return work{}, err
	} else if j.Undo == nil {
		return work{}, fmt.Errorf("the kind %s has no undo", change.Kind)
	}
	if j.Task.Task, err = j.Undo(change.Intent.Plan); err != nil {
		return work{}, err
	}
	j.options = config.Options{Via: j.options.Via, Sudo: j.options.Sudo, Timeout: j.options.Timeout}
	return work{
		batch: original.batch, address: original.address, kind: original.kind, blind: change.Applied == nil,
		prepare: func() (job, error) { return j, nil },
	}, nil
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
