package door

import (
	"context"

	"github.com/belay-run/belay/internal/remote"
)

// unlogged fails if a secret would pass through a sudo that logs it. sent is what goes to the
// host, and secret says which streams are secret whatever is in them.
func (d *Door) unlogged(ctx context.Context, sent string, secret remote.Streams) error {
	machine, sudo, err := d.machine()
	if err != nil || !sudo {
		return err
	}
	secret.In = secret.In || d.opts.Sensitive || d.world.Secrets.Contains(sent)
	if secret == (remote.Streams{}) {
		return nil
	}
	return machine.Unlogged(ctx, secret)
}
