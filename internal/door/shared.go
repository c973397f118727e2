package door

import (
	"context"
	"slices"
	"sync"

	"github.com/belay-run/belay/engine/step"
)

// SharedAnswers holds the answers to queries that are marked [step.Command.Shared]. The zero value is empty.
type SharedAnswers struct {
	mu      sync.Mutex
	answers map[question]*answer
}

type question struct {
	host, script string
	sudo         bool
}

type answer struct {
	done   chan struct{}
	result step.Result
	err    error
	// abandoned says that whoever asked gave up, which tells nothing about the host.
	abandoned bool
}

func (a *answer) obtain(ctx context.Context, ask func() (step.Result, error)) {
	a.result, a.err = ask()
	a.abandoned = ctx.Err() != nil
	close(a.done)
}

func (a *answer) await(ctx context.Context) (usable bool) {
	select {
	case <-a.done:
		return !a.abandoned
	case <-ctx.Done():
		return false
	}
}

// Forget has every question asked afresh.
func (s *SharedAnswers) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = nil
}

// get returns the answer that another caller has got or is waiting for, or else that of ask.
// A nil SharedAnswers shares nothing.
func (s *SharedAnswers) get(ctx context.Context, q question, ask func() (step.Result, error)) (step.Result, error) {
	if s == nil {
		return ask()
	}
	s.mu.Lock()
	a, asked := s.answers[q]
	if !asked {
		if a = (&answer{done: make(chan struct{})}); s.answers == nil {
			s.answers = map[question]*answer{}
		}
		s.answers[q] = a
	}
	s.mu.Unlock()
	if !asked {
		a.obtain(ctx, ask)
	} else if !a.await(ctx) {
		return ask() // which, if ctx has ended, fails as any call does
	}
	return step.Result{ExitCode: a.result.ExitCode, Stdout: slices.Clone(a.result.Stdout), Stderr: slices.Clone(a.result.Stderr)}, a.err
}

// question returns what identifies a query, or false for one that is more than its script.
func (d *Door) question(c step.Command) (question, bool) {
	return question{d.host, c.Script, d.sudo()}, len(c.Env)+len(c.Credentials)+len(c.Stdin) == 0 && !c.Show
}

// look runs a query, unless it was expected and is under way, or may share another's answer.
func (d *Door) look(ctx context.Context, c step.Command) (step.Result, error) {
	q, plain := d.question(c)
	if a := d.expected[q]; a != nil && plain {
		if delete(d.expected, q); a.await(ctx) {
			return a.result, a.err
		}
	}
	return d.share(ctx, c)
}

func (d *Door) share(ctx context.Context, c step.Command) (step.Result, error) {
	ask := func() (step.Result, error) { return d.execute(ctx, c, query) }
	if q, plain := d.question(c); plain && c.Shared {
		return d.world.Shared.get(ctx, q, ask)
	}
	return ask()
}

// Expect implements [step.Reader]. A query is recorded when the kind makes it, so in the kind's order.
func (d *Door) Expect(ctx context.Context, queries ...step.Command) {
	if d.expected == nil {
		d.expected = map[question]*answer{}
	}
	for _, c := range queries {
		if q, plain := d.question(c); plain && d.world.Shared != nil {
			a := &answer{done: make(chan struct{})}
			d.expected[q] = a
			go a.obtain(ctx, func() (step.Result, error) { return d.share(ctx, c) })
		}
	}
}
