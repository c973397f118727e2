package door

import (
	"context"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// Now implements [step.Reader].
func (d *Door) Now() time.Time {
	now, _ := exchange(d, journal.OpNow, step.None{}, func() (time.Time, error) { return d.world.Clock.Now(), nil }) // a tape always has a time
	return now
}

// Poll implements [step.Reader].
func (d *Door) Poll(ctx context.Context, every, within time.Duration, done func() (bool, error)) (bool, error) {
	deadline := d.world.Clock.Now().Add(within)
	for {
		if ok, err := done(); ok || err != nil || within <= 0 || d.opts.Hasty {
			return ok && err == nil, err
		}
		clear(d.expected)
		// Whether time was left is all that the clock decides here, so that is what is recorded.
		again, err := exchange(d, journal.OpPoll, within, func() (bool, error) {
			left := deadline.Sub(d.world.Clock.Now())
			if left <= 0 {
				return false, nil
			}
			return true, d.world.Clock.Sleep(ctx, min(every, left))
		})
		if !again || err != nil {
			return false, err
		}
	}
}

// SystemClock is the time of the operator's machine.
type SystemClock struct{}

// Now implements [Clock].
func (SystemClock) Now() time.Time { return time.Now() }

// Sleep implements [Clock].
func (SystemClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
