package rke2

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/systemd"
)

const (
	pollEvery = 2 * time.Second
	// startPatience allows for a node that pulls its images over a slow line.
	startPatience = 15 * time.Minute
	// admissionEvery spaces the questions whether an agent is admitted, each of which costs a password hash.
	admissionEvery = 15 * time.Second
	// exitLimit allows for exits and refusals that pass, as when a server was not up yet.
	exitLimit = 4
)

// A watch follows a unit from the moment at which belay started it. systemd and the cluster's API
// tell whether it has failed, and the journal tells why.
type watch struct {
	w     step.Writer
	role  role
	since string // on the host's clock
	joins bool   // it must not found a cluster
	// api, if set, is asked whether the cluster admits an agent. One that is refused neither exits
	// nor becomes ready, so systemd cannot tell.
	api *kubectl.Client

	asked    time.Time
	restarts int // systemd's count at the beginning
}

// The journal is asked by the second, so the pause keeps an earlier attempt's lines out of it.
// Type=notify with no timeout makes a start that blocks hang for as long as the node is refused.
const launchScript = `set -e
systemctl stop "$1"
sleep 1
date +%s
systemctl enable "$1" >&2
`

// launch starts a unit afresh, and does not wait for it.
func launch(ctx context.Context, w step.Writer, as role, joins bool) (*watch, error) {
	result, err := must.Ensure(ctx, w, fmt.Sprintf("start %s on %s", as.unit(), w.Host().Name), step.Sh(launchScript+systemd.Start(systemd.Background, as.unit()).Script, as.unit()))
	if err != nil {
		return nil, err
	}
	v := &watch{w: w, role: as, since: result.Text(), joins: joins, asked: w.Now()}
	state, err := v.progress(ctx)
	v.restarts = state.restarts
	return v, err
}

// progress is how far systemd has come with a unit.
type progress struct {
	active   string
	queued   bool // it has a job, which may be waiting for the network
	restarts int
}

func (v *watch) progress(ctx context.Context) (progress, error) {
	output, err := must.Query(ctx, v.w, "systemctl show", step.Exec("systemctl", "show", "-p", "ActiveState,Job,NRestarts", v.role.unit()))
	return parseProgress(output), err
}

func parseProgress(output string) (p progress) {
	for line := range strings.SplitSeq(output, "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "ActiveState":
			p.active = value
		case "Job":
			p.queued = value != "" && value != "0"
		case "NRestarts":
			p.restarts, _ = strconv.Atoi(value) // systemd has had it since 235
		}
	}
	return p
}

// await polls until done, and fails as soon as that is in vain. goal ends the sentence "it did
// not". done is not called after a failure, and may itself fail while things start.
func (v *watch) await(ctx context.Context, goal string, patience time.Duration, done func() (bool, error)) error {
	var log unitLog
	var last error
	reached, err := v.w.Poll(ctx, pollEvery, patience, func() (reached bool, err error) {
		state, err := v.progress(ctx)
		if err != nil {
			return false, err
		}
		if log, err = readLog(ctx, v.w, v.role.unit(), v.since); err != nil {
			return false, err
		} else if err := v.judge(v.w.Host().Name, state, log); err != nil {
			return false, err
		} else if err := v.judgeAdmission(ctx, state, log); err != nil {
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
		Output: log.last(8), Fix: "It is still trying: journalctl -u " + v.role.unit(),
	}
	if last != nil {
		problem.Reason += ": " + last.Error()
	}
	return problem
}

// rejectedError is a problem after which the unit is not left to try on.
type rejectedError struct {
	step.Problem
	founded bool
}

func (e *rejectedError) Unwrap() error { return &e.Problem }

func (v *watch) judge(host string, state progress, log unitLog) error {
	unit := v.role.unit()
	if lines := log.with(founding); v.joins && len(lines) > 0 {
		return &rejectedError{founded: true, Problem: step.Problem{
			Reason: host + " founded a cluster of its own, and did not join", Output: lines[0],
			Fix: "Something overrides its server setting: look at systemctl cat " + unit,
		}}
	}
	problem := step.Problem{Fix: "Look at journalctl -u " + unit + ", and at agent/logs/kubelet.log in RKE2's data folder."}
	switch c, _ := log.cause(); {
	case c.final && state.active != "active":
		problem.Reason = host + " was turned away"
	case (state.active == "inactive" || state.active == "failed") && !state.queued:
		problem.Reason = fmt.Sprintf("%s on %s is %s", unit, host, state.active)
	case state.restarts-v.restarts >= exitLimit:
		problem.Reason = fmt.Sprintf("%s on %s fails again and again", unit, host)
	case len(log.with(kubeletExited)) >= exitLimit: // it is RKE2 that restarts the kubelet
		problem.Reason = fmt.Sprintf("the kubelet on %s fails again and again", host)
	default:
		return nil
	}
	return &rejectedError{Problem: log.explain(problem)}
}

// judgeAdmission fails on proof that the cluster does not admit an agent. The cluster records a
// node's password when it accepts the token, and then gives it a certificate. The lack of both proves
// nothing by itself: a busy server can take minutes.
func (v *watch) judgeAdmission(ctx context.Context, state progress, log unitLog) error {
	if v.api == nil || v.role != agent || state.active == "active" {
		return nil
	}
	now := v.w.Now()
	if now.Sub(v.asked) < admissionEvery {
		return nil
	}
	v.asked = now
	m, err := readMachine(ctx, v.w, agent)
	if err != nil {
		return err
	}
	secret, err := readSecret(ctx, *v.api, m)
	if err != nil {
		return ctx.Err() // the API may be down for a moment, which proves nothing
	}
	if rejected, _ := secret.rejects(m); rejected && m.Password != "" {
		return &rejectedError{Problem: step.Problem{Reason: m.name + " was turned away: " + stalePassword.reason, Fix: stalePassword.fix}}
	} else if secret == nil && !m.Admitted && log.repeatsCause() {
		return &rejectedError{Problem: log.explain(step.Problem{Reason: "the cluster has not admitted " + m.name})}
	}
	return nil
}

// giveUp stops a unit that was turned away, so that it does not join later, unwatched. It returns cause.
func (v *watch) giveUp(ctx context.Context, cause error) error {
	rejected, ok := errors.AsType[*rejectedError](cause)
	if !ok {
		return cause
	}
	name := "stop the attempt of " + v.w.Host().Name
	if rejected.founded {
		return errors.Join(cause, stopAll(ctx, v.w, name, step.Exec("systemctl", "disable", v.role.unit())))
	}
	_, err := must.Ensure(ctx, v.w, name, step.Exec("systemctl", "stop", v.role.unit()))
	return errors.Join(cause, err)
}
