package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
)

// rollbackKey is where a rollback records what concerns the whole of it.
var rollbackKey = journal.Key{Step: journal.RollbackStep}

// Undone is the run that a rollback takes back.
type Undone struct {
	History *journal.History
	// Earlier are its setups before the last, the first first. A change is undone as its own setup says.
	Earlier []Setup
	// Close ends that run for good, and waits for its jobs. It is called once the rollback is agreed to.
	// review is given that run's machines, before its files are removed from them.
	Close func(ctx context.Context, review func(machine func(host string) remote.Machine) error) error
}

// Setup is a runbook with its variables, or why they cannot be had.
type Setup struct {
	Config *config.World
	Scope  *config.Scope
	Err    error
}

// rollback undoes the changes of another run, the last first and one at a time. It shows them
// all and asks before it makes the first. The runbook's guards and checks play no part: they
// speak of the way forward, and are often why the operator is turning back.
//
// It reports whether it has left none of the changes.
func (r *run) rollback(ctx context.Context) (whole bool) {
	undos, all := r.undos(ctx)
	if !r.agreed() {
		preview := r.preview(ctx, undos)
		if !preview.cutShort && len(preview.pending) == 0 && !r.Undoes.History.Pending() {
			// With nothing to agree to, the other run is left as it is, and can still be resumed.
			r.failed, r.obstacles = preview.failed, preview.obstacles
			r.requireSome(!all || preview.left)
			return false
		} else if stop := r.confirmRollback(ctx, preview, undos); stop != nil {
			r.abort(rollbackKey, "", "rollback", stop)
			return false
		}
	}
	r.undo(ctx, undos)
	if r.status() == journal.RunDone && len(r.history.Changes()) == 0 {
		r.requireSome(!all || r.left)
	}
	return all && !r.left
}

func (r *run) agreed() bool { return len(r.history.Choices(rollbackKey, journal.ChoseEntered)) > 0 }

// requireSome fails a rollback that has undone nothing, if there is something left.
func (r *run) requireSome(left bool) {
	if left && !r.failed && r.Rules > 0 {
		r.futile = true
		r.abort(rollbackKey, "", "rollback", failed(journal.CauseRefused, step.Problem{
			Reason: "nothing was undone, and the run's changes are still in place", Fix: "take them back by hand",
		}))
	}
}

func (r *run) undo(ctx context.Context, undos []undo) {
	for len(undos) > 0 && !r.halted(ctx, frame{}) {
		// What a group with a danger did is taken back as a whole, or not begun on.
		dangers, whole := undos[0].batch.dangers, 1
		for len(dangers) > 0 && whole < len(undos) && slices.Contains(undos[whole].batch.dangers, dangers[0]) {
			whole++
		}
		if whole > 1 && !r.planning && !r.history.InDanger(dangers[0].key) && !r.possible(ctx, undos[:whole]) {
			return
		}
		for _, u := range undos[:whole] {
			if r.halted(ctx, frame{}) {
				return
			}
			w := u.work
			w.blind = !r.finished(u)
			w.engine, w.batch = r, &batch{frame: frame{dangers: w.batch.dangers}, hosts: []string{w.key.Host}, consent: new(string)}
			w.uncertain = r.uncertain(w.key.Host)
			w.run(ctx)
			r.settle(&w, false)
			r.left = r.left || w.result.Status == journal.Skipped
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
func (r *run) possible(ctx context.Context, undos []undo) bool {
	look := r.preview(ctx, undos)
	if look.failed || look.cutShort {
		r.failed, r.cutShort, r.obstacles = look.failed, look.cutShort, look.obstacles
		r.stops++
	}
	return r.stops == 0
}

// preview shows what the undos would do.
func (r *run) preview(ctx context.Context, undos []undo) *run {
	preview := newRun(ctx, r.Options)
	defer preview.cancel()
	preview.planning = true
	preview.undo(ctx, undos)
	return preview
}

func (r *run) confirmRollback(ctx context.Context, preview *run, undos []undo) *halt {
	if preview.cutShort {
		return interrupted()
	} else if r.Undoes.History.Pending() {
		r.World.Notice("", "a step of that run may still be running; the rollback waits for it, and then looks again")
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
	review := func(machine func(string) remote.Machine) error { return r.review(ctx, undos, machine) }
	if err := r.Undoes.Close(r.gentle, review); err != nil {
		return r.failure(err)
	}
	r.record(journal.Lane{Key: rollbackKey}, &journal.Choice{Of: journal.ChoseEntered})
	return nil
}
