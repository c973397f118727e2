package report

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

// pass is a step that is under way.
type pass struct {
	*Step
	found   *journal.Found
	output  clipper
	checks  []*Check
	preview bool // a rollback's look at what it would do
}

type attempt struct {
	journal.Key
	number int
}

// batch is the guards before a step's latest batch, and the changes that the guards after it judge.
type batch struct {
	guards  []*Check
	changes []*Change
}

func (f *fold) batchOf(key journal.Key) *batch {
	key.Host = ""
	if f.batches[key] == nil {
		f.batches[key] = new(batch)
	}
	return f.batches[key]
}

func (f *fold) addToStep(e journal.Event) {
	switch body := e.Body.(type) {
	case *journal.StepStarted:
		if lost := f.passes[e.Key]; lost != nil { // its end was on a damaged line
			f.endStep(lost, e.Time, Result{Status: cutOff})
		}
		p := f.pass(e)
		p.Kind, p.Description = body.Kind, proseBound.clip(body.Description)
	case *journal.StepFinished:
		p := f.pass(e)
		p.Kind, p.Retried = body.Kind, body.Retry
		f.endStep(p, e.Time, Result{Status: body.Status, Cause: body.Cause, Summary: proseBound.clip(body.Summary), Problems: clipProblems(body.Problems)})
	case *journal.Found:
		f.pass(e).inspected(e.Phase, body)
	case *journal.Output:
		if p := f.passes[e.Key]; p != nil {
			p.output.add(body.Text)
		}
	case *journal.Intent:
		change := f.change(f.pass(e), e.Time)
		change.oneOff = body.OneOff
		change.describe(f.pass(e).found)
	case *journal.WriteStarted:
		change := f.change(f.pass(e), e.Time)
		if earlier := change.unseen(body.Name); earlier != nil {
			earlier.Outcome = writeRepeated
		}
		change.Writes = append(change.Writes, &Write{Name: body.Name, On: body.On, Outcome: writeUnseen})
		f.changed = e.Time
	case *journal.Call:
		// Only a write has both a name and a start, so reads and bookkeeping find none.
		if write := f.begun[attempt{e.Key, e.Attempt}].unseen(body.Name); write != nil {
			write.end(body)
		}
	case *journal.Applied:
		f.change(f.pass(e), e.Time).applied = true
	}
}

// pass returns the pass that an event belongs to, and begins it if need be.
func (f *fold) pass(e journal.Event) *pass {
	if p := f.passes[e.Key]; p != nil {
		return p
	}
	p := &pass{
		Step:   &Step{Place: f.at(e.Key), Attempt: e.Attempt, Span: Span{Started: e.Time}},
		output: clipper{bound: outputBound}, preview: f.run.Mode == journal.ModeRollback && e.Attempt == 0,
	}
	if p.change = f.begun[attempt{e.Key, e.Attempt}]; p.change != nil {
		p.change.steps = append(p.change.steps, p.Step)
		b := f.batchOf(e.Key)
		b.changes = append(b.changes, p.change)
	}
	f.passes[e.Key], f.steps = p, append(f.steps, p.Step)
	return p
}

func (p *pass) inspected(phase string, found *journal.Found) {
	if phase == journal.PhaseInspect {
		p.found = found
	}
	for _, warning := range found.Warnings {
		if warning = proseBound.clip(warning); !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
	}
}

// change returns the change of a pass, and begins it if need be.
func (f *fold) change(p *pass, at time.Time) *Change {
	if p.change == nil {
		b := f.batchOf(p.Key)
		p.change = &Change{Place: p.Place, Kind: p.Kind, Time: at, steps: []*Step{p.Step}, checks: slices.Clone(b.guards)}
		p.change.describe(p.found)
		f.changes, b.changes = append(f.changes, p.change), append(b.changes, p.change)
		if p.Attempt > 0 {
			f.begun[attempt{p.Key, p.Attempt}] = p.change
		}
	}
	return p.change
}

func (c *Change) describe(found *journal.Found) {
	if found == nil {
		return
	}
	c.Risk, c.Parts = found.Risk, nil
	for _, part := range found.Changes {
		c.Parts = append(c.Parts, journal.Change{Summary: proseBound.clip(part.Summary), Diff: diffBound.clip(part.Diff)})
	}
}

// unseen returns the write of a name whose end has not been seen, or nil. c may be nil.
func (c *Change) unseen(name journal.Text) *Write {
	if c == nil {
		return nil
	}
	for _, write := range slices.Backward(c.Writes) {
		if write.Name == name && write.Outcome == writeUnseen {
			return write
		}
	}
	return nil
}

func (w *Write) end(call *journal.Call) {
	var request struct{ Script, Path journal.Text }
	if json.Unmarshal(call.Request, &request) == nil {
		w.Command, w.Path = proseBound.clip(request.Script), request.Path
	}
	var response struct {
		ExitCode *int `json:"exit_code"`
	}
	if json.Unmarshal(call.Response, &response) == nil {
		w.ExitCode = response.ExitCode
	}
	w.Error, w.Withheld = proseBound.clip(call.Error), call.Withheld
	switch {
	case call.NotStarted:
		w.Outcome = writeNotStarted
	case call.Cause == journal.CauseOutcomeUnknown, call.Cause == journal.CauseUnreachable, call.Cause == journal.CauseLocked:
	case call.Error != "":
		w.Outcome = writeFailed
	default:
		w.Outcome = writeEnded
	}
}

func (f *fold) decideWrite(e journal.Event, answer *journal.Answer) {
	if write := f.begun[attempt{e.Key, e.Attempt}].unseen(journal.Text(answer.About)); write != nil {
		if write.Outcome = writeAssumed; answer.Answer == journal.OutcomeRedo {
			write.Outcome = writeRepeated
		}
	}
}

func (f *fold) endStep(p *pass, at time.Time, result Result) {
	delete(f.passes, p.Key)
	result.Warnings = p.Warnings
	p.Result, p.Ended, p.Output = result, at, p.output.text()
	if p.preview && p.Status != journal.Failed && p.Cause != journal.CauseIrreversible {
		f.steps = slices.DeleteFunc(f.steps, func(s *Step) bool { return s == p.Step })
		return
	}
	if p.found != nil && len(p.found.Changes) > 0 && (p.Status == journal.WouldChange || p.Status == journal.Paused) {
		f.change(p, at)
	}
	if c := p.change; c != nil {
		c.checks, c.Effect = append(c.checks, p.checks...), c.effect(p.Status)
		if c.Effect != notMade {
			f.effects[p.Key] = c.Effect
		}
	}
	if b := p.badge(); b.Tone != good && b.Tone != quiet && p.Status != journal.WouldChange && !p.echoesCheck() {
		text := join(": ", p.String(), p.headline())
		f.enter(at, entryStep, p.Key, b, journal.Text(text)).step = p.Step
	}
	f.judgeStep(p)
}

// echoesCheck reports whether all there is to say of a step's end is what one of its checks has said.
func (p *pass) echoesCheck() bool {
	return p.Cause == journal.CauseCheck && len(p.Problems) == 0 && !p.Retried &&
		slices.ContainsFunc(p.checks, func(c *Check) bool { return c.badge().Tone == bad })
}

// effect returns how far the change has come, given how its latest pass ended.
func (c *Change) effect(status journal.Status) Effect {
	has := func(outcomes ...Outcome) bool {
		return slices.ContainsFunc(c.Writes, func(w *Write) bool { return slices.Contains(outcomes, w.Outcome) })
	}
	switch {
	case status == journal.WouldChange:
		return planned
	case status == journal.Changed:
		return made
	case status == running:
		return underWay
	case has(writeUnseen):
		return unseen
	case c.applied:
		return unverified
	case has(writeEnded, writeFailed, writeAssumed, writeRepeated):
		return partial
	}
	return notMade
}

// forgetPauses drops each change that was not made, if its step came back to it.
func (f *fold) forgetPauses() {
	last := map[journal.Key]*Change{}
	for _, change := range f.changes {
		last[change.Key] = change
	}
	f.changes = slices.DeleteFunc(f.changes, func(c *Change) bool {
		if c.Effect != notMade || last[c.Key] == c {
			return false
		}
		for _, step := range c.steps {
			step.change = nil
		}
		return true
	})
}

// closeSteps ends the steps that are under way, in the order in which they began.
func (f *fold) closeSteps(at time.Time, status journal.Status) {
	if len(f.passes) == 0 {
		return
	}
	for _, step := range slices.Clone(f.steps) {
		if p := f.passes[step.Key]; p != nil && p.Step == step {
			f.endStep(p, at, Result{Status: status})
		}
	}
}

// headline says in one line what came of a step.
func (s *Step) headline() string {
	if s.Status == journal.Changed || s.Status == journal.WouldChange {
		var parts []journal.Change
		if s.change != nil {
			parts = s.change.Parts
		}
		if len(parts) == 1 {
			return firstLine(parts[0].Summary)
		} else if len(parts) > 1 {
			return firstLine(parts[0].Summary) + ", and " + view.Count(len(parts)-1, "more change")
		}
	}
	return s.Result.headline()
}
