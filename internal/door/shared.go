package door

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// SharedAnswers holds the answers that [step.Command.Shared] and [step.Command.MaxAge] allow to be
// used again. A nil SharedAnswers holds none.
type SharedAnswers struct {
	Now func() time.Time
	// ReadOnly says that the run changes nothing.
	ReadOnly bool

	mu      sync.Mutex
	answers map[question]*answer
}

type question struct {
	host, script string
	sudo         bool
}

type answer struct {
	asked  time.Time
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
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = nil
}

// get returns the answer that another caller has got or is waiting for, if c allows that, or else that of ask.
func (s *SharedAnswers) get(ctx context.Context, q question, c step.Command, ask func() (step.Result, error)) (step.Result, error) {
	lasting := s != nil && s.ReadOnly && c.Shared
	if !lasting && (s == nil || c.MaxAge == 0) {
		return ask()
	}
	now := s.Now()
	s.mu.Lock()
	a := s.answers[q]
	asked := a != nil && (lasting || now.Sub(a.asked) <= c.MaxAge)
	if !asked {
		if s.answers == nil {
			s.answers = map[question]*answer{}
		}
		a = &answer{asked: now, done: make(chan struct{})}
		s.answers[q] = a
	}
	s.mu.Unlock()
	if !asked {
		a.obtain(ctx, ask)
	} else if !a.await(ctx) {
		return ask() // which, if ctx has ended, fails as any call does
	}
	result := a.result
	result.Stdout, result.Stderr = slices.Clone(result.Stdout), slices.Clone(result.Stderr)
	return result, a.err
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
	if q, plain := d.question(c); plain {
		return d.world.Shared.get(ctx, q, c, ask)
	} else if c.Show { // a user's own script may wait for something to change
		defer d.forget()
	}
	return ask()
}

// forget drops every answer from before now.
func (d *Door) forget() {
	clear(d.expected)
	d.world.Shared.Forget()
}

// Expect implements [step.Reader]. A query is recorded when the kind makes it, so in the kind's order.
func (d *Door) Expect(ctx context.Context, queries ...step.Command) {
	if d.expected == nil {
		d.expected = map[question]*answer{}
	}
	for _, c := range queries {
		if q, plain := d.question(c); plain && d.world.Shared != nil && d.expected[q] == nil {
			a := &answer{done: make(chan struct{})}
			d.expected[q] = a
			go a.obtain(ctx, func() (step.Result, error) { return d.share(ctx, c) })
		}
	}
}
