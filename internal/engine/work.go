package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// work is one step on one host, through all its attempts.
type work struct {
	engine  *run
	batch   *batch
	key     journal.Key
	address string
	kind    step.Kind
	// block and scope are nil in a rollback, which has no conditions or checks.
	block   *config.Step
	scope   *config.Scope
	prepare func() (job, error)

	uncertain bool  // see run.uncertain
	cleanup   bool  // it is an always step, and work before it is unfinished
	unusable  *halt // see run.unusable

	job
	// blind says that it undoes a change that failed or was cut short.
	blind bool

	lane    journal.Lane // of the present attempt
	resumed bool         // it was begun by an earlier process
	summary string
	outputs json.RawMessage
	masked  bool // outputs lacks secrets

	end    *halt // nil if it succeeded
	result config.Result
}

// run takes the step to its end on the host, unless an earlier process has.
func (w *work) run(ctx context.Context) {
	r := w.engine
	past := r.history.Attempt(w.key)
	if r.survey != nil {
		r.survey(w)
	}
	switch {
	case past.Done() || r.survey != nil:
		w.restore(ctx, past)
	case w.cleanupStands(past):
		end := *past.Finished
		end.Again, end.Summary = false, "it has run as clean-up, and nothing was changed since"
		r.record(r.lane(w.key, past.Number), &end)
		w.restore(ctx, past)
	case w.corrected(past):
		w.redo(ctx)
	default:
		w.attempt(ctx, past)
	}
}

// differsFrom reports whether the step's arguments are known not to be those of an attempt.
func (w *work) differsFrom(past journal.Attempt) bool {
	j, err := w.prepare()
	return err == nil && past.Arguments != "" && j.Digest != past.Arguments
}

// corrected reports whether the operator has edited a step whose change was made and failed its checks.
func (w *work) corrected(past journal.Attempt) bool {
	end := past.Finished
	return w.block != nil && past.Applied != nil && end != nil && end.Cause == journal.CauseCheck && !end.Retry &&
		w.engine.history.EditedSince(past) && w.differsFrom(past)
}

// cleanupStands reports whether an always step has done as clean-up all that its turn now asks of it.
func (w *work) cleanupStands(past journal.Attempt) bool {
	end := past.Finished
	return !w.cleanup && past.Cleanup && end != nil && end.Again && end.Status == journal.Changed && !end.Retained && !past.OutputsMasked &&
		!w.engine.history.WorkedSince(past) && !w.differsFrom(past)
}

// attempt goes on from the past attempt, with as many more as the step may have.
func (w *work) attempt(ctx context.Context, past journal.Attempt) {
	r := w.engine
	if w.end = w.admit(ctx, past); w.end != nil {
		w.lane = r.lane(w.key, past.Number+1)
		if w.end.status == journal.Skipped && past.Finished != nil && past.Finished.Status == journal.Skipped {
			w.result = config.Result{Host: w.key.Host, Item: w.key.Item, Status: journal.Skipped}
			return // an earlier process has said so
		}
		if past.Open() && w.end.status != journal.Skipped {
			w.lane, w.end.open = r.lane(w.key, past.Number), true
		}
		w.finish(w.end.status, false)
		return
	}
	w.resumed = past.Open()
	for retry := 0; ; retry++ {
		w.lane = r.lane(w.key, past.Number+1)
		// A retry begins afresh, unless the host may hold a running job, or the change is made and only its proof is missing.
		reenter := past.Open() && (retry == 0 || w.end.cause == journal.CauseUnreachable || past.Applied != nil && past.Intent.OneOff && r.Rules > 0)
		if reenter {
			w.lane.Attempt = past.Number
		}
		r.record(w.lane, &journal.StepStarted{
			Kind: w.kind.Name, Description: journal.Text(w.options.Description), Cleanup: w.cleanup, Arguments: w.Digest, Partial: len(r.dropped) > 0,
		})
		var status journal.Status
		status, w.end = w.live(ctx, reenter, past)
		if !w.retries(ctx, retry) {
			w.finish(status, false)
			return
		}
		w.finish(status, true)
		past = r.history.Attempt(w.key)
		// If the wait is cut short, the next attempt sees why and stops before it changes anything.
		_ = r.World.Clock.Sleep(r.patience(ctx, w.batch.frame), min(time.Second<<min(retry, 5), 30*time.Second))
	}
}

// admit decides whether the step runs on this host at all, and evaluates it if so.
func (w *work) admit(ctx context.Context, past journal.Attempt) *halt {
	r := w.engine
	if stop := r.skippedByFlag(w.address, w.key); stop != nil {
		return cmp.Or(w.abandon(ctx, past), stop)
	} else if w.block != nil {
		if stop := r.leftOut(w.batch.frame, w.block, w.key); stop != nil {
			return stop
		} else if stop := r.when(w.scope, &w.block.Head); stop != nil && !past.Open() {
			return stop
		} else if w.unusable != nil {
			return w.unusable
		}
	}
	var err error
	if w.job, err = w.prepare(); err != nil {
		return r.failure(err)
	}
	return nil
}

// abandon lets the job of a step that is skipped come to its end, or the next step would run beside it.
func (w *work) abandon(ctx context.Context, past journal.Attempt) *halt {
	r := w.engine
	if !past.Open() || r.planning {
		return nil
	}
	ctx = r.patience(ctx, w.batch.frame)
	// The operator may be skipping it because its host is gone, so no answer is no obstacle.
	if err := door.Abandon(ctx, past, r.World.Machine, r.World.Notice); err != nil && ctx.Err() != nil {
		return interrupted()
	}
	r.World.Release(past)
	return nil
}

func (w *work) retries(ctx context.Context, retry int) bool {
	r := w.engine
	if w.end == nil || w.end.status != journal.Failed || w.end.guard || retry >= w.options.Retries || r.planning {
		return false
	}
	switch w.end.cause {
	case journal.CauseFailed, journal.CauseRefused, journal.CauseCheck, journal.CauseTimeout, journal.CauseUnreachable:
		return r.patience(ctx, w.batch.frame).Err() == nil && r.World.Journal.Err() == nil
	}
	return false
}

// finish records the end of an attempt.
func (w *work) finish(status journal.Status, retry bool) {
	r := w.engine
	attempt := r.history.Attempt(w.key)
	end := &journal.StepFinished{
		Kind: w.kind.Name, Status: status, Summary: journal.Text(w.summary), Outputs: w.outputs, Again: w.cleanup, Retry: retry,
	}
	if h := w.end; h != nil {
		end.Status, end.Summary, end.Cause, end.Problems = h.status, journal.Text(h.summary), h.cause, h.problems
		end.Open = h.open && attempt.Open() && attempt.Number == w.lane.Attempt
		end.Outputs, end.Wrote = nil, h.status == journal.Failed && attempt.Wrote()
		if retry {
			end.Summary = journal.Text(fmt.Sprintf("attempt %d failed; trying again", w.lane.Attempt))
		} else {
			r.note(h, w.address, w.key)
		}
	}
	end.Retained = end.Status == journal.Changed && w.block != nil && attempt.Withheld && (w.masked || r.World.Secrets.Contains(string(w.outputs)))
	r.record(w.lane, end)
	secret := attempt.Withheld && (end.Open || end.Retained)
	if (!end.Open || attempt.Applied != nil) && !secret {
		r.World.Release(attempt)
	}
	w.setResult(end.Status, end.Outputs, w.masked)
	w.result.Wrote = w.end != nil && end.Status != journal.Skipped && attempt.Wrote() && r.Rules > 0 && !r.planning
}

func (w *work) setResult(status journal.Status, outputs json.RawMessage, masked bool) {
	w.result = config.Result{Host: w.key.Host, Item: w.key.Item, Status: status}
	switch {
	case w.block == nil:
	case status == journal.WouldChange:
		w.result.Outputs, _ = config.UnknownOutputs(w.block)
	default:
		w.result.Outputs = w.engine.Config.DecodeOutputs(w.kind, outputs, masked)
	}
}
