package door

import (
	"context"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// Now implements [step.Reader].
func (d *Door) Now() time.Time {
	now := d.world.Clock.Now()
	record(d, journal.Call{Op: "now"}, step.None{}, now, nil)
	return now
}

// Poll implements [step.Reader].
func (d *Door) Poll(ctx context.Context, every, within time.Duration, done func() (bool, error)) (bool, error) {
	if d.opts.Hasty {
		within = 0
	}
	deadline := d.world.Clock.Now().Add(within)
	for {
		if ok, err := done(); ok || err != nil {
			return ok && err == nil, err
		}
		left := deadline.Sub(d.world.Clock.Now())
		// Whether time was left is all that the clock decides here, so that is what is recorded.
		record(d, journal.Call{Op: "poll"}, within, left > 0, nil)
		if left <= 0 {
			return false, nil
		}
		if err := d.world.Clock.Sleep(ctx, min(every, left)); err != nil {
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
