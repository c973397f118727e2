package diagnosis

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// Flag is one that the run was given, and that the commands which follow it need too.
type Flag struct{ Name, Value string }

const hostsFlag = "--var hosts="

var hostsArgument = regexp.MustCompile(hostsFlag + `\S+`)

// fixFor returns the result's fix, with hosts wherever that gives its own host to --var hosts.
// The runbook's fix is on the last problem, and goes before those of the kind.
func (r Result) fixFor(hosts []string) string {
	for _, problem := range slices.Backward(r.Problems) {
		if problem.Fix != "" {
			return hostsArgument.ReplaceAllStringFunc(string(problem.Fix), func(argument string) string {
				if argument != hostsFlag+r.On {
					return argument
				}
				return hostsFlag + step.Quote(strings.Join(hosts, ","))
			})
		}
	}
	return ""
}

// takenBy reports whether a command of belay's has the flag.
func (f Flag) takenBy(command string) bool {
	return slices.Contains([]string{"run", "plan", "triage"}, command) || command == "hosts" && f.Name != "--cluster"
}

// splitFix takes the lines that begin with "belay" for commands, and the others for advice.
func splitFix(fix string, flags []Flag) (advice journal.Text, commands []journal.Text) {
	var prose []string
	for line := range strings.Lines(fix) {
		words := strings.Fields(line)
		if line = strings.TrimSpace(line); len(words) < 2 || words[0] != "belay" {
			prose = append(prose, line)
			continue
		}
		for _, flag := range flags {
			if flag.takenBy(words[1]) && !slices.Contains(words, flag.Name) {
				line += " " + flag.Name + " " + step.Quote(flag.Value)
			}
		}
		commands = append(commands, journal.Text(line))
	}
	return journal.Text(strings.TrimSpace(strings.Join(prose, "\n"))), commands
}
