package door

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// Abandon sees to it that no job of an attempt is running or can still start, so that nothing else
// runs beside one. Where that cannot be known it tells say, and goes on.
//
// It spends the ticket of a job that never started. So it must be on disk beforehand that the
// attempt will not be entered again.
func Abandon(ctx context.Context, attempt journal.Attempt, machine func(host string) remote.Machine, say func(host, text string)) error {
	for name, write := range attempt.Writes {
		if !write.Pending() {
			continue
		}
		what := fmt.Sprintf("%s (%s)", attempt.Step, name)
		if write.Ticket.Job != "" {
			say(write.On, "waiting for "+what+" to end, if it still runs; end it there if it hangs")
		}
		ticket := remote.Ticket{Job: write.Ticket.Job, Token: write.Ticket.Token, Resumed: true}
		_, err := machine(write.On).Run(ctx, ticket, remote.Exec{Script: ":"})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && !errors.Is(err, step.ErrTimeout) {
			say(write.On, fmt.Sprintf("%s may still be running: %v", what, err))
		}
	}
	return nil
}
