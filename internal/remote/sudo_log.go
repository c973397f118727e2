package remote

import (
	"context"
	"os"

	"github.com/belay-run/belay/engine/step"
)

const sudoLogVariable = "BELAY_SUDO_MAY_LOG_SECRETS"

// Streams selects among what goes to a host and what comes back.
type Streams struct{ In, Out bool }

// Unlogged implements [Machine]. A log is there to be complete, so nothing is led around it.
func (m *machine) Unlogged(ctx context.Context, secret Streams) error {
	if os.Getenv(sudoLogVariable) == "1" {
		return nil
	}
	s, err := m.side(ctx, true)
	if err != nil {
		return unreachable(err)
	} else if !s.sudo {
		return nil
	}
	if !s.elevated.Load() {
		if _, err := m.Query(ctx, Exec{Script: ":", Sudo: true}); err != nil {
			return err
		}
	}
	refuse := func(stream string) error {
		return unreachable(&step.Problem{
			Reason: "sudo logs its " + stream + " on this host, and this step's may hold a secret",
			Fix: `log in as root, or add "Defaults:USER !log_` + stream + `" to sudoers. ` +
				"If the log may have secrets, set " + sudoLogVariable + "=1",
		})
	}
	switch {
	case secret.In && s.logsIn.Load():
		return refuse("input")
	case secret.Out && s.logsOut.Load():
		return refuse("output")
	}
	return nil
}
