package resolver

import (
	"errors"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// getent asks as programs do; a busybox host may have nslookup alone. A resolver that has just
// been restarted gets a second chance.
const probeScript = `lookup() {
	if command -v getent >/dev/null; then getent hosts "$1"; else nslookup "$1"; fi
}
lookup "$1" || { sleep 1; lookup "$1"; }`

// probeTimeout lets glibc get past two dead servers, at five seconds each, in both tries.
const probeTimeout = 30 * time.Second

func probeCommand(name string) step.Command {
	c := step.Sh(probeScript, name)
	c.Timeout, c.Repeatable = probeTimeout, true
	return c
}

// probeFailure returns a problem if the probe's outcome shows that name does not resolve.
func probeFailure(name string, result step.Result, err error) (*step.Problem, error) {
	if !errors.Is(err, step.ErrTimeout) && (err != nil || result.ExitCode == 0) {
		return nil, err
	}
	return &step.Problem{
		Reason: name + " does not resolve",
		Output: result.Output(),
		Fix:    "Check that the nameservers can be reached from this host, and that they know the name.",
	}, nil
}
