package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// An always block closes what the steps before it have opened: it starts what they stopped. When it
// runs as clean-up, with work before it unfinished, it puts those steps in doubt. A resumed run looks
// at them again before it does that work, and not at all if none is left.

// bracket is an always block, and the work before it in its group or runbook.
type bracket struct {
	name  string
	depth int
	steps []*passedStep
}

// passedStep is one host's part in a step that the walk has come to.
type passedStep struct {
	key   journal.Key
	depth int
	// closed says that an always block has followed it in the ordinary way.
	closed bool

	// If it is in doubt: its work, and the always blocks that the walk has yet to reach.
	work  *work
	after []string
}

func (p *passedStep) settled() bool { return len(p.after) == 0 }

// enterWork notes a batch of ordinary work, and reports whether it may go ahead.
func (r *run) enterWork(ctx context.Context, f frame, works []*work) bool {
	if r.planning {
		return true
	}
	var outdated, underWay []*passedStep // the latter must end before anything can be said of it
	for _, w := range works {
		p := &passedStep{key: w.key, depth: f.depth}
		r.passed = append(r.passed, p)
		switch past := r.history.Attempt(w.key); {
		case r.survey != nil:
		case past.Done() && past.Partial && !r.dropped[w.key.Host] && w.differsFrom(past):
			p.work, outdated = w, append(outdated, p)
		case len(past.Doubt.After) == 0:
		case past.Open() && past.Applied == nil:
			p.work, p.after, underWay = w, slices.Clone(past.Doubt.After), append(underWay, p)
		default:
			p.work, p.after, r.doubted = w, slices.Clone(past.Doubt.After), append(r.doubted, p)
		}
	}
	ready := len(r.doubted)+len(r.cleanups) == 0 || len(outdated) == 0 && !slices.ContainsFunc(works, (*work).due) || r.catchUp(ctx, f)
	if ready && len(outdated) > 0 {
		r.update(ctx, outdated)
		ready = !r.halted(ctx, f)
	}
	r.doubted = append(r.doubted, underWay...)
	return ready
}

// due reports whether the work has anything to do.
func (w *work) due() bool {
	r := w.engine
	past := r.history.Attempt(w.key)
	if past.Done() || r.leftOut(w.batch.frame, w.block, w.key) != nil {
		return false
	}
	return past.Open() || r.when(w.scope, &w.block.Head) == nil
}

// leftBehind reports whether an always step on hosts follows work that another host has yet to do.
func (r *run) leftBehind(f frame, hosts []string) bool {
	return f.follows != nil && len(r.dropped) > 0 && slices.ContainsFunc(f.follows.steps, func(p *passedStep) bool {
		return r.dropped[p.key.Host] && !slices.Contains(hosts, p.key.Host)
	})
}

// castDoubt records which steps a clean-up may reverse: all before it, but for those on the hosts
// that have clean-up of their own.
func (r *run) castDoubt(cleanup *work) {
	follows, others := cleanup.batch.follows, map[string]bool{}
	for _, host := range cleanup.batch.round {
		others[host] = host != cleanup.key.Host
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range follows.steps {
		if others[p.key.Host] {
			continue
		}
		past, direct := r.history.Attempt(p.key), p.depth == follows.depth && p.key.Host == cleanup.key.Host
		inEffect := past.Open() || past.Done() && past.Finished.Status != journal.Skipped
		if inEffect && (!slices.Contains(past.Doubt.After, follows.name) || direct && !past.Doubt.Direct) {
			r.World.Record(journal.Lane{Key: p.key}, &journal.Recheck{After: follows.name, Direct: direct})
		}
	}
}

// closeBracket notes that the walk is past an always block.
func (r *run) closeBracket(b *bracket, unwinding bool) {
	for _, p := range b.steps {
		p.closed = p.closed || !unwinding && !r.dropped[p.key.Host]
		p.after = slices.DeleteFunc(p.after, func(name string) bool { return name == b.name })
	}
	r.doubted = slices.DeleteFunc(r.doubted, (*passedStep).settled)
}

// leave forgets the work that a group or an included runbook has closed by itself.
func (r *run) leave(f frame) {
	kept := r.passed[:f.first]
	for _, p := range r.passed[f.first:] {
		if p.closed {
			p.after = nil
		} else {
			kept = append(kept, p)
		}
	}
	r.passed, r.doubted = kept, slices.DeleteFunc(r.doubted, (*passedStep).settled)
}

// openCleanups returns the clean-up that was cut short, in a fixed order.
func (r *run) openCleanups(ctx context.Context) []journal.Attempt {
	attempts := r.history.Attempts()
	var open []journal.Attempt
	if r.Rules > 0 && slices.ContainsFunc(attempts, func(a journal.Attempt) bool { return a.Rules == 0 && a.Wrote() }) {
		open = r.unmarkedCleanups(ctx)
	}
	open = append(open, slices.DeleteFunc(attempts, func(a journal.Attempt) bool { return !a.Cleanup || !a.Open() })...)
	slices.SortFunc(open, func(a, b journal.Attempt) int { return strings.Compare(a.String(), b.String()) })
	return open
}

// unmarkedCleanups finds the clean-up in a record of edition 0, which does not say what it put in doubt.
// It records that now, and returns the clean-up that was cut short.
func (r *run) unmarkedCleanups(ctx context.Context) (open []journal.Attempt) {
	walker := newRun(ctx, r.Options)
	defer walker.cancel()
	unfinished := func(p *passedStep) bool {
		past := r.history.Attempt(p.key)
		return !past.Done() && (past.Finished == nil || past.Finished.Status != journal.Skipped)
	}
	walker.survey = func(w *work) {
		past := r.history.Attempt(w.key)
		if w.batch.follows != nil && past.Rules == 0 && past.Wrote() && !past.Done() && slices.ContainsFunc(w.batch.follows.steps, unfinished) {
			if walker.castDoubt(w); past.Open() {
				open = append(open, past)
			}
		}
	}
	walker.runbook(ctx, frame{scope: r.Scope.Fresh()})
	return open
}

// catchUp brings the hosts back to where the run stood before its clean-up, and reports whether it has.
func (r *run) catchUp(ctx context.Context, f frame) bool {
	cleanups := r.cleanups
	r.cleanups = nil
	for _, old := range cleanups {
		if now := r.history.Attempt(old.Key); now.Number == old.Number && now.Open() && !r.halted(ctx, f) {
			r.endCleanup(now)
		}
	}
	if !r.halted(ctx, f) {
		r.recheck(ctx, f)
	}
	return !r.halted(ctx, f)
}

// endCleanup waits for clean-up that was cut short, and closes its attempt. It belongs to the earlier
// failure: what is done now needs clean-up of its own.
func (r *run) endCleanup(attempt journal.Attempt) {
	lane := journal.Lane{Key: attempt.Key, Attempt: attempt.Number}
	end := &journal.StepFinished{
		Kind: attempt.Kind, Status: journal.Skipped, Again: true, Summary: "the earlier clean-up is over; it runs again in its turn",
	}
	err := r.World.Open(lane.In("await"), door.Options{Host: attempt.Host}).Await(r.gentle, attempt)
	if err == nil || r.gentle.Err() == nil && r.skippedByFlag(exact(attempt.Key), attempt.Key) != nil {
		r.record(lane, end)
		r.World.Release(attempt)
		return
	}
	stop := r.failure(err)
	end.Status, end.Cause, end.Summary, end.Problems, end.Open = stop.status, stop.cause, "", stop.problems, true
	r.record(lane, end)
	r.note(stop, attempt.Step, attempt.Key)
	r.paused = true // no clean-up is due, as nothing was done
	r.stops++
}
