package systemd

import (
	"slices"

	"github.com/belay-run/belay/engine/step"
)

// Start returns the command that starts units, as their files now are. how is "start" or "restart",
// with any options. The script is one list, so it can be put in another.
//
// systemd does not notice every change of a unit's files, such as its first drop-in, so it reads
// them each time. Its count of starts is cleared, or a restart could stop a unit and then be denied
// the start. Clearing fails for a unit that is not in memory, which has no count.
func Start(how []string, units ...string) step.Command {
	return step.Command{Script: "systemctl daemon-reload && { systemctl reset-failed -- " + step.Quote(units...) + " 2>/dev/null || true; } && " +
		step.Quote(slices.Concat([]string{"systemctl"}, how, []string{"--"}, units)...)}
}

// The ways to start a unit.
var (
	AndWait    = []string{"start"}
	Background = []string{"start", "--no-block"}
	Again      = []string{"restart"}
)
