package door

import (
	"context"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// keepScript makes the folder of the run $2, under $1 or else under the user's state folder.
const keepScript = `umask 077
dir=${1:-${XDG_STATE_HOME:-${HOME:?}/.local/state}/belay}/kept/$2
mkdir -p "$dir" && chmod 700 "$dir" && printf %s "$dir"`

// Keep implements [step.Reader].
func (d *Door) Keep(ctx context.Context) (string, error) {
	home := ""
	if d.host == step.Local {
		home = d.world.Home
	}
	return exchange(d, journal.OpKeep, step.None{}, func() (string, error) {
		result, err := d.execute(ctx, step.Sh(keepScript, home, d.world.RunID), query)
		if err == nil {
			err = result.Err("mkdir")
		}
		if err != nil {
			return "", fmt.Errorf("make a private folder on %s: %w", d.host, err)
		}
		return string(result.Stdout), nil
	})
}
