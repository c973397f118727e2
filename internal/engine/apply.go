package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// apply carries out a plan. It enters Apply again after waiting for a lock or settling a lost
// write; the door sees to it that no write is made twice. It reports startOver if it waited
// before the first write, when the plan is old and nothing depends on it yet.
func (w *work) apply(ctx context.Context, intent *journal.Intent) (startOver bool, stop *halt) {
	r := w.engine
	for {
		err := w.applyOnce(ctx, intent)
		locked, isLocked := errors.AsType[*door.LockedError](err)
		if unmatched, ok := errors.AsType[*door.UnmatchedError](err); ok {
			done, stop := w.settleUnmatched(ctx, unmatched)
			if stop != nil {
				return false, stop
			} else if !done {
				continue
			}
			w.outputs, err = nil, nil
		}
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
	w.outputs, err = d.Apply(ctx, door.WithWholePlan(w.Task.Task, w.engine.history.Attempt(w.key)), intent.Plan)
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
