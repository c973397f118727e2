package view

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// choice marks the end of a rollback's preview, which is not its result.
func (p *Printer) choice(e journal.Event, body *journal.Choice) string {
	if body.Of != journal.ChoseEntered || e.Step != journal.RollbackStep {
		return ""
	}
	p.tally.begin(p.tally.since)
	p.tally.undoing = true
	return "\n" + p.style.Paint(Bold, "Undoing:") + "\n"
}

func (p *Printer) runStarted(body *journal.RunStarted) string {
	p.tally = tally{id: body.ID, mode: body.Mode}
	p.tally.begin(p.now)
	title := string(body.Mode) + " " + body.Runbook
	if body.Undoes != "" {
		title += ", undoing " + body.Undoes
		body = &journal.RunStarted{ID: body.ID, Operator: body.Operator, Version: body.Version}
	}
	text := p.title(title, body.ID, body.Operator, body.Version)
	if body.Description != "" {
		text += p.style.Wrap("", string(body.Description))
	}
	if p.Record {
		return text
	}
	return text + "\n"
}

func (p *Printer) title(title, id, operator, version string) string {
	text := p.style.Paint(Bold, oneLine(title)) + p.style.Paint(Dim, "  "+oneLine(id)) + "\n"
	if p.Record {
		text += oneLine(fmt.Sprintf("%s UTC, by %s, with belay %s", p.now.UTC().Format(time.DateTime), operator, version)) + "\n"
	}
	return text
}

func (p *Printer) setup(body *journal.Setup) string {
	if !p.Record {
		return ""
	}
	var out strings.Builder
	for _, v := range body.Variables {
		value := string(v.Value)
		if v.Sensitive {
			value = "(secret)"
		}
		out.WriteString(p.style.Wrap("  ", fmt.Sprintf("%s = %s  (%s)", v.Name, value, v.From)))
	}
	if len(body.Limit) > 0 {
		out.WriteString(p.style.Wrap("  ", "--limit "+strings.Join(body.Limit, ",")))
	}
	return out.String() + "\n"
}

func (p *Printer) runResumed(body *journal.RunResumed) string {
	gap := ""
	if p.tally.id != "" {
		gap = "\n"
	}
	p.tally.id, p.active = body.ID, nil
	p.tally.begin(p.now)
	return gap + p.title("resume "+body.Runbook, body.ID, body.Operator, body.Version) + p.style.Diff("  ", string(body.Diff)) + "\n"
}

func (p *Printer) runFinished(body *journal.RunFinished) string {
	if body.Status == journal.RunRolledBack {
		return "\n" + p.style.Paint(Yellow, "rolled back") + " by " + oneLine(body.Rollback) + "\n"
	} else if body.Rollback != "" {
		return "\n" + p.style.Paint(Yellow, "closed") + " by the rollback " + oneLine(body.Rollback) + "\n"
	}
	p.active = nil
	t := p.tally
	paint := map[journal.RunStatus]Paint{journal.RunDone: Green, journal.RunFailed: Red}[body.Status]
	var parts []string
	if counts := count(t.steps); counts != "" {
		parts = append(parts, counts)
	}
	if counts := count(t.checks); counts != "" {
		parts = append(parts, "checks: "+counts)
	}
	text := "in " + Elapsed(p.now.Sub(t.since)) + strings.TrimSuffix(": "+strings.Join(parts, "; "), ": ")
	if t.mode == journal.ModePlan {
		text += ". This was a plan: nothing was changed."
	}
	var out strings.Builder
	out.WriteString("\n" + p.style.Wrap(p.style.Paint(paint, oneLine(string(body.Status)))+" ", text))

	if d := body.Diagnosis; d != nil && p.Survey && len(d.Faults)+len(d.Unknowns) == 0 {
		return out.String()
	} else if d != nil {
		return out.String() + p.outputs(body.Outputs) + p.style.Diagnosis(d)
	}

	const most = 10
	for i, trouble := range t.trouble {
		if i == most || body.Status == journal.RunDone {
			break
		}
		out.WriteString(p.style.Wrap("  - ", trouble))
	}
	if len(t.trouble) > most && body.Status != journal.RunDone {
		out.WriteString("  - " + AndMore(len(t.trouble)-most) + "\n")
	}
	if len(t.kept) > 0 {
		out.WriteString(p.style.Wrap(p.style.Paint(Yellow, "NOT undone: "), strings.Join(t.kept, ", ")))
	}
	out.WriteString(p.outputs(body.Outputs) + p.loudly(body.Dangers))
	for i, advice := range body.Next {
		if i == 0 {
			out.WriteString("\n")
		}
		// A command is never wrapped, so that it can be copied.
		out.WriteString(p.style.Wrap("", "To "+advice.Purpose+":") + "  " + p.style.Paint(Bold, oneLine(string(advice.Command))) + "\n")
	}
	return out.String()
}

func (p *Printer) outputs(data journal.Data) string {
	var outputs map[string]json.RawMessage
	if json.Unmarshal(data, &outputs) != nil || len(outputs) == 0 {
		return ""
	}
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		out.WriteString(name + " = " + ReadableJSON(outputs[name]) + "\n")
	}
	return "\n" + Harmless(out.String())
}

// Unfinished ends the record of a run that did not say how it ended, with what was under way.
func (p *Printer) Unfinished(run journal.Summary) {
	if run.Status != journal.RunKilled && run.Status != journal.RunRunning {
		return
	}
	text := "\n" + p.style.Paint(Yellow, string(run.Status)) + ", at the last event with:\n"
	if underWay := p.Status(run.Last, 0); len(underWay) > 0 {
		text += strings.Join(underWay, "\n") + "\n"
	} else {
		text += margin + "nothing under way\n"
	}
	text += p.loudly(slices.Sorted(maps.Values(p.dangers)))
	if run.Unfinished() {
		text += "\nTo go on:\n  " + p.style.Paint(Bold, oneLine(step.Quote("belay", "resume", run.ID))) + "\n"
	}
	fmt.Fprint(p.out, text)
}
