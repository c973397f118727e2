package door

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// Abandon waits until no job of an attempt is running or can still start, so that nothing else runs
// beside one. Where that cannot be known it tells say, and goes on; if a later try could know, since
// only the host's answer is missing, it then returns a [step.ErrUnreachable].
func Abandon(ctx context.Context, attempt journal.Attempt, machine func(host string) remote.Machine, say func(host, text string)) error {
	var unreached error
	for name, write := range attempt.Writes {
		if !write.Pending() {
			continue
		}
		what := fmt.Sprintf("%s (%s)", attempt.Step, name)
		if write.Ticket.Job != "" {
			say(write.On, "waiting for "+what+" to end, if it still runs; end it there if it hangs")
		}
		_, err := machine(write.On).Run(ctx, collecting(write), remote.Exec{})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && !errors.Is(err, step.ErrTimeout) && !errors.Is(err, remote.ErrNotStarted) {
			say(write.On, fmt.Sprintf("%s may still be running: %v", what, err))
		}
		if errors.Is(err, remote.ErrOutOfReach) {
			unreached = fmt.Errorf("%s is %w, and %s may still be running there", write.On, step.ErrUnreachable, what)
		}
	}
	return unreached
}

// Await is [Abandon] on the record, for work that must not go on without it.
func (d *Door) Await(ctx context.Context, attempt journal.Attempt) error {
	_, err := exchange(d, journal.OpAwait, step.None{}, func() (step.None, error) {
		return step.None{}, Abandon(ctx, attempt, d.world.Machine, d.world.Notice)
	})
	return err
}

// collecting returns the ticket with which a write's result is fetched, and by which it is never sent.
func collecting(write journal.Write) remote.Ticket {
	return remote.Ticket{Job: write.Ticket.Job, Token: write.Ticket.Token, Resumed: true, Collect: true}
}
