// Package access says what stands between belay and a host, and how to mend it.
package access

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/remote/hostkey"
)

// State is how one test of a host came out.
type State string

// The states.
const (
	OK      State = "ok"
	Failed  State = "failed"
	Unknown State = "unknown" // an earlier test failed
	Off     State = "off"     // the inventory does not ask for it
)

// Report is what was found of one host.
type Report struct {
	Host        string `json:"host"`
	Account     string `json:"account,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`

	Reachable State `json:"reachable"`
	Key       State `json:"key"`
	Login     State `json:"login"`
	Sudo      State `json:"sudo"`
	Jobs      State `json:"jobs"`

	Failures []Failure `json:"failures,omitempty"`
}

// Failure explains a test that failed. Its Fix names no host where it would serve for others too.
type Failure struct {
	Test   string `json:"test"`
	Reason string `json:"reason"`
	Fix    string `json:"fix"`
}

// privileged are the groups on which the built-in runbooks need root.
var privileged = []string{"proxmox", "servers", "agents"}

const readableKeys = "make known_hosts a file that you can read"

// Judge makes the report on a host. flags are those that a command must repeat to mean the same
// hosts, each after a space, and mask hides secrets.
func Judge(p launch.Probed, flags string, mask func(string) string) Report {
	r := Report{Host: p.Name, Account: mask(p.Account), Fingerprint: p.Key.Fingerprint, Reachable: Unknown, Key: Unknown, Login: Unknown, Sudo: Unknown, Jobs: Unknown}
	for _, passed := range []*State{&r.Reachable, &r.Key, &r.Login, &r.Sudo}[:p.Stage] {
		*passed = OK
	}
	fail := func(state *State, test, reason, fix string) {
		*state, r.Failures = Failed, append(r.Failures, Failure{test, mask(reason), mask(fix)})
	}
	reason, fix := explain(p.Err)
	switch p.Stage {
	case remote.Reach:
		switch _, untrusted := errors.AsType[*hostkey.Error](p.Err); {
		case untrusted && strings.HasPrefix(reason, "jump host"):
			fail(&r.Reachable, "reachable", "the key of its jump host is not trusted", trustKeys(flags))
		case untrusted: // known_hosts is read before the host is dialled
			fail(&r.Key, "key", reason, cmp.Or(fix, readableKeys))
		case p.Unusable != "":
			fail(&r.Reachable, "reachable", reason, cmp.Or(fix, "mend its entry in the inventory"))
		default:
			fail(&r.Reachable, "reachable", reason, cmp.Or(fix, "see that it is up and runs sshd, and check its address, port and jump in the inventory"))
		}
	case remote.Trust:
		if p.Err == nil {
			reason, fix = distrust(p.Key), trustKeys(flags)
		}
		fail(&r.Key, "key", reason, cmp.Or(fix, readableKeys))
	case remote.LogIn:
		fail(&r.Login, "login", reason, cmp.Or(fix, "see that ssh gives this user a shell, and that the host has a POSIX sh"))
	case remote.Elevate:
		fail(&r.Sudo, "sudo", reason, cmp.Or(fix, "see that `sudo sh` works for this user, or log in as root"))
	case remote.Ready:
		if group := slices.IndexFunc(p.Groups, func(g string) bool { return slices.Contains(privileged, g) }); !p.Root && group >= 0 {
			fail(&r.Sudo, "sudo", "commands do not run as root, which the runbooks need in the group "+p.Groups[group], "set sudo = true in the inventory, or log in as root")
		} else if !p.Root {
			r.Sudo = Off
		}
		if r.Jobs = OK; p.NoJobs != "" && !p.Attached {
			fail(&r.Jobs, "jobs", "a change would not outlive a lost link, for want of "+p.NoJobs,
				"install util-linux and let the user write in /run/lock or /tmp, or accept it with jobs = false in the inventory")
		}
	}
	if p.Attached {
		r.Jobs = Off
	}
	return r
}

func trustKeys(flags string) string {
	return "have each key proved through its VM's guest agent, or else shown to you to compare:\nbelay run trust-keys" + flags
}

func distrust(key step.HostKey) string {
	if len(key.Recorded) == 0 {
		return "no key is on record; it shows " + key.Fingerprint
	}
	return fmt.Sprintf("the key has changed: it was rebuilt, or is another machine\non record: %s\nnow shown: %s", strings.Join(key.Recorded, ", "), key.Fingerprint)
}

// explain returns an error's words, and its advice if it has any.
func explain(err error) (reason, fix string) {
	if err == nil {
		return "", ""
	}
	reason = strings.TrimPrefix(err.Error(), step.ErrUnreachable.Error()+": ")
	problem, ok := errors.AsType[*step.Problem](err)
	if !ok {
		return reason, ""
	}
	if problem.Expected != "" {
		reason += fmt.Sprintf("\nexpected: %s\nseen: %s", problem.Expected, problem.Seen)
	}
	for line := range strings.Lines(strings.TrimSpace(problem.Output)) { // marked, as a host may have written it
		reason += "\n| " + strings.TrimSuffix(line, "\n")
	}
	return reason, problem.Fix
}
