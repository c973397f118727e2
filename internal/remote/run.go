package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/shell"
)

var (
	// ErrNotStarted reports that a job which was only to be collected is not on its host, and can no longer start.
	ErrNotStarted = errors.New("the change was never started")
	// ErrOutOfReach reports a job whose host stopped answering.
	ErrOutOfReach = errors.New("the change may still be running on the host")
)

// change is a command that is made ready only when it is certain to be needed: a job that is picked
// up again needs no second upload.
type change struct {
	sudo    bool
	live    func(Stream, []byte)
	prepare func(ctx context.Context) (program string, err error)
}

// Run implements [Machine].
func (m *machine) Run(ctx context.Context, t Ticket, c Exec) (Outcome, error) {
	program, err := shell.Program(c.Script, c.Env, c.Stdin)
	if err != nil {
		return Outcome{}, err
	}
	return m.run(ctx, t, change{c.Sudo, c.Live, func(context.Context) (string, error) { return program, nil }})
}

func (m *machine) run(ctx context.Context, t Ticket, c change) (Outcome, error) {
	if t.Job == "" {
		if t.Resumed {
			return Outcome{}, unknown(errors.New("the change ran attached, and belay was interrupted before it saw the end"))
		}
		return m.runAttached(ctx, c)
	}
	s, err := m.owner(t)
	if err != nil {
		return Outcome{}, err
	}
	if t.Collect {
		c.prepare = func(context.Context) (string, error) { return "", ErrNotStarted }
	}
	j := newJob(s, t, c)
	outcome, err := j.run(ctx)
	if errors.Is(err, errNoJobs) {
		// The ticket's folder is gone, so a later process will not take this for never begun.
		return m.runAttached(ctx, c)
	}
	return outcome, err
}

func (m *machine) runAttached(ctx context.Context, c change) (Outcome, error) {
	program, err := c.prepare(ctx)
	if err != nil {
		return Outcome{}, err
	}
	s, err := m.side(ctx, c.sudo)
	if err == nil {
		err = m.commands.take(ctx)
	}
	if err != nil {
		return Outcome{}, unreachable(err)
	}
	defer m.commands.give()
	var sh *session
	if err = repeat(func() (err error) { sh, err = s.open(ctx); return err }); err != nil {
		return Outcome{}, unreachable(err)
	}

	out := newCaptures(c.live)
	code, err := s.attach(ctx, sh, program, &out.stdout, &out.stderr, true)
	if err != nil && !errors.Is(err, step.ErrTimeout) {
		err = unknown(err)
	}
	return out.outcome(code), err
}

// unknown marks an error that came after a change was sent. It must not also say that the host is
// unreachable, which promises that nothing changed; the causes given here never do.
func unknown(err error) error { return fmt.Errorf("%w: %w", step.ErrOutcomeUnknown, err) }
