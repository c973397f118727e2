package remote

import (
	"context"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Stage is one of the things that must work, each after the one before, for a host to be of use.
type Stage int

// The stages, in order.
const (
	Reach   Stage = iota // an SSH server answers
	Trust                // its key is on record
	LogIn                // it lets the user in, and gives a shell
	Elevate              // sudo gives a shell, where it is asked for
	Ready
)

// Probe is how far a host lets a run come.
type Probe struct {
	Stage Stage // the first that failed, or Ready
	Err   error // why; nil for Ready, and for a key that is only unknown or changed

	Account string // user@host:port
	Key     step.HostKey
	Root    bool   // commands run as root
	NoJobs  string // what the host lacks for jobs, if it is Ready
}

// probeScript prints the user's id, and what is missing for jobs in the folders given. It writes nothing.
const probeScript = `id -u
for tool in flock setsid; do command -v $tool >/dev/null || echo "$tool"; done
[ -r /proc/self/stat ] || echo /proc
for place; do if [ -d "$place" ] && [ -w "$place" ]; then exit; fi; done
echo "a folder to write in ($*)"`

// Probe goes through the stages for a host that is not the operator's machine. It writes nothing
// there, takes no lease, and does not log in where the key is not trusted.
func (p *Pool) Probe(ctx context.Context, t Target, sudo bool) (found Probe) {
	host := p.host(&t)
	config, err := host.Config(ctx)
	if found.Err = err; err != nil {
		return found
	}
	found.Account = config.Account()
	_, shown, err := host.ShownKey(ctx)
	if found.Err = err; err != nil {
		return found
	}
	found.Stage = Trust
	if found.Key, found.Err = p.network.HostKeys.Examine(config, shown); found.Err != nil || !found.Key.Trusted {
		return found
	}

	places := places
	if p.options.HostDir != "" {
		places = []string{p.options.HostDir}
	}
	look := Exec{Script: step.Sh(probeScript, places...).Script}
	found.Stage = LogIn
	said, err := p.Machine(t).Query(ctx, look)
	if err == nil && sudo {
		found.Stage, look.Sudo = Elevate, true
		said, err = p.Machine(t).Query(ctx, look)
	}
	if found.Err = err; err != nil {
		return found
	}
	uid, missing, _ := strings.Cut(strings.TrimSpace(string(said.Stdout.Head)), "\n")
	found.Stage, found.Root, found.NoJobs = Ready, uid == "0", strings.ReplaceAll(missing, "\n", ", ")
	return found
}
