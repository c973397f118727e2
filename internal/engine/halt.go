package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// halt is a step's life ending early. Each stage returns one, or nil to go on.
type halt struct {
	status   journal.Status
	cause    journal.Cause
	summary  string
	problems []journal.Problem

	check string // the check that did not hold
	guard bool   // it was a guard, which stops the run whatever on_failure says
	flag  string // what would have answered
	open  bool   // the attempt can be entered again

	recheck bool // see [Obstacle]
}

func failed(cause journal.Cause, problems ...step.Problem) *halt {
	return &halt{status: journal.Failed, cause: cause, problems: door.RecordProblems(problems...)}
}

func skipped(why string) *halt { return &halt{status: journal.Skipped, summary: why} }

func interrupted() *halt { return &halt{status: journal.Interrupted, open: true} }

// failure sorts an error from an expression, a kind or a door.
func (r *run) failure(err error) *halt {
	if errors.Is(err, config.ErrNotKnownYet) {
		return &halt{status: journal.Unknown, summary: err.Error()}
	}
	if errors.Is(err, door.ErrUnrecorded) {
		return &halt{status: journal.Unknown, cause: journal.CauseUnrecorded, summary: err.Error()}
	}
	if errors.Is(err, errIrreversible) {
		return &halt{status: journal.Skipped, cause: journal.CauseIrreversible, summary: err.Error()}
	}
	if diags, ok := errors.AsType[hcl.Diagnostics](err); ok {
		var problems []step.Problem
		for _, diag := range config.Tidy(diags) {
			problems = append(problems, r.mistake(diag))
		}
		return failed(journal.CauseRunbook, problems...)
	}
	if unanswered, ok := errors.AsType[*door.UnansweredError](err); ok && errors.Is(err, prompt.ErrNobody) {
		return &halt{status: journal.Paused, open: true, problems: door.RecordProblems(step.Problem{
			Reason: "this needs a person, and there is no terminal to ask at", Output: unanswered.Text, Fix: "resume the run at a terminal",
		})}
	}
	cause := door.Cause(err)
	if (cause == journal.CauseFailed || cause == journal.CauseUnreachable) && errors.Is(err, context.Canceled) {
		return interrupted()
	}
	problem := step.Problem{Reason: err.Error()}
	if detailed, ok := errors.AsType[*step.Problem](err); ok {
		problem = *detailed
		// What a kind wrapped around it says what was being done.
		if strings.HasSuffix(err.Error(), detailed.Reason) {
			problem.Reason = err.Error()
		}
	} else if errors.Is(err, context.DeadlineExceeded) && cause == journal.CauseTimeout {
		problem.Reason = strings.ReplaceAll(problem.Reason, context.DeadlineExceeded.Error(), step.ErrTimeout.Error())
	}
	if problem.Fix == "" {
		problem.Fix = usualFix[cause]
	}
	h := failed(cause, problem)
	h.open = cause == journal.CauseUnreachable || cause == journal.CauseLocked || cause == journal.CauseOutcomeUnknown
	return h
}

var usualFix = map[journal.Cause]string{
	journal.CauseUnreachable:    "check that the host is up and that ssh reaches it from here, then resume",
	journal.CauseTimeout:        "see why it is slow, or give the step a longer timeout",
	journal.CauseLocked:         "wait for that run to end; --wait-lock does so for you",
	journal.CauseOutcomeUnknown: "look at the host: the change may have been made, in whole or in part, or may still be running",
}

func (r *run) mistake(diag *hcl.Diagnostic) step.Problem {
	problem := step.Problem{Reason: strings.TrimSpace(diag.Summary + ". " + diag.Detail)}
	if at := diag.Subject; at != nil {
		problem.Reason = fmt.Sprintf("%s:%d: %s", filepath.Base(at.Filename), at.Start.Line, problem.Reason)
		problem.Output = r.Config.Line(at.Filename, at.Start.Line)
	}
	return problem
}
