package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

// badge is a status as people read it. Its word says all; the tone only adds a colour and a sign.
type badge struct {
	Word string
	Tone tone
}

type tone string

const (
	good     tone = "good"
	changing tone = "changing"
	doubtful tone = "doubtful"
	bad      tone = "bad"
	human    tone = "human" // something that a person did
	quiet    tone = "quiet"
)

// troubled reports whether the filter for failures keeps it.
func (b badge) troubled() bool { return b.Tone == bad || b.Tone == doubtful }

func words[S ~string](name S) string { return strings.ReplaceAll(string(name), "_", " ") }

func statusBadge(status journal.Status) badge {
	return badge{words(status), cmp.Or(map[journal.Status]tone{
		journal.OK: good, journal.Changed: changing, journal.WouldChange: changing, journal.Skipped: quiet, journal.Failed: bad,
	}[status], doubtful)}
}

func runBadge(status journal.RunStatus) badge {
	return badge{words(status), cmp.Or(map[journal.RunStatus]tone{
		journal.RunDone: good, journal.RunRolledBack: changing, journal.RunFailed: bad, journal.RunKilled: bad,
	}[status], doubtful)}
}

func (s *Step) badge() badge {
	switch {
	case s.Retried:
		return badge{"retried", doubtful}
	case s.Cause == journal.CauseIrreversible:
		return badge{"not undone", doubtful}
	case s.Status == journal.Unknown:
		return badge{"not known yet", quiet}
	case s.Status == journal.Skipped && (s.Cause == journal.CauseDeclined || s.Summary == journal.SkippedByFlag || s.Summary == journal.SkippedAfterFailure):
		return badge{"skipped", doubtful}
	}
	return statusBadge(s.Status)
}

func (c *Check) badge() badge {
	switch {
	case c.Waived:
		return badge{"waived", doubtful}
	case c.Status == journal.Unknown && c.Severity == "":
		return badge{"not known yet", quiet}
	case c.Status == journal.Unknown && c.Severity == journal.SeverityError:
		return badge{"unknown", bad}
	case c.Status == journal.Failed && c.Severity == journal.SeverityInfo:
		return badge{"info", quiet}
	case c.Status == journal.Failed && c.Severity == journal.SeverityWarning:
		return badge{"warning", doubtful}
	}
	return statusBadge(c.Status)
}

func (c *Change) badge() badge {
	return badge{words(c.Effect), cmp.Or(map[Effect]tone{made: changing, planned: changing, notMade: quiet, underWay: doubtful}[c.Effect], bad)}
}

func (r *Run) what() string { return cmp.Or(join(" ", string(r.Mode), r.Runbook), "run "+r.ID) }

// ending says how a run stands, to follow its name.
func (r *Run) ending() string {
	return cmp.Or(map[journal.RunStatus]string{
		journal.RunDone:             "ended well",
		journal.RunFailed:           "failed",
		journal.RunPaused:           "is paused, and waits for an answer",
		journal.RunInterrupted:      "was interrupted",
		journal.RunRolledBack:       "was rolled back",
		journal.RunPartlyRolledBack: "was partly rolled back",
		journal.RunRunning:          "was still running when this report was made",
		journal.RunKilled:           "was killed, and did not say how it ended",
	}[r.Status], "has no known end")
}

var unended = map[journal.Status]string{cutOff: "its end is not on the record", running: "it was under way"}

// ending says how a step or a check ended, apart from its problems.
func (r Result) ending() string {
	if r.Summary == "" && r.Status == journal.Failed {
		return cmp.Or(view.Cause(r.Cause), "it failed")
	}
	return cmp.Or(firstLine(r.Summary), unended[r.Status], "it was "+words(r.Status))
}

// headline says in one line what came of a step or a check.
func (r Result) headline() string {
	reason, lead := view.FirstReason(r.Problems, ""), cmp.Or(firstLine(r.Summary), view.Cause(r.Cause), unended[r.Status])
	if !strings.HasPrefix(reason, lead) {
		reason = join(": ", lead, reason)
	}
	if len(r.Problems) > 0 {
		// A command most often says why it failed in its last line.
		output := strings.TrimSpace(screenText(r.Problems[0].Output))
		if last := output[strings.LastIndexByte(output, '\n')+1:]; last != "" && len(last) <= 200 && !strings.Contains(reason, last) {
			reason += " (last printed: " + last + ")"
		}
	}
	return reason
}

func firstLine(text journal.Text) string {
	if first, rest, _ := strings.Cut(string(text), "\n"); strings.TrimSpace(rest) != "" {
		return first + " …"
	}
	return strings.TrimSpace(string(text))
}

func (s Span) took() string { return view.Elapsed(s.length()) }

func inSeconds(n float64) string { return view.Elapsed(time.Duration(n * float64(time.Second))) }

func dateTime(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.Format(time.DateTime)
}

const nothingUnresolved = "Nothing, as far as these runs can tell."

// moment says where a check stands.
func (c *Check) moment() string {
	switch c.Role {
	case journal.RoleCheck:
		return ""
	case journal.RoleGuard: // its host is only the first of a batch
		return "guard " + c.When + " " + journal.Key{Step: c.Step, Item: c.Item}.String()
	}
	if c.Host == c.On {
		return c.When
	}
	return fmt.Sprint(c.When, " ", c.Key)
}

func (t *StepTime) results() string { return strings.Join(tally(t.steps, (*Step).badge), ", ") }

// slowest names the host that took longest, if there were several.
func (t *StepTime) slowest() string {
	if t.Hosts < 2 {
		return ""
	}
	return t.SlowestHost + ", " + inSeconds(t.SlowestSeconds)
}

// ownOutput returns the step's output, unless that is shown with its change.
func (s *Step) ownOutput() journal.Text {
	if s.change != nil {
		return ""
	}
	return s.Output
}

// hasMore reports whether the step has said anything that is not shown with a change.
func (s *Step) hasMore() bool {
	return s.change == nil && (len(s.Problems)+len(s.Warnings) > 0 || s.Output != "")
}

// isScript reports whether a change's summary is best shown as code.
func isScript(summary journal.Text) bool {
	return strings.Contains(strings.TrimSpace(string(summary)), "\n")
}

// who says who made an entry, how and why.
func (e *Entry) who() string {
	if e.By == "" {
		return ""
	} else if e.How == "" {
		return "by " + e.By
	}
	return join(": ", fmt.Sprintf("by %s (%s)", e.By, e.How), string(e.Reason))
}

// result says what became of a write.
func (w *Write) result() string {
	text := map[Outcome]string{
		writeEnded: "done", writeFailed: "failed", writeNotStarted: "never started", writeUnseen: "its end was not seen",
		writeAssumed: "its end was not seen, and it was taken as done", writeRepeated: "its end was not seen, and it was to be sent again",
	}[w.Outcome]
	if w.ExitCode != nil && (*w.ExitCode != 0 || w.Command != "") {
		text = fmt.Sprint("exit status ", *w.ExitCode)
	}
	if w.Withheld {
		text += " (secret data withheld)"
	}
	name := string(w.Name)
	if !strings.Contains(name, string(w.Path)) {
		name += " (" + string(w.Path) + ")"
	}
	return join(": ", name+" on "+w.On, text, string(w.Error))
}

// screenText returns output as a terminal would have shown it, made harmless.
func screenText(output journal.Text) string {
	lines := strings.Split(strings.TrimRight(string(output), "\n"), "\n")
	for i, line := range lines {
		lines[i] = view.Visible(line)
	}
	return strings.Join(lines, "\n")
}
