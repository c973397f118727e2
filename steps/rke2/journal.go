package rke2

import (
	"context"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// A cause is something that RKE2 logs when a node cannot start.
type cause struct {
	sign, reason, fix string
	final             bool // it does not pass by itself
}

const forgetFirst = "rke2_forget removes what the cluster remembers of the earlier machine."

var stalePassword = cause{"Node password rejected", "the cluster has another password on record for this name", forgetFirst, true}

// The level of a line says nothing: a refusal may be logged as information, and tried again for ever.
var causes = []cause{
	stalePassword,
	{"duplicate node name found", "etcd still has a member of this name", forgetFirst, true},
	{"critical configuration value mismatch", "a setting differs from that of the other servers", "The lines before it in the journal name the setting.", true},
	{"encrypted with different token", "the token is not that of the cluster's data", "Put the token that the data was made with in its settings.", true},
	{"token CA hash does not match", "the token is that of another cluster than the one that answers", "See which cluster answers at its server setting; server_url names another address.", true},
	{"permanently removed from the cluster", "etcd has removed this member", "rke2_join moves its data aside and joins afresh.", true},
	{"not authorized", "the token is not accepted", "Look for another token in its settings, and in its unit's flags and environment.", false},
	{"failed to get runtime image", "it cannot get RKE2's images", "If a name did not resolve, run the runbook fix-dns. A node with no internet installs from artifacts.", false},
}

const (
	founding      = "Starting etcd for new cluster"
	kubeletExited = "Kubelet exited"
)

// A unitLog is the lines of a unit's journal, oldest first.
type unitLog []string

// readLog returns all that a unit has logged since a time on the host's clock. It sets no number
// of lines, because journalctl would count them from that time and leave out the newest.
func readLog(ctx context.Context, r step.Reader, unit, since string) (unitLog, error) {
	command := step.Exec("journalctl", "-u", unit, "--no-pager", "-o", "cat", "--since", "@"+since)
	command.Large = true
	command.SecretStdout = true // it is long, it is read every few seconds, and what matters is quoted
	result, err := r.Query(ctx, command)
	if err == nil && result.ExitCode != 0 && len(result.Stderr) > 0 {
		err = &step.Problem{Reason: "the journal of " + r.Host().Name + " cannot be read", Output: string(result.Stderr)}
	}
	return strings.Split(result.Text(), "\n"), err
}

// with returns the lines that have any of the signs.
func (l unitLog) with(signs ...string) unitLog {
	return slices.DeleteFunc(slices.Clone(l), func(line string) bool {
		return !slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(line, sign) })
	})
}

func (l unitLog) last(n int) string { return strings.Join(l[max(len(l)-n, 0):], "\n") }

// cause returns the last cause that was logged, and its line. The line is empty if there is none.
func (l unitLog) cause() (cause, string) {
	for _, line := range slices.Backward(l) {
		for _, c := range causes {
			if strings.Contains(line, c.sign) {
				return c, line
			}
		}
	}
	return cause{}, ""
}

// repeatsCause reports whether the last cause has been logged too often to be one that passes.
func (l unitLog) repeatsCause() bool {
	c, line := l.cause()
	return line != "" && len(l.with(c.sign)) >= exitLimit
}

// explain adds to a problem what the log says of it.
func (l unitLog) explain(p step.Problem) step.Problem {
	if c, line := l.cause(); line != "" {
		p.Reason, p.Output, p.Fix = p.Reason+": "+c.reason, line, c.fix
	} else if exits := l.with("level=fatal", "Shutdown request received", kubeletExited); len(exits) > 0 {
		p.Output = exits.last(1)
	} else {
		p.Output = l.last(8)
	}
	return p
}
