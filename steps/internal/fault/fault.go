// Package fault turns errors, problems and refusals into each other.
package fault

import (
	"errors"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Caused returns p as an error that [errors.Is] also takes for cause. By the cause a caller tells it
// from other problems, and the engine knows how the run can go on.
func Caused(p step.Problem, cause error) error { return &caused{p, cause} }

type caused struct {
	step.Problem
	cause error
}

func (e *caused) Unwrap() []error { return []error{&e.Problem, e.cause} }

// Detailed returns p with the output and the fix of the problem in err, if there is one.
func Detailed(p step.Problem, err error) *step.Problem {
	if inner, ok := errors.AsType[*step.Problem](err); ok {
		p.Output, p.Fix = inner.Output, inner.Fix
	}
	return &p
}

// Brief returns an error with the last line of its output, which is where a program says why.
func Brief(err error) string {
	if p, ok := errors.AsType[*step.Problem](err); ok && p.Output != "" {
		output := strings.TrimSpace(p.Output)
		return err.Error() + ": " + output[strings.LastIndexByte(output, '\n')+1:]
	}
	return err.Error()
}

// FirstLine returns an error for a place that has room for one line.
func FirstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// Refuse turns a [*step.Problem] into a refusal, and returns any other error as it is.
func Refuse(report *step.Report, err error) error {
	if p, ok := errors.AsType[*step.Problem](err); ok && !errors.Is(err, step.ErrTimeout) {
		report.Refusals = append(report.Refusals, *p)
		return nil
	}
	return err
}

// Of returns the refusals of a look just before a write as that Apply's error, or nil.
func Of(report step.Report) error {
	if len(report.Refusals) == 0 {
		return nil
	}
	p := report.Refusals[0]
	for _, other := range report.Refusals[1:] {
		p.Reason += "; " + other.Reason
	}
	return &p
}

// Changed is the error of an Apply that no longer finds what its plan was made for.
func Changed(what string) error {
	return &step.Problem{
		Reason: what + " has changed since it was inspected",
		Fix:    "Find out what changed it, then run the step again.",
	}
}
