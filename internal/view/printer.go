package view

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/journal"
)

// margin is the width of the column that holds a line's status.
const margin = "         "

// Printer turns a run's events into lines. What it prints depends on the events alone, so a
// finished run looks as it did live.
type Printer struct {
	// Record adds the time, the answers and each call, for reading a run afterwards.
	Record bool
	// Answers adds only the answers, for a replay.
	Answers bool
	// Grouped holds the results of a run of one command back until its end, and shows equal ones once.
	Grouped bool
	// Brief leaves check blocks to the diagnosis, but for their warnings.
	Brief bool
	// Survey says that the checks only gather facts, so that their holding is no word on the hosts' health.
	Survey bool
	// Asked says that questions appear on the same screen, so what they show is not repeated.
	Asked bool
	// MaxLines is how many lines of one step's output on one host are printed. 0 is all.
	MaxLines int

	out   io.Writer
	style Style

	mu      sync.Mutex
	now     time.Time // of the event at hand
	active  []*activity
	said    map[string]bool // descriptions and warnings
	tally   tally
	groups  groups
	dangers map[journal.Key]journal.Text
}

// activity is a step or a check that is under way on a host.
type activity struct {
	key      journal.Key
	check    string // if it is a check's and not a step's
	since    time.Time
	doing    string
	found    *journal.Found
	intent   bool // its changes have been printed
	asked    bool // and a question has just shown them
	wrote    bool
	partial  map[string]string // by stream, a line whose end has not come
	lines    int
	outputOn string           // the host that the output comes from, if not the step's
	quarter  journal.Progress // the last progress that got a line
}

// NewPrinter returns a printer that writes whole lines to out.
func NewPrinter(out io.Writer, style Style) *Printer {
	return &Printer{out: out, style: style, said: map[string]bool{}, dangers: map[journal.Key]journal.Text{}}
}

// Observe shows one event.
func (p *Printer) Observe(e journal.Event) {
	p.mu.Lock()
	p.now = e.Time
	text := p.render(e)
	if p.Grouped {
		text = p.group(e, text)
	}
	p.mu.Unlock()
	if text != "" {
		_, _ = io.WriteString(p.out, text) // a closed terminal must not stop a run
	}
}

func (p *Printer) render(e journal.Event) string {
	switch body := e.Body.(type) {
	case *journal.RunStarted:
		return p.runStarted(body)
	case *journal.Setup:
		return p.setup(body)
	case *journal.RunResumed:
		return p.runResumed(body)
	case *journal.RunFinished:
		return p.runFinished(body)
	case *journal.Notice:
		return p.line(Cyan, "note", strings.TrimPrefix(e.Host+": ", ": ")+string(body.Text))
	case *journal.Note:
		return p.note(body)
	case *journal.Choice:
		return p.choice(e, body)
	case *journal.Waiting:
		return p.waiting(e, body)
	case *journal.Danger:
		return p.danger(e, body)
	case *journal.Progress:
		return p.advance(e, body)
	case *journal.Answer:
		return p.answer(e, body)
	case *journal.StepStarted:
		return p.stepStarted(e, body)
	case *journal.StepFinished:
		return p.stepFinished(e, body)
	case *journal.CheckStarted:
		p.active = append(p.active, &activity{key: checkKey(e, body.Check), check: body.Name, since: e.Time})
	case *journal.CheckFinished:
		return p.checkFinished(e, body)
	case *journal.Call:
		return p.call(e, body)
	default:
		if a := p.find(e.Key, ""); a != nil {
			return p.progress(a, e)
		}
	}
	return ""
}

// progress shows what happens between a step's start and its end.
func (p *Printer) progress(a *activity, e journal.Event) string {
	switch body := e.Body.(type) {
	case *journal.Found:
		if e.Phase == journal.PhaseInspect {
			a.found = body
		}
		return p.warnings(a, body.Warnings)
	case *journal.Intent:
		if a.intent = true; a.asked {
			return p.line(Dim, "changing", place(a.key))
		}
		return p.line(Dim, "changing", place(a.key)) + p.changes(a.found)
	case *journal.WriteStarted:
		a.doing, a.wrote = string(body.Name), true
	case *journal.Output:
		return p.output(a, body)
	}
	return ""
}

func (p *Printer) find(key journal.Key, check string) *activity {
	for _, a := range p.active {
		if a.key == key && a.check == check {
			return a
		}
	}
	return nil
}

// end takes an activity off the list. One that never started is made up, as having taken no time.
func (p *Printer) end(key journal.Key, check string) *activity {
	for i, a := range p.active {
		if a.key == key && a.check == check {
			p.active = slices.Delete(p.active, i, i+1)
			return a
		}
	}
	return &activity{key: key, check: check}
}

// line returns a line of the run: a status in the margin, and text.
func (p *Printer) line(paint Paint, status, text string) string {
	lead := p.style.Paint(paint, status) + margin[min(len(status), len(margin)-1):]
	if p.Record {
		lead = p.style.Paint(Dim, p.now.UTC().Format(time.TimeOnly)) + " " + lead
	}
	return p.style.Wrap(lead, text)
}

// indent returns the space before the details of a line.
func (p *Printer) indent() string {
	if p.Record {
		return margin + margin + "  "
	}
	return margin + "  "
}

func (p *Printer) took(a *activity) string {
	if a.since.IsZero() {
		return ""
	}
	return " (" + Elapsed(p.now.Sub(a.since)) + ")"
}

// place names a step's work on a host.
func place(key journal.Key) string { return oneLine(key.String()) }

// Status returns a line for each thing that is under way, but at most so many. 0 is all.
func (p *Printer) Status(now time.Time, most int) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lines []string
	for i, a := range p.active {
		if i == most-1 && len(p.active) > most {
			return append(lines, margin+AndMore(len(p.active)-i))
		}
		status, key := "running  ", a.key
		if a.check != "" {
			status, key.Step, key.Item = "checking ", a.check, ""
		}
		text := fmt.Sprintf("%s (%s)", place(key), Elapsed(now.Sub(a.since)))
		if a.doing != "" && a.doing != "run" {
			text += ": " + oneLine(a.doing)
		}
		lines = append(lines, p.style.Paint(Cyan, status)+text)
	}
	return lines
}
