package door

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// Subject says whose code an act is. By it a replay knows an act that an edit has left alone.
type Subject struct {
	Kind string `json:"kind"`
	// Arguments is a digest, which no secret has gone into.
	Arguments string `json:"arguments,omitempty"`
	Sensitive bool   `json:"sensitive,omitempty"`
}

// Finding is what an inspection found, with its plan and outputs as the journal stores them.
type Finding = step.Finding[json.RawMessage, json.RawMessage]

// Result is the response of an act.
type Result struct {
	journal.Found
	OneOff  bool         `json:"one_off,omitempty"`
	Outputs journal.Data `json:"outputs,omitempty"`

	// Cut says that its time ran out, or that it was interrupted, at a moment that no call tells.
	Cut bool `json:"cut,omitempty"`
	// Of an Apply: a write's output was lost, another run held this host, or this was not answered.
	Lost       bool   `json:"lost,omitempty"`
	Locked     string `json:"locked,omitempty"`
	Unanswered string `json:"unanswered,omitempty"`
	// Unmatched is as in [UnmatchedError].
	Unmatched []journal.Text `json:"unmatched,omitempty"`
}

// act runs a kind's code, and records how it ended. A replay may take that from the record.
func (d *Door) act(ctx context.Context, op journal.Op, live func() (Result, error)) (result Result, err error) {
	call := begin(d, op, d.opts.Subject)
	run := func() {
		result, err = live()
		result.Cut = ctx.Err() != nil
	}
	if d.world.Tape == nil {
		run()
	} else if recalled, missing := d.world.Tape.Act(d.lane, call, run); missing != nil {
		result, err = Result{}, missing // whatever the kind made of it
	} else if recalled != nil {
		for _, body := range recalled.Events {
			d.world.Record(d.lane, body)
		}
		result, err = answerOf[Result](recalled.Call)
		err = d.haltAsRecorded(result, err)
	}
	call.Response, _ = json.Marshal(result) // a plain struct
	d.world.Record(d.lane, withError(call, err))
	return result, err
}

func (d *Door) haltAsRecorded(result Result, err error) error {
	switch {
	case result.Locked != "":
		return &LockedError{Host: result.Locked, err: new(remote.BusyError)}
	case len(result.Unmatched) > 0:
		return &UnmatchedError{result.Unmatched}
	case result.Unanswered != "":
		return &UnansweredError{Text: result.Unanswered, err: err}
	}
	return err
}

// Inspect has a task look at the door's host, as a step or as a check. In a replay the finding
// may lack its plan; the Apply that follows is then taken from the record too.
func (d *Door) Inspect(ctx context.Context, task step.Task, asCheck bool) (Finding, error) {
	op, inspect := journal.OpInspect, task.Inspect
	if asCheck && task.Check != nil {
		op, inspect = journal.OpCheck, task.Check
	}
	var plan json.RawMessage
	result, err := d.act(ctx, op, func() (Result, error) {
		found, err := inspect(ctx, d)
		plan = found.Plan
		return Result{Found: *RecordReport(found.Report), OneOff: found.OneOff, Outputs: found.Outputs}, err
	})
	found := Finding{Report: reviveReport(result.Found), Plan: plan, Outputs: result.Outputs}
	found.OneOff = result.OneOff
	return found, err
}

// Serves asks a kind whether the door's host is of use to it.
func (d *Door) Serves(ctx context.Context, kind step.Kind) error {
	_, err := d.act(ctx, journal.OpServes, func() (Result, error) { return Result{}, kind.Serves(ctx, d) })
	return err
}

// Apply has a task carry out its plan. There are no outputs if a write's own were lost.
//
// A locked host, a journal that cannot be written and a question that nobody answered end all
// writing, and are the error even if the kind did not pass them on.
func (d *Door) Apply(ctx context.Context, task step.Task, plan json.RawMessage) (json.RawMessage, error) {
	result, err := d.act(ctx, journal.OpApply, func() (result Result, err error) {
		if result.Outputs, err = task.Apply(ctx, d, plan); d.halt != nil {
			err = d.halt
		} else if err == nil {
			err = d.unmatched()
		}
		if locked, ok := errors.AsType[*LockedError](err); ok {
			result.Locked = locked.Host
		} else if unanswered, ok := errors.AsType[*UnansweredError](err); ok {
			result.Unanswered = unanswered.Text
		} else if unmatched, ok := errors.AsType[*UnmatchedError](err); ok {
			result.Unmatched = unmatched.Writes
		}
		if result.Lost = d.lost; d.lost {
			result.Outputs = nil
		}
		return result, err
	})
	return result.Outputs, err
}

// Condition records the verdict of a condition that rests on a secret, since a replay has no way
// to reach it again. source is the condition as it is written.
func (d *Door) Condition(source string, judge func() (bool, error)) (bool, error) {
	return exchange(d, journal.OpCondition, source, judge)
}
