package engine

import (
	"context"
	"reflect"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// live is the life of one attempt of a step on one host:
//
//	inspect ─ satisfied ───────────────────────────────────────────→ after checks → ok
//	        ├ refused ─→ failed, and nothing was changed
//	        └ changes ─→ guards → before checks → approval → intent → apply
//	                     → inspect again → after checks → changed
//
// An attempt that had begun to write is entered again at apply, with the plan that it had.
// The guards after the change belong to the batch. The status counts only if there is no halt.
func (w *work) live(ctx context.Context, reenter bool, past journal.Attempt) (journal.Status, *halt) {
	r := w.engine
	if reenter {
		return journal.Changed, w.resume(ctx, past)
	}
	patient := r.patience(ctx, w.batch.frame)
	var approved *step.Report
	// After waiting for a person or a lock, all that was seen before is old, so it starts over.
	for waited := false; ; waited = true {
		found, stop := w.inspect(ctx, journal.PhaseInspect)
		switch {
		case stop != nil:
			return "", w.unlessUncertain(stop)
		case len(found.Refusals) > 0:
			return "", w.unlessUncertain(failed(journal.CauseRefused, found.Refusals...))
		case found.Satisfied():
			return w.satisfied(ctx, found)
		case w.Apply == nil:
			return "", failed(journal.CauseRefused, step.Problem{Reason: "it needs to:" + listChanges(found.Changes)})
		}

		if stop := r.guardBefore(patient, w.batch, waited); stop != nil {
			return "", stop
		}
		if stop := r.hold(patient, w.site(w.scope), w.checks().Before); stop != nil {
			return "", stop
		}
		if r.planning {
			return journal.WouldChange, w.reachable(ctx, found)
		}
		if approved == nil || !sameChange(*approved, found.Report) {
			asked, stop := w.approve(patient, found.Report, approved != nil)
			if approved = &found.Report; stop != nil {
				return "", stop
			} else if asked {
				continue
			}
		}
		if r.interrupted() && !w.batch.always {
			return "", interrupted()
		}

		intent := w.intend(found)
		if startOver, stop := w.apply(ctx, intent); stop != nil {
			return "", stop
		} else if !startOver {
			return journal.Changed, w.verify(ctx, intent)
		}
	}
}

// satisfied ends an attempt that has nothing to change.
func (w *work) satisfied(ctx context.Context, found door.Finding) (journal.Status, *halt) {
	r := w.engine
	w.summary, w.outputs = found.Summary, found.Outputs
	if err := w.keepSecretOutputs(); err != nil {
		return "", r.failure(err)
	}
	status := journal.OK
	if r.history.Attempt(w.key).Wrote() && r.Rules > 0 && !r.planning {
		status = journal.Changed // by an earlier attempt
	}
	return status, w.after(ctx, status)
}

// intend records that a change is about to be made, and what follows from that.
func (w *work) intend(found door.Finding) *journal.Intent {
	r := w.engine
	w.batch.beginChange()
	r.raise(w.batch.dangers)
	if w.cleanup {
		r.castDoubt(w)
	}
	intent := &journal.Intent{Plan: found.Plan, OneOff: found.OneOff, Irreversible: !w.reversible(found.Plan)}
	if !intent.Irreversible {
		intent.Kept = r.World.PlaceFor(w.lane, found.Plan)
	}
	r.record(w.lane, intent)
	return intent
}

// reachable keeps a plan from promising a one-off action on a host that it has had no cause to ask.
func (w *work) reachable(ctx context.Context, found door.Finding) *halt {
	if !found.OneOff {
		return nil
	} else if err := w.engine.World.Open(w.lane, w.door(w.key.Host)).Ping(ctx); err != nil {
		return w.unlessUncertain(w.engine.failure(err))
	}
	return nil
}

// resume goes on with an attempt that had begun to write.
func (w *work) resume(ctx context.Context, past journal.Attempt) *halt {
	w.batch.beginChange()
	if past.Applied != nil {
		w.outputs, w.masked = past.Applied.Outputs, past.OutputsMasked
		w.recall(ctx, past)
		return w.verify(ctx, past.Intent)
	}
	if past.PlanMasked && past.Intent.Kept == nil {
		return failed(journal.CauseFailed, step.Problem{
			Reason: "the step was under way, and its plan held a secret that is not on the record",
			Fix:    "look at the host, then resume again: the step will begin afresh from what it finds",
		})
	}
	if _, stop := w.apply(ctx, past.Intent); stop != nil {
		return stop
	}
	return w.verify(ctx, past.Intent)
}

func (w *work) inspect(ctx context.Context, phase string) (door.Finding, *halt) {
	lane := w.lane.In(phase)
	options := w.door(w.key.Host)
	options.Hasty = w.engine.planning
	d := w.engine.World.Open(lane, options)
	found, err := w.look(ctx, d, false)
	if err == nil && w.blind {
		err = onlyIfSeen(found.Report)
	}
	if err != nil {
		return found, w.engine.failure(err)
	}
	w.engine.record(lane, door.RecordReport(found.Report))
	return found, nil
}

// verify proves a change: the kind must now be satisfied, and the after checks must hold.
func (w *work) verify(ctx context.Context, intent *journal.Intent) *halt {
	if !intent.OneOff {
		found, stop := w.inspect(ctx, journal.PhaseVerify)
		if stop != nil {
			stop.open = true // the change is made, and only its proof is missing
			return stop
		} else if !found.Satisfied() {
			problems := found.Refusals
			if len(found.Changes) > 0 {
				problems = append(problems, step.Problem{
					Reason: "the change was made, but it did not take", Expected: "nothing left to do",
					Seen: "it still needs to:" + listChanges(found.Changes),
				})
			}
			return failed(journal.CauseFailed, problems...)
		}
		w.summary = found.Summary
	}
	return w.after(ctx, journal.Changed)
}

// after makes the after checks, which can see the step's own result.
func (w *work) after(ctx context.Context, status journal.Status) *halt {
	if len(w.checks().After) == 0 {
		return nil
	}
	scope := w.scope.Nested()
	w.setResult(status, w.outputs, w.masked)
	scope.Record(w.block, w.result)
	return w.engine.hold(ctx, w.site(scope), w.checks().After)
}

func (w *work) checks() config.Checks {
	if w.block == nil {
		return config.Checks{}
	}
	return w.block.Checks
}

func (w *work) site(scope *config.Scope) site {
	return site{lane: w.lane, scope: scope, prefix: w.batch.address, uncertain: w.uncertain}
}

// unlessUncertain keeps a plan from failing on what an earlier step would have put right.
func (w *work) unlessUncertain(h *halt) *halt {
	if w.uncertain && h.status == journal.Failed && h.cause != journal.CauseUnreachable {
		h.status, h.summary = journal.Unknown, "it would fail now, but earlier steps may change that"
		withoutAdvice(h.problems)
	}
	return h
}

// withoutAdvice takes the fixes off problems that an earlier step may well mend.
func withoutAdvice(problems []journal.Problem) {
	for i := range problems {
		problems[i].Fix, problems[i].Remedy = "", nil
	}
}

func sameChange(a, b step.Report) bool {
	return a.Risk == b.Risk && a.Target == b.Target && reflect.DeepEqual(a.Changes, b.Changes)
}
