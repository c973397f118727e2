package engine

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// guard is a guard with the scope of the runbook that has it.
type guard struct {
	check  *config.Check
	scope  *config.Scope
	prefix string
}

// guardBefore runs the guards for the first host of a batch that needs a change. The others
// take that answer, unless they have waited for a person since; and even then if a change in the
// batch has begun, which the guards would take for a fault.
func (r *run) guardBefore(ctx context.Context, b *batch, waited bool) *halt {
	if b.always {
		return nil // clean-up may be just what makes the guards hold again
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.guarded || waited && !b.changing && b.verdict == nil {
		b.guarded, b.verdict = true, r.guards(ctx, b, "before")
	}
	return b.verdict
}

func (b *batch) beginChange() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changing = true
}

// guardAfter runs the guards after a batch that changed something, in this process or in one
// that did not live to see them hold.
func (r *run) guardAfter(ctx context.Context, b *batch, works []*work) {
	if len(b.guards) == 0 || r.planning || r.survey != nil || b.unwinding || r.stops > b.tolerated || ctx.Err() != nil {
		return
	}
	changed := slices.ContainsFunc(works, func(w *work) bool { return w.result.Status == journal.Changed })
	if !b.changing && (!changed || len(r.history.Choices(b.lane.Key, journal.ChoseGuarded)) > 0) {
		return
	}
	if stop := r.guards(ctx, b, "after"); stop != nil {
		r.note(stop, "", journal.Key{})
		r.stops++
		return
	}
	r.record(b.lane, &journal.Choice{Of: journal.ChoseGuarded})
}

func (r *run) guards(ctx context.Context, b *batch, moment string) *halt {
	for _, g := range b.guards {
		site := site{lane: b.lane.In(moment + " "), scope: g.scope, prefix: g.prefix, uncertain: r.planning && len(r.pending) > 0}
		site.cluster = r.World.Inventory.ClusterOf(b.hosts...)
		if stop := r.hold(ctx, site, []*config.Check{g.check}); stop != nil {
			stop.guard = true
			return stop
		}
	}
	return nil
}
