package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/journal"
)

// label is how a status stands in the margin.
type label struct {
	word  string
	paint Paint
}

var labels = map[journal.Status]label{
	journal.OK:          {"ok", Green},
	journal.Changed:     {"changed", Yellow},
	journal.Skipped:     {"skipped", Dim},
	journal.Failed:      {"failed", Red},
	journal.Unknown:     {"unknown", Cyan},
	journal.WouldChange: {"would", Yellow},
	journal.Paused:      {"paused", Cyan},
	journal.Interrupted: {"stopped", Cyan},
}

// causes are those that the problems of a step do not already spell out.
var causes = map[journal.Cause]string{
	journal.CauseRefused:        "refused",
	journal.CauseUnreachable:    "unreachable",
	journal.CauseTimeout:        "timed out",
	journal.CauseOutcomeUnknown: "outcome unknown",
	journal.CauseLocked:         "locked",
	journal.CauseRunbook:        "a mistake in the runbook",
}

// Cause returns the words for a cause, or "" if a step's problems say all there is to say.
func Cause(cause journal.Cause) string { return causes[cause] }

func (p *Printer) stepStarted(e journal.Event, body *journal.StepStarted) string {
	p.end(e.Key, "") // one that a killed process left
	p.active = append(p.active, &activity{key: e.Key, since: e.Time})
	if id := e.Step + "\x00" + string(body.Description); body.Description != "" && !p.said[id] {
		p.said[id] = true
		return p.line(Bold, "step", e.Step+": "+string(body.Description))
	}
	return ""
}

func (p *Printer) stepFinished(e journal.Event, body *journal.StepFinished) string {
	a := p.end(e.Key, "")
	if p.Brief && body.Status == journal.Skipped {
		return ""
	}
	var out strings.Builder
	for _, stream := range slices.Sorted(maps.Keys(a.partial)) {
		if a.partial[stream] != "" {
			out.WriteString(p.outputLine(a, a.partial[stream]))
		}
	}
	l, text := labels[body.Status], place(e.Key)+p.took(a)
	summary := cmp.Or(string(body.Summary), causes[body.Cause])
	switch {
	case body.Retry:
		l = label{"retry", Yellow}
	case body.Status == journal.WouldChange:
		text, summary = "change "+place(e.Key), string(cmp.Or(a.found, &journal.Found{}).Summary)
	case body.Status == journal.Unknown && body.Cause != journal.CauseUnrecorded:
		summary = "cannot know yet: " + summary
	case body.Status == journal.Failed && body.Cause == journal.CauseCheck && (a.wrote || body.Open):
		summary += ", after the change was made"
	case body.Wrote && !a.intent:
		summary = strings.TrimPrefix(summary+"; it had begun its change before it was resumed or retried", "; ")
	case body.Status == journal.Failed && !a.intent && !body.Open && body.Cause != journal.CauseDeclined && !a.since.IsZero():
		summary = strings.TrimPrefix(summary+"; nothing was changed", "; ")
	}
	if summary != "" {
		text += ": " + summary
	}
	out.WriteString(p.line(l.paint, l.word, text))
	if !a.intent && (body.Status == journal.WouldChange || body.Status == journal.Paused) {
		out.WriteString(p.changes(a.found))
	}
	problems := slices.Clone(body.Problems)
	if cause := causes[body.Cause]; len(problems) > 0 && cause != "" { // the line above has named it
		problems[0].Reason = journal.Text(strings.TrimPrefix(strings.TrimPrefix(string(problems[0].Reason), cause), ": "))
	}
	out.WriteString(p.problems(problems))
	if !body.Retry {
		p.tally.step(e, body, FirstReason(body.Problems, summary))
	}
	return out.String()
}

func checkKey(e journal.Event, check journal.Check) journal.Key {
	return journal.Key{Step: e.Step, Item: e.Item + "\x00" + e.Host, Host: check.On}
}

func (p *Printer) checkFinished(e journal.Event, body *journal.CheckFinished) string {
	a := p.end(checkKey(e, body.Check), body.Name)
	if body.Status == journal.Skipped && body.Role != journal.RoleCheck {
		return ""
	}
	l, name := labels[body.Status], place(journal.Key{Step: body.Name, Host: body.On})
	if body.On != e.Host && body.On != "" && body.Role != journal.RoleGuard {
		name += ", for " + e.Host
	}
	holds := body.Status == journal.OK || body.Status == journal.Skipped
	summary := string(body.Summary)
	switch {
	case holds:
	case body.Waived:
		l = label{"waived", Yellow}
	case body.Status == journal.Unknown && body.Severity != "":
		l.paint, summary = Red, strings.TrimSuffix("it could not be read; "+summary, "; ")
	case body.Severity == journal.SeverityInfo:
		l = label{"info", Cyan}
	case body.Severity == journal.SeverityWarning:
		l = label{"warning", Yellow}
	}
	text := name + p.took(a)
	if summary != "" {
		text += ": " + summary
	}
	p.tally.check(body, name, FirstReason(body.Problems, summary))
	a.key = journal.Key{Step: body.Name, Host: body.On}
	if p.Brief {
		return p.warnings(a, body.Warnings)
	}
	return p.line(l.paint, l.word, text) + p.problems(body.Problems) + p.warnings(a, body.Warnings)
}

// FirstReason returns the first line of the first problem, or else of otherwise.
func FirstReason(problems []journal.Problem, otherwise string) string {
	if len(problems) > 0 {
		otherwise = string(problems[0].Reason)
	}
	first, _, _ := strings.Cut(otherwise, "\n")
	return first
}

func (p *Printer) changes(found *journal.Found) string {
	var out strings.Builder
	for _, change := range cmp.Or(found, &journal.Found{}).Changes {
		out.WriteString(p.style.Wrap(p.indent(), string(change.Summary)) + p.style.Diff(p.indent(), string(change.Diff)))
	}
	if found != nil && found.Risk != "" {
		out.WriteString(p.indent() + p.style.Paint(Yellow, "risk: "+oneLine(strings.ReplaceAll(found.Risk, "_", " "))) + "\n")
	}
	return out.String()
}

// warnings shows each once, although a host is inspected several times.
func (p *Printer) warnings(a *activity, warnings []journal.Text) string {
	var out strings.Builder
	for _, warning := range warnings {
		if id := a.key.Host + "\x00" + string(warning); !p.said[id] {
			p.said[id] = true
			out.WriteString(p.line(Yellow, "warning", place(a.key)+": "+string(warning)))
		}
	}
	return out.String()
}

func (p *Printer) problems(problems []journal.Problem) string {
	const lastLines = 10
	var out strings.Builder
	for _, problem := range problems {
		if problem.Reason != "" {
			out.WriteString(p.style.Wrap(p.indent(), clip(string(problem.Reason), lastLines)))
		}
		field := func(name string, paint Paint, text journal.Text) {
			if text != "" {
				out.WriteString(p.style.Wrap(p.indent()+p.style.Paint(paint, name), string(text)))
			}
		}
		field("expected: ", Dim, problem.Expected)
		field("seen:     ", Dim, problem.Seen)
		if output := strings.TrimRight(string(problem.Output), "\n"); output != "" {
			lines := strings.Split(output, "\n")
			if len(lines) > lastLines {
				lines = append([]string{"…"}, lines[len(lines)-lastLines:]...)
			}
			for _, line := range lines {
				out.WriteString(p.indent() + p.style.Paint(Dim, "| ") + Visible(line) + "\n")
			}
		}
		field("fix:      ", Bold, problem.Fix)
	}
	return out.String()
}

// clip keeps the first lines of a long text, such as a script.
func clip(text string, most int) string {
	if lines := strings.SplitN(text, "\n", most+1); len(lines) > most {
		return strings.Join(lines[:most], "\n") + "\n…"
	}
	return text
}

func (p *Printer) answer(e journal.Event, body *journal.Answer) string {
	by := fmt.Sprintf("%s, by %s (%s)", body.Answer, body.By, body.How)
	switch body.Question {
	case journal.AskWaive, journal.AskSkip:
		return p.line(Yellow, string(body.Question), fmt.Sprintf("%s, by %s: %s", body.About, body.By, body.Reason))
	case journal.AskOutcome:
		return p.line(Yellow, "outcome", place(e.Key)+": "+by)
	}
	if a := p.find(e.Key, ""); a != nil {
		a.asked = p.Asked && body.How == journal.HowPrompt
	}
	if p.Record || p.Answers && !strings.HasPrefix(body.How, "--") {
		return p.line(Bold, "answer", place(e.Key)+": "+by)
	}
	return ""
}

// commandWrite names the one write of the kind command, and says nothing that its step does not.
const commandWrite = "run"

// call shows, for the record, the writes that a kind made.
func (p *Printer) call(e journal.Event, body *journal.Call) string {
	if !p.Record || body.Name == "" || body.Op == journal.OpAsk || body.Name == commandWrite {
		return ""
	}
	text := place(journal.Key{Step: e.Step, Item: e.Item, Host: body.On}) + ": " + string(body.Name)
	if body.Error != "" {
		text += ": " + string(body.Error)
	}
	return p.line(Dim, "wrote", text)
}
