package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lists"
)

// tally is what the summary of one process of a run is made from.
type tally struct {
	id      string
	mode    journal.Mode
	since   time.Time
	steps   map[journal.Status]int
	checks  map[journal.Status]int
	trouble []string
	undoing bool     // a rollback is past its preview
	kept    []string // in a rollback, what cannot be undone
}

func (t *tally) begin(now time.Time) {
	t.since, t.steps, t.checks, t.trouble = now, map[journal.Status]int{}, map[journal.Status]int{}, nil
}

func (t *tally) step(e journal.Event, end *journal.StepFinished, reason string) {
	if end.Cause == journal.CauseIrreversible {
		t.kept = lists.AppendNew(t.kept, place(e.Key))
		return
	} else if t.steps == nil || t.undoing && e.Attempt == 0 && end.Status != journal.Failed {
		return // a second look is no result
	}
	t.steps[end.Status]++
	// A check that failed a step has spoken for it.
	if (end.Status == journal.Failed || end.Status == journal.Paused) && end.Cause != journal.CauseCheck {
		t.trouble = lists.AppendNew(t.trouble, place(e.Key)+": "+reason)
	}
}

// noted counts the checks that did not hold, and whose severity lets the run succeed.
const noted journal.Status = "noted"

func (t *tally) check(end *journal.CheckFinished, name, reason string) {
	if t.checks == nil {
		return
	}
	if end.Role == journal.RoleCheck && end.Status == journal.Failed && end.Severity != journal.SeverityError {
		t.checks[noted]++
	} else if end.Role == journal.RoleCheck {
		t.checks[end.Status]++
	}
	if end.Status != journal.OK && end.Status != journal.Skipped && end.Severity == journal.SeverityError && !end.Waived {
		t.trouble = lists.AppendNew(t.trouble, name+": "+reason)
	}
}

func count(counts map[journal.Status]int) string {
	var parts []string
	for _, status := range []journal.Status{
		journal.OK, journal.Changed, journal.WouldChange, journal.Skipped, noted,
		journal.Unknown, journal.Paused, journal.Interrupted, journal.Failed,
	} {
		if n := counts[status]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, strings.ReplaceAll(string(status), "_", " ")))
		}
	}
	return strings.Join(parts, ", ")
}
