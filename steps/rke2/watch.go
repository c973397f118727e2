package rke2

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
)

const (
	pollEvery = 2 * time.Second
	// startPatience allows for a node that pulls its images over a slow line.
	startPatience = 15 * time.Minute
)

// A rejection is a line in RKE2's journal after which waiting is of no use.
type rejection struct{ sign, reason, fix string }

const forgetFirst = "rke2_forget removes what the cluster remembers of the earlier machine."

// The first is logged as mere information, and tried again for ever.
var rejections = []rejection{
	{"Node password rejected", "the cluster has another password on record for this name", forgetFirst},
	{"duplicate node name found", "etcd still has a member of this name", forgetFirst},
	{"critical configuration value mismatch", "a setting differs from that of the other servers", "The lines before it in the journal name the setting."},
	{"encrypted with different token", "the token is not that of the cluster's data", "Put the token that the data was made with in its settings."},
	{"token CA hash does not match", "the token is that of another cluster than the one that answers", "See which cluster answers at its server setting; server_url names another address."},
	{"permanently removed from the cluster", "etcd has removed this member", "rke2_join moves its data aside and joins afresh."},
}

const (
	founding = "Starting etcd for new cluster"
	// One fatal error may be a server that was not up yet. systemd starts RKE2 again.
	fatalLimit = 4
)

// A watch follows a unit from the moment at which belay started it.
type watch struct {
	w     step.Writer
	unit  string
	since string // on the host's clock
	joins bool   // it must not found a cluster
}

// The journal is asked by the second, so the pause keeps an earlier attempt's lines out of it.
// Type=notify with no timeout makes a start that blocks hang for as long as the node is refused.
const launchScript = `set -e
systemctl stop "$1"
sleep 1
date +%s
systemctl enable "$1" >&2
systemctl start --no-block "$1"`

// launch starts a unit afresh, and does not wait for it.
func launch(ctx context.Context, w step.Writer, as role, joins bool) (watch, error) {
	result, err := must.Ensure(ctx, w, fmt.Sprintf("start %s on %s", as.unit(), w.Host().Name), step.Sh(launchScript, as.unit()))
	return watch{w: w, unit: as.unit(), since: result.Text(), joins: joins}, err
}

// await polls until done, and fails as soon as the journal shows that it is in vain. goal ends
// the sentence "it did not". done is not called after a rejection, and may fail while things start.
func (v watch) await(ctx context.Context, goal string, patience time.Duration, done func() (bool, error)) error {
	var lines []string
	var last error
	reached, err := v.w.Poll(ctx, pollEvery, patience, func() (reached bool, err error) {
		if lines, err = v.journal(ctx); err != nil {
			return false, err
		} else if err := v.judge(lines); err != nil {
			return false, err
		}
		reached, last = done()
		return reached && last == nil, ctx.Err()
	})
	if err != nil || reached {
		return err
	}
	problem := &step.Problem{
		Reason: fmt.Sprintf("%s did not %s within %s", v.w.Host().Name, goal, patience),
		Output: strings.Join(lines[max(len(lines)-8, 0):], "\n"),
		Fix:    "It is still trying: journalctl -u " + v.unit,
	}
	if last != nil {
		problem.Reason += ": " + last.Error()
	}
	return problem
}

func (v watch) journal(ctx context.Context) ([]string, error) {
	command := step.Exec("journalctl", "-u", v.unit, "--no-pager", "-o", "cat", "--since", "@"+v.since, "-n", "200")
	command.SecretStdout = true // it is long, it is read every few seconds, and what matters is quoted
	result, err := v.w.Query(ctx, command)
	if err == nil && result.ExitCode != 0 && len(result.Stderr) > 0 {
		err = &step.Problem{Reason: "the journal of " + v.w.Host().Name + " cannot be read", Output: string(result.Stderr)}
	}
	return strings.Split(result.Text(), "\n"), err
}

// rejectedError is a problem after which the unit is not left to try on.
type rejectedError struct {
	step.Problem
	founded bool
}

func (e *rejectedError) Unwrap() error { return &e.Problem }

func (v watch) judge(lines []string) error {
	host, fatal := v.w.Host().Name, 0
	for _, line := range lines {
		if v.joins && strings.Contains(line, founding) {
			return &rejectedError{founded: true, Problem: step.Problem{
				Reason: host + " founded a cluster of its own, and did not join", Output: line,
				Fix: "Something overrides its server setting: look at systemctl cat " + v.unit,
			}}
		}
		for _, r := range rejections {
			if strings.Contains(line, r.sign) {
				return &rejectedError{Problem: step.Problem{Reason: host + " was turned away: " + r.reason, Output: line, Fix: r.fix}}
			}
		}
		if strings.Contains(line, "level=fatal") || strings.Contains(line, "Kubelet exited") {
			if fatal++; fatal == fatalLimit {
				return &rejectedError{Problem: step.Problem{
					Reason: fmt.Sprintf("%s on %s fails again and again", v.unit, host), Output: line,
					Fix: "Look at journalctl -u " + v.unit + ", and at agent/logs/kubelet.log in RKE2's data folder.",
				}}
			}
		}
	}
	return nil
}

// giveUp stops a unit that was turned away, so that it does not join later, unwatched. It returns cause.
func (v watch) giveUp(ctx context.Context, binary string, cause error) error {
	rejected, ok := errors.AsType[*rejectedError](cause)
	if !ok {
		return cause
	}
	command := step.Exec("systemctl", "stop", v.unit)
	if rejected.founded {
		command.Script = step.Quote("systemctl", "disable", v.unit) + "\n" + killall(binary).Script
	}
	_, err := must.Ensure(ctx, v.w, "stop the attempt of "+v.w.Host().Name, command)
	return errors.Join(cause, err)
}
