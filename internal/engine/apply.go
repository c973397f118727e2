package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// apply carries out a plan. It enters Apply again after waiting for a lock or settling a lost
// write; the door sees to it that no write is made twice. It reports startOver if it waited
// before the first write, when the plan is old and nothing depends on it yet.
func (w *work) apply(ctx context.Context, intent *journal.Intent) (startOver bool, stop *halt) {
	r := w.engine
	for {
		err := w.applyOnce(ctx, intent)
		locked, isLocked := errors.AsType[*door.LockedError](err)
		switch {
		case err == nil:
			r.record(w.lane, &journal.Applied{Outputs: w.outputs})
			return false, nil
		case ctx.Err() != nil:
			return false, interrupted()
		case isLocked:
			if stop := w.awaitLock(ctx, locked); stop != nil {
				return false, stop
			} else if !r.history.Attempt(w.key).Open() {
				return true, nil
			}
		case errors.Is(err, step.ErrOutcomeUnknown):
			if stop := w.settleLost(ctx, intent, err); stop != nil {
				return false, stop
			}
		default:
			stop := r.failure(err)
			if stop.cause == journal.CauseTimeout && w.options.Timeout > 0 {
				stop.summary = "timed out; its timeout is " + w.options.Timeout.String()
			}
			// Whatever went wrong, a job that may be running must be found again, not repeated.
			stop.open = stop.open || r.World.Journal.Err() != nil || errors.Is(err, step.ErrUnreachable)
			return false, stop
		}
	}
}

func (w *work) applyOnce(ctx context.Context, intent *journal.Intent) (err error) {
	options := w.door(w.key.Host)
	options.Asking = w.engine.patience(ctx, w.batch.frame)
	d := w.engine.World.Open(w.lane.In(journal.PhaseApply), options)
	if w.options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.options.Timeout)
		defer cancel()
	}
	w.outputs, err = d.Apply(ctx, w.Task.Task, intent.Plan)
	return err
}

// awaitLock waits for another run to let go of a host, for as long as the operator allows.
func (w *work) awaitLock(ctx context.Context, locked *door.LockedError) *halt {
	r := w.engine
	if r.LockWait == 0 {
		return r.failure(locked)
	}
	r.record(w.lane, &journal.Notice{Text: journal.Text(fmt.Sprintf("%v; waiting up to %s", locked, r.LockWait))})
	ctx = r.patience(ctx, w.batch.frame)
	d := r.World.Open(w.lane.In("lock"), w.door(w.key.Host))
	free, err := d.Poll(ctx, time.Second, r.LockWait, func() (bool, error) { return d.Claim(ctx, locked.Host) })
	if err != nil {
		return r.failure(err)
	} else if !free {
		return r.failure(locked)
	}
	return nil
}

// settleLost decides what became of a write whose end was not seen. The kind looks first. Where
// it cannot tell, the operator says. It is never guessed.
func (w *work) settleLost(ctx context.Context, intent *journal.Intent, cause error) *halt {
	r := w.engine
	unsettled := r.failure(cause)
	writes := r.history.Attempt(w.key).Writes
	// A kind may be satisfied before its last write, so that it is says nothing of a later one.
	first := len(writes) == 1
	maps.DeleteFunc(writes, func(_ journal.Text, write journal.Write) bool { return !write.Pending() })
	if len(writes) == 0 {
		return unsettled
	}
	name := string(slices.Sorted(maps.Keys(writes))[0])
	answer := &journal.Answer{Question: journal.AskOutcome, About: name, By: r.World.Operator}

	if first && !intent.OneOff {
		found, stop := w.inspect(ctx, journal.PhaseVerify)
		if stop == nil && found.Satisfied() {
			answer.Answer, answer.By, answer.How = journal.OutcomeDone, "belay", "inspection"
			r.record(w.lane, answer)
			return nil
		}
	}
	if answer.Answer, answer.How = w.givenOutcome(), "--outcome"; answer.Answer == "" {
		var err error
		answer.How = journal.HowPrompt
		answer.Answer, err = r.World.Ask(r.patience(ctx, w.batch.frame), w.key, prompt.Question{
			Context: fmt.Sprintf("%s: the outcome of %q is unknown.\n%v\nLook at the host before you answer.", w.key, name, cause),
			Text:    "Is it done, or shall it be run again?",
			Choices: []string{journal.OutcomeDone, journal.OutcomeRedo, answerStop},
		})
		if errors.Is(err, prompt.ErrNobody) || answer.Answer == answerStop {
			unsettled.status = journal.Paused
			return unsettled
		} else if err != nil {
			return interrupted()
		}
	}
	r.record(w.lane, answer)
	return nil
}

// givenOutcome returns what --outcome says of this step. It speaks of a write that an earlier
// process lost, so it answers once and only on entering that attempt again.
func (w *work) givenOutcome() string {
	if !w.resumed {
		return ""
	}
	w.resumed = false
	outcomes := w.engine.Answers.Outcomes
	if outcome, ok := outcomes[w.address+"@"+w.key.Host]; ok {
		return outcome
	}
	return outcomes[w.address]
}
