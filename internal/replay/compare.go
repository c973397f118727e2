package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// comparison holds the ends of steps and checks that the replay has yet to reach.
type comparison struct {
	ends map[journal.Lane][]*entry
	all  []*entry
	// left counts them, less the guards', and toStop those before the Ctrl-C was noticed.
	left, toStop int
	stopAt       int
	stop         chan struct{}

	// diverged says that the hosts would no longer be as they were, and over that the replay has
	// therefore been ended.
	diverged, over bool
	cancel         func()
	waiting        map[journal.Lane]journal.Text // why a check did not hold when it was last seen
	added          []journal.Event
}

// Stop is closed where the operator's Ctrl-C took effect.
func (t *Tape) Stop() <-chan struct{} { return t.stop }

// Added returns the ends of steps and checks that only the edited runbook has, for the history of
// the next process.
func (t *Tape) Added() []journal.Event { return t.added }

func (t *Tape) expect(e *entry, key *keyRecord) {
	switch body := e.Body.(type) {
	case *journal.Stopping:
		t.stopAt, t.toStop = e.Seq, t.left
		return
	case *journal.StepStarted, *journal.CheckStarted:
		key.finished = key.finished && e.Attempt == 0 && e.Phase != "" // a guard borrows its key
		return
	case *journal.StepFinished:
		key.finished = body.Status != journal.Interrupted && !body.Retry
	case *journal.CheckFinished:
		key.finished = key.finished || body.Role == journal.RoleCheck
	case *journal.Choice, *journal.Found:
	default:
		return
	}
	t.ends[e.Lane], t.all = append(t.ends[e.Lane], e), append(t.all, e)
	if !ofGuard(e.Body) {
		t.left++
	}
}

func ofGuard(body journal.Body) bool {
	switch body := body.(type) {
	case *journal.CheckFinished:
		return body.Role == journal.RoleGuard
	case *journal.Choice:
		return body.Of == journal.ChoseGuarded
	}
	return false
}

// count notes that n more ends have been reached.
func (t *Tape) count(n int) {
	t.left, t.toStop = t.left-n, t.toStop-n
	if t.stopAt > 0 && t.toStop <= 0 {
		t.stopAt = 0
		close(t.stop)
	}
}

// counterpart takes the recorded event that a replayed one should equal.
func (t *Tape) counterpart(e journal.Event) *entry {
	ends := t.ends[e.Lane]
	i := slices.IndexFunc(ends, func(was *entry) bool { return !was.used && sameSort(was.Body, e.Body) })
	if i < 0 {
		return nil
	}
	was := ends[i]
	if t.use(was); !ofGuard(was.Body) {
		t.count(1)
	}
	if i == 0 {
		t.ends[e.Lane] = ends[1:]
	}
	return was
}

func sameSort(a, b journal.Body) bool {
	choice, isChoice := a.(*journal.Choice)
	other, _ := b.(*journal.Choice)
	return fmt.Sprintf("%T", a) == fmt.Sprintf("%T", b) && (!isChoice || choice.Of == other.Of)
}

// arrive ends a replay that has left the recorded course, once the rest of the batch is judged.
func (t *Tape) arrive(key journal.Key) {
	if t.diverged && !t.over && !slices.Contains(t.batch, key) {
		t.over, t.verdict.Ended = true, true
		t.cancel()
	}
}

// Observe compares an event of the replay with the record. It reports whether the event is worth
// showing: what comes after the record's end or the replay's is not.
func (t *Tape) Observe(e journal.Event) bool {
	if e.Step != "" {
		t.arrive(e.Key)
	}
	if t.over {
		return false
	}
	beyond := t.beyond(e.Key)
	switch body := e.Body.(type) {
	case *journal.Waiting:
		if t.waiting == nil {
			t.waiting = map[journal.Lane]journal.Text{}
		}
		t.waiting[e.Lane] = body.Reason
		return true
	case *journal.StepFinished, *journal.CheckFinished, *journal.Choice, *journal.Found:
	case *journal.Stopping:
		return false
	default:
		return !t.process.cutShort() || t.left > 0
	}
	was := t.counterpart(e)
	switch {
	case was == nil && beyond:
		return false
	case was != nil && interrupted(was.Body):
		t.verdict.Results++
	case t.edited:
		t.judge(was, e)
	default:
		t.match(was, e)
	}
	return true
}

func interrupted(body journal.Body) bool {
	end, ok := body.(*journal.StepFinished)
	return ok && end.Status == journal.Interrupted
}

func (t *Tape) differ(d Difference) { t.verdict.Differences = append(t.verdict.Differences, d) }

// match requires an event of the recorded runbook to be as it was.
func (t *Tape) match(was *entry, e journal.Event) {
	if was == nil && isGuardBefore(e.Lane) && holds(e.Body) {
		return // see Act
	}
	d := Difference{Effect: Differs, Key: e.Key}
	if end, ok := e.Body.(*journal.CheckFinished); ok {
		d.Check = end.Name
	}
	switch now := gist(e.Body, was == nil || was.Masked); {
	case unrecorded(e.Body) != "":
		d.Text = "the replay asked for what is " + unrecorded(e.Body)
	case was == nil:
		d.Text = "the record has nothing where the replay has " + now
	case gist(was.Body, was.Masked) != now:
		d.Text = fmt.Sprintf("the record has %s\nthe replay has %s", gist(was.Body, was.Masked), now)
	default:
		t.agree(e.Body)
		return
	}
	t.differ(d)
	t.diverged = true
}

func (t *Tape) agree(body journal.Body) {
	switch body.(type) {
	case *journal.StepFinished, *journal.CheckFinished:
		t.verdict.Results++
	}
}

// gist returns what must be the same in a replay. Where a secret was taken out, that is the status.
func gist(body journal.Body, masked bool) string {
	var status string
	var data journal.Data
	switch body := body.(type) {
	case *journal.StepFinished:
		status, data = string(body.Status), body.Outputs
		if body.Cause != "" && body.Cause != journal.CauseFailed {
			status += " (" + string(body.Cause) + ")"
		}
	case *journal.CheckFinished:
		status, data = string(body.Status), body.Outputs
	case *journal.RunFinished:
		status, data = string(body.Status), body.Outputs
	case *journal.Choice:
		status, data = fmt.Sprint("the choice ", body.Of, " ", body.Hosts), body.Items
	case *journal.Found:
		status = "the finding"
		data, _ = json.Marshal(body) // a plain struct
	}
	if values, _, flawed := bytes.Cut(data, []byte(`,"`+step.FlawsKey+`":`)); flawed { // not every record names them
		data = append(bytes.Clone(values), '}')
	}
	var compact bytes.Buffer
	if masked || json.Compact(&compact, data) != nil || compact.String() == "{}" {
		return status
	}
	return status + " " + compact.String()
}

func holds(body journal.Body) bool {
	end, ok := body.(*journal.CheckFinished)
	return ok && (end.Status == journal.OK || end.Status == journal.Skipped || end.Waived)
}

// unrecorded returns what a step or a check lacked, or "".
func unrecorded(body journal.Body) string {
	switch end := body.(type) {
	case *journal.StepFinished:
		if end.Cause == journal.CauseUnrecorded {
			return string(end.Summary)
		}
	case *journal.CheckFinished:
		if end.Cause == journal.CauseUnrecorded {
			return string(end.Summary)
		}
	}
	return ""
}

// Finish compares how the process ended, and reports whether the replay can go on to the next.
func (t *Tape) Finish(end *journal.RunFinished) bool {
	t.arrive(journal.Key{})
	if t.over {
		return false
	} else if t.edited {
		return t.judgeEnd(end)
	}
	for _, was := range t.all {
		if !was.used && (!isGuardBefore(was.Lane) || !holds(was.Body)) && !interrupted(was.Body) {
			t.differ(Difference{Effect: Differs, Key: was.Key, Text: "the replay did not come to " + gist(was.Body, was.Masked)})
			return false
		}
	}
	if was := t.process.end; !t.process.cutShort() && gist(was.Body, was.Masked) != gist(end, was.Masked) {
		t.differ(Difference{Effect: Differs, Text: fmt.Sprintf("the run ended %s\nthe replay ended %s", gist(was.Body, was.Masked), gist(end, was.Masked))})
		return false
	}
	return true
}

// noteSkippedChange ends a replay that has come to a batch without a change that went before it.
func (t *Tape) noteSkippedChange(batch []journal.Key) {
	if t.over || t.next == nil || !t.edited {
		return
	}
	for _, key := range batch {
		if cmp.Or(t.key(key).first, t.before) > t.before {
			t.skippedChange(t.next)
			t.arrive(journal.Key{})
			return
		}
	}
}
