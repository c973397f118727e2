package engine

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// batch is what the hosts that a step works on together have in common.
type batch struct {
	frame
	lane  journal.Lane // of the guards
	hosts []string
	round []string // the hosts of all the step's batches

	mu       sync.Mutex
	guarded  bool  // the guards have been run
	verdict  *halt // and this is what they said
	changing bool  // a host has begun its change

	// consent is the operator's answer for the rest of the step. It is under run.asking.
	consent *string
}

// step runs one round of a step, a batch at a time.
func (r *run) step(ctx context.Context, f frame, s *config.Step, flow config.Flow, rd round) {
	consent, unfinished := new(string), f.unwinding || r.leftBehind(f, rd.hosts)
	for hosts := range slices.Chunk(rd.hosts, flow.BatchSize(len(rd.hosts))) {
		if r.halted(ctx, f) {
			return
		}
		key, _ := rd.on(hosts[0])
		b := &batch{frame: f, lane: journal.Lane{Key: key}, hosts: hosts, round: rd.hosts, consent: consent}
		works := make([]*work, len(hosts))
		for i, host := range hosts {
			works[i] = r.newWork(b, s, rd, host)
			works[i].cleanup = f.always && (unfinished || r.dropped[host])
		}
		if !f.always && !r.enterWork(ctx, f, works) {
			return
		}
		// No host waits for another: a hung one costs only its own timeout.
		turns := r.turns(works)
		r.sideBySide(len(turns), func(i int) { turns[i].run(ctx) })

		for _, w := range works {
			r.settle(w, flow.Continues() || w.unusable != nil)
			if w.result.Status == journal.Unknown || r.planning && w.result.Status == journal.Failed && len(works) == 1 {
				f.scope.RecordUndecided(s)
			}
			f.scope.Record(s, w.result)
		}
		r.guardAfter(ctx, b, works)
	}
}

func (r *run) newWork(b *batch, s *config.Step, rd round, host string) *work {
	key, scope := rd.on(host)
	return &work{
		engine: r, batch: b, key: key, address: b.address + s.Name, kind: s.Kind, block: s, scope: scope,
		uncertain: r.uncertain(host), unusable: r.unusable(b.frame, s, rd, host),
		prepare: func() (job, error) { return r.evaluate(scope, &s.Head, &s.Call, journal.Lane{Key: key}) },
	}
}

// turns returns a batch's work in the order in which it is begun, which only a replay changes.
func (r *run) turns(works []*work) []*work {
	if r.World.Tape == nil || r.survey != nil {
		return works
	}
	keys, turns := make([]journal.Key, len(works)), make([]*work, 0, len(works))
	for i, w := range works {
		keys[i] = w.key
	}
	for _, i := range r.World.Tape.Turns(keys) {
		turns = append(turns, works[i])
	}
	return turns
}

func (r *run) sideBySide(count int, do func(i int)) {
	if count == 1 || r.survey != nil || r.World.Tape != nil {
		for i := range count {
			do(i)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(r.Parallel)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // nothing returns an error
}

// settle draws the consequences of how a step ended on a host.
func (r *run) settle(w *work, continues bool) {
	switch status := w.result.Status; {
	case status == journal.WouldChange || status == journal.Unknown:
		r.pending[w.key.Host] = true
	case status == journal.Failed && w.end != nil && (r.planning && w.end.cause == journal.CauseUnreachable ||
		continues && !w.end.guard && w.end.cause != journal.CauseDeclined && r.World.Journal.Err() == nil):
		r.dropped[w.key.Host] = true
	case status == journal.Failed || status == journal.Paused:
		r.stops++
	}
}

// uncertain reports whether, in a plan, what is found on a host may differ once the earlier
// steps have really run. The operator's machine is where the results of all hosts are judged.
func (r *run) uncertain(host string) bool {
	return r.planning && (r.pending[host] || r.pending[anywhere] || host == step.Local && len(r.pending) > 0)
}

// patience returns the context of a wait that comes before a change. Ctrl-C ends it, except
// within an always block.
func (r *run) patience(ctx context.Context, f frame) context.Context {
	if f.always {
		return ctx
	}
	return r.gentle
}
