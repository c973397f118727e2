package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

const phaseRecheck = "recheck"

// recheck goes through the steps that clean-up has put in doubt, and does again those that it reversed.
func (r *run) recheck(ctx context.Context, f frame) {
	doubted := slices.DeleteFunc(r.doubted, func(p *passedStep) bool { return r.skippedByFlag(p.work.address, p.key) != nil })
	r.doubted = nil
	// No inspection can speak for a one-off action. All are asked about before anything is changed.
	for _, p := range doubted {
		if past := r.history.Attempt(p.key); oneOff(past) && len(past.Doubt.After) > 0 && !past.Doubt.Redo && !r.interrupted() {
			r.abandonRecheck(p.work, p.work.askIfInEffect(past, "belay cannot tell whether it is still in effect"))
		}
	}
	for len(doubted) > 0 && !r.halted(ctx, f) {
		b, size := doubted[0].work.batch, 1
		for size < len(doubted) && doubted[size].work.batch == b {
			size++
		}
		r.recheckBatch(ctx, b, doubted[:size])
		doubted = doubted[size:]
	}
}

func oneOff(past journal.Attempt) bool { return past.Applied != nil && past.Intent.OneOff }

func (r *run) recheckBatch(ctx context.Context, b *batch, doubted []*passedStep) {
	redo, stops := make([]bool, len(doubted)), make([]*halt, len(doubted))
	r.sideBySide(len(doubted), func(i int) { redo[i], stops[i] = doubted[i].work.reversed(doubted[i].closed) })
	var works []*work
	for i, p := range doubted {
		r.abandonRecheck(p.work, stops[i])
		if redo[i] {
			works = append(works, p.work)
		}
	}
	r.redo(ctx, b, works)
}

// update does again the steps whose arguments have changed, now that hosts which were left behind have caught up.
func (r *run) update(ctx context.Context, outdated []*passedStep) {
	var works []*work
	for _, p := range outdated {
		w := p.work
		if past := r.history.Attempt(p.key); oneOff(past) && !past.Doubt.Redo {
			r.abandonRecheck(w, w.askToRedo("hosts that had failed have caught up since this step, and its arguments would now be different"))
		}
		if past := r.history.Attempt(p.key); !oneOff(past) || past.Doubt.Redo {
			works = append(works, w)
		}
	}
	r.redo(ctx, outdated[0].work.batch, works)
}

// redo does finished work again, and then has the walk begin again, since all after it may depend on its result.
func (r *run) redo(ctx context.Context, b *batch, works []*work) {
	if len(works) == 0 || r.halted(ctx, b.frame) {
		return
	}
	turns := r.turns(works)
	r.sideBySide(len(turns), func(i int) { turns[i].redo(ctx) })
	for _, w := range works {
		r.settle(w, false)
	}
	if r.guardAfter(ctx, b, works); !r.halted(ctx, b.frame) {
		r.rewound = true
		r.stops++
	}
}

// abandonRecheck ends a look at a step that fell short, if it did. The step itself stays as it ended.
func (r *run) abandonRecheck(w *work, stop *halt) {
	if stop == nil {
		return
	}
	r.record(journal.Lane{Key: w.key}, &journal.StepFinished{
		Kind: w.kind.Name, Status: stop.status, Summary: journal.Text(stop.summary), Cause: stop.cause, Problems: stop.problems,
	})
	r.note(stop, w.address, w.key)
	r.stops++
}

// reversed reports whether a step in doubt must be done again.
func (w *work) reversed(closed bool) (bool, *halt) {
	r := w.engine
	past := r.history.Attempt(w.key)
	if len(past.Doubt.After) == 0 || past.Doubt.Redo || !past.Done() && !past.Open() {
		return past.Doubt.Redo, nil
	}
	var err error
	if w.job, err = w.prepare(); err != nil {
		return false, r.failure(err)
	}
	lane, opening := journal.Lane{Key: w.key}, w.door(w.key.Host)
	opening.Quiet = true
	found, err := w.look(r.gentle, r.World.Open(lane.In(phaseRecheck), opening), false)
	if err != nil {
		return false, r.failure(err)
	}
	why := "it is no longer in effect, but that may be the work of a later step"
	// What a step only read may have been meant to tell how things were before the work.
	onlyReads := !past.Wrote() && (w.Apply == nil || w.Check != nil) && len(found.Changes) == 0
	if onlyReads {
		why = "it no longer reads what it did"
	}
	switch {
	case found.Satisfied() && (!onlyReads || w.masked || sameJSON(found.Outputs, w.outputs)):
		r.record(lane, &journal.Recheck{Over: true})
		return false, nil
	case past.Doubt.Direct && !closed && !found.OneOff && (len(found.Changes) > 0 || past.Wrote()):
		return true, nil
	}
	stop := w.askIfInEffect(past, why)
	return r.history.Attempt(w.key).Doubt.Redo, stop
}

func sameJSON(a, b []byte) bool {
	var one, other bytes.Buffer
	return json.Compact(&one, a) == nil && json.Compact(&other, b) == nil && one.String() == other.String()
}

// askIfInEffect records what the operator says of a step in doubt.
func (w *work) askIfInEffect(past journal.Attempt, why string) *halt {
	return w.askToRedo(fmt.Sprintf("the clean-up %s has run since this step, and %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(past.Doubt.After))), " and "), why))
}

func (w *work) askToRedo(reason string) *halt {
	r := w.engine
	unanswered := failed(journal.CauseOutcomeUnknown, step.Problem{Reason: reason, Fix: "say redo to run it again, or done to let it stand"})
	unanswered.recheck = true
	answer, stop := w.askOutcome(r.gentle, w.flaggedOutcome(), fmt.Sprintf("%s: %s.", w.key, reason), unanswered)
	if stop == nil {
		r.record(journal.Lane{Key: w.key}, answer)
	}
	return stop
}

// redo takes a step that had finished through a new attempt.
func (w *work) redo(ctx context.Context) {
	w.summary, w.outputs, w.masked = "", nil, false
	past := w.engine.history.Attempt(w.key)
	w.attempt(ctx, journal.Attempt{Key: w.key, Number: past.Number})
}
