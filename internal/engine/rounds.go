package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// round is a block's turn with one item of its for_each, or its only turn.
type round struct {
	key   journal.Key // without a host
	scope *config.Scope
	hosts []string
}

func (rd round) on(host string) (journal.Key, *config.Scope) {
	key := rd.key
	key.Host = host
	return key, rd.scope.WithHost(host)
}

// rounds yields the rounds of a block, each only when the one before has ended.
func (r *run) rounds(ctx context.Context, f frame, block config.Block) iter.Seq[round] {
	whole := round{key: f.key(block), scope: f.scope}
	return func(yield func(round) bool) {
		if !f.scope.ItemsDependOnHost(block.Header()) {
			for _, rd := range r.items(f, block, whole, whole.key) {
				if r.halted(ctx, f) {
					return
				}
				if rd.hosts = r.subjects(ctx, f, block, rd); len(rd.hosts) > 0 && !yield(rd) {
					return
				}
			}
			return
		}
		for _, host := range r.subjects(ctx, f, block, whole) {
			key, scope := whole.on(host)
			for _, rd := range r.items(f, block, round{whole.key, scope, []string{host}}, key) {
				if r.halted(ctx, f) || !yield(rd) {
					return
				}
			}
		}
	}
}

// subjects returns the hosts of a round. If there are none, it has recorded why.
func (r *run) subjects(ctx context.Context, f frame, block config.Block, rd round) []string {
	if !block.Header().HasSubject() && f.subjects != nil {
		return f.subjects
	}
	subjects, err := r.named(f, block, rd.scope)
	hosts := r.Config.Narrow(subjects)
	var candidates []string
	var stop *halt
	switch {
	case err != nil:
		stop = r.failure(err)
	case subjects.Any:
		candidates, err = rd.scope.Candidates(block.Header(), hosts, r.World.Inventory.ClusterOf(f.subjects...))
		if hosts, stop = r.frozenHost(rd.key); hosts != nil || stop != nil {
			break
		} else if err != nil {
			stop = r.failure(err)
			break
		}
		hosts = make([]string, 1)
		hosts[0], stop = r.firstToAnswer(ctx, journal.Lane{Key: rd.key}, candidates, config.KindOf(block))
	case len(hosts) == 0 && len(subjects.Hosts) > 0:
		stop = skipped(r.Config.Narrowing() + " leaves it no host")
	case len(hosts) == 0:
		stop = skipped("no hosts")
	}
	if stop != nil {
		if _, isCheck := block.(*config.Check); isCheck && stop.status == journal.Failed && len(candidates) > 0 {
			return candidates[:1] // a check that cannot look is unknown, and the run goes on
		}
		r.abandon(f, block, rd.key, stop)
		return nil
	}
	return hosts
}

// named evaluates where a block runs. In a group it may name other hosts for each host of the batch.
func (r *run) named(f frame, block config.Block, scope *config.Scope) (config.Subjects, error) {
	h := block.Header()
	if !h.HasSubject() {
		return scope.DefaultSubjects(block, "")
	} else if f.subjects == nil || !scope.SubjectsDependOnHost(h) {
		return scope.Subjects(h)
	}
	var all config.Subjects
	for _, host := range f.subjects {
		subjects, err := scope.WithHost(host).Subjects(h)
		if err != nil {
			return all, err
		}
		all.Hosts, all.Any = append(all.Hosts, subjects.Hosts...), subjects.Any
	}
	all.Hosts, _ = r.World.Inventory.Expand(all.Hosts)
	return all, nil
}

// frozenHost returns what was chosen for on_any, if anything. The choice stands once work has
// begun on it; until then a resumed run chooses afresh, since that host may be why the run stopped.
func (r *run) frozenHost(key journal.Key) ([]string, *halt) {
	if choices := r.history.Choices(key, journal.ChoseHost); len(choices) > 0 {
		chosen := choices[len(choices)-1].Hosts
		if r.survey != nil || r.settled(key, chosen[0]) {
			return chosen, nil
		}
	} else if r.survey != nil {
		return nil, skipped("")
	}
	return nil, nil
}

func (r *run) settled(key journal.Key, host string) bool {
	batches := r.history.Choices(key, journal.ChoseBatch)
	key.Host = host
	attempt := r.history.Attempt(key)
	_, checked := r.pastCheck(key)
	return attempt.Done() || attempt.Open() || checked || len(batches)+len(r.history.Choices(key, journal.ChoseEntered)) > 0
}

func (r *run) firstToAnswer(ctx context.Context, lane journal.Lane, candidates []string, kind step.Kind) (string, *halt) {
	problems := []step.Problem{{Reason: "on_any has no host that answers", Fix: usualFix[journal.CauseUnreachable]}}
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(host string) bool { return r.dropped[host] })
	if len(candidates) == 0 {
		return "", failed(journal.CauseFailed, step.Problem{Reason: "on_any has no host to choose from"})
	}
	for _, host := range candidates {
		d := r.World.Open(lane, door.Options{Host: host, Quiet: true, Subject: door.Subject{Kind: kind.Name}})
		err := d.Ping(ctx)
		if err != nil && !errors.Is(err, step.ErrUnreachable) {
			return "", r.failure(fmt.Errorf("%s: %w", host, err)) // a changed key is not walked past
		} else if err == nil && kind.Serves != nil {
			problems[0] = step.Problem{Reason: "on_any has no host that can serve"}
			err = serves(ctx, kind, d)
		}
		if err == nil {
			r.record(lane, &journal.Choice{Of: journal.ChoseHost, Hosts: []string{host}})
			return host, nil
		} else if ctx.Err() != nil {
			return "", interrupted()
		}
		problem := step.Problem{Reason: host + ": " + err.Error()}
		if detailed, ok := errors.AsType[*step.Problem](err); ok {
			problem.Output = detailed.Output
		}
		problems = append(problems, problem)
	}
	return "", failed(journal.CauseUnreachable, problems...)
}

func serves(ctx context.Context, kind step.Kind, d *door.Door) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // the next host is waiting
	defer cancel()
	return d.Serves(ctx, kind)
}
