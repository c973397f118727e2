package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// Tape is one process's record as the [door.Tape] and the [door.Clock] of its replay. It is for
// one goroutine.
type Tape struct {
	process *Process
	verdict *Verdict
	// edited says that the runbook is not the recorded one, and foreign that belay is not.
	edited, foreign bool

	tracks map[journal.Lane]*track
	keys   map[journal.Key]*keyRecord
	now    time.Time
	window
	comparison
	lender

	// The act that is being performed: the calls that it made then, and the first that it lacks now.
	acting  bool
	segment []*entry
	missing error
}

// entry is a recorded event, and whether the replay has come to it.
type entry struct {
	*journal.Event
	call *journal.Call // nil for any other event
	own  int           // the writes that its step had begun on its host
	used bool
	// Of an act: the events of its lane that led to it.
	within []*entry
}

// track is the acts of one lane, and the calls that the engine itself made there.
type track struct {
	entries []*entry
	next    int
	open    []*entry // after the last act
}

// keyRecord is what the record holds of one step on one host.
type keyRecord struct {
	first, turn int // the seq of its first event, and of the one that others waited for
	finished    bool
	secretive   bool
	answers     []*entry
	writes      []*entry
	made        int              // of writes, in the replay
	recalled    bool             // its last finding came from the record, without a plan
	changes     []journal.Change // that it found in the replay
}

// NewTape prepares a process for a replay by the given version of belay. What the replay finds
// goes into verdict. cancel is called when the record has nothing more to say.
func NewTape(p *Process, version string, edited bool, verdict *Verdict, cancel func()) *Tape {
	t := &Tape{
		process: p, verdict: verdict, edited: edited, foreign: version != p.Version, now: p.Events[0].Time,
		tracks: map[journal.Lane]*track{}, keys: map[journal.Key]*keyRecord{},
	}
	t.comparison = comparison{cancel: cancel, stop: make(chan struct{}), ends: map[journal.Lane][]*entry{}}
	entries := make([]entry, len(p.Events))
	for i := range p.Events {
		entries[i].Event = &p.Events[i]
		t.index(&entries[i])
	}
	for _, track := range t.tracks {
		track.entries = append(track.entries, track.open...)
	}
	t.enter(nil)
	t.count(0)
	return t
}

func (t *Tape) index(e *entry) {
	if _, note := e.Body.(*journal.Note); note {
		return
	}
	key := t.key(e.Key)
	key.first, e.own = cmp.Or(key.first, e.Seq), len(key.writes)
	t.expect(e, key)
	switch body := e.Body.(type) {
	case *journal.Intent:
		key.turn = cmp.Or(key.turn, e.Seq)
		return
	case *journal.Answer:
		switch body.How {
		case journal.HowPrompt:
			key.turn, key.answers = cmp.Or(key.turn, e.Seq), append(key.answers, e)
		case journal.HowEarlierPrompt: // it must come after the host that was asked
			key.turn = cmp.Or(key.turn, e.Seq)
		}
		if body.Question != journal.AskManual {
			return
		}
	case *journal.WriteStarted:
		key.writes, t.writes = append(key.writes, e), append(t.writes, e)
	case *journal.Call:
		e.call = body
		t.calls = append(t.calls, e)
	case *journal.Output, *journal.Progress:
	default:
		return
	}
	track := t.track(e.Lane)
	if e.call == nil || !e.call.Op.IsAct() {
		track.open = append(track.open, e)
		return
	}
	// The engine's own calls stand between acts. A kind polls only after it has looked.
	start := 0
	for start < len(track.open) && betweenActs(track.open[start].call) {
		start++
	}
	e.within, key.secretive = track.open[start:], key.secretive || subjectOf(e.call).Sensitive
	track.entries, track.open = append(append(track.entries, track.open[:start]...), e), nil
}

func betweenActs(call *journal.Call) bool {
	return call != nil && (call.Op == journal.OpPoll || call.Op == journal.OpPing || call.Op == journal.OpCondition)
}

func subjectOf(act *journal.Call) (subject door.Subject) {
	_ = json.Unmarshal(act.Request, &subject) // one that cannot be read matches nothing
	return subject
}

func (t *Tape) key(key journal.Key) *keyRecord {
	if t.keys[key] == nil {
		t.keys[key] = new(keyRecord)
	}
	return t.keys[key]
}

func (t *Tape) track(lane journal.Lane) *track {
	if t.tracks[lane] == nil {
		t.tracks[lane] = new(track)
	}
	return t.tracks[lane]
}

// Now implements [door.Clock]: it is the time of the last event that the replay has come to.
func (t *Tape) Now() time.Time { return t.now }

// Sleep implements [door.Clock], and takes no time.
func (*Tape) Sleep(context.Context, time.Duration) error { return nil }

// Secretive implements [door.Tape].
func (t *Tape) Secretive(lane journal.Lane) bool { return t.key(lane.Key).secretive }

// Turns implements [door.Tape]. Whoever was asked first, or began to change first, goes first.
func (t *Tape) Turns(batch []journal.Key) []int {
	t.arrive(journal.Key{})
	t.enter(batch)
	t.noteSkippedChange(batch)
	order := make([]int, len(batch))
	for i := range order {
		order[i] = i
	}
	turn := func(i int) int { return cmp.Or(t.key(batch[i]).turn, t.key(batch[i]).first, math.MaxInt) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turn(a), turn(b)) })
	return order
}

// Answer implements [door.Tape].
func (t *Tape) Answer(key journal.Key, q prompt.Question) (string, error) {
	for _, e := range t.key(key).answers {
		if answer := e.Body.(*journal.Answer).Answer; !e.used && slices.Contains(q.Choices, answer) {
			t.use(e)
			return answer, nil
		}
	}
	if t.beyond(key) {
		return "", context.Canceled
	}
	return "", prompt.ErrNobody
}

func (t *Tape) use(e *entry) {
	if _, write := e.Body.(*journal.WriteStarted); write && !e.used {
		t.key(e.Key).made++
	}
	if e.used = true; e.Time.After(t.now) {
		t.now = e.Time
	}
}

// Act implements [door.Tape].
func (t *Tape) Act(lane journal.Lane, asked journal.Call, perform func()) (*door.Recalled, error) {
	act, segment := t.nextAct(lane, asked)
	same := act != nil && (!t.edited || sameCall(*act.call, asked))
	if !same && t.edited && asked.Op != journal.OpApply {
		if lent := t.borrow(lane, asked); lent != nil {
			return t.recall(lane, lent, t.whyRecalled(lent, asked), nil), nil
		}
	} else if act == nil && len(segment) == 0 && isGuardBefore(lane) && !t.beyond(lane.Key) {
		// How often a guard is looked at again depends on which host got on first.
		if track := t.track(lane); track.next > 0 && track.entries[track.next-1].within != nil {
			return t.recall(lane, track.entries[track.next-1], "", nil), nil
		}
	}
	if same {
		if why := t.whyRecalled(act, asked); why != "" {
			return t.recall(lane, act, why, segment), nil
		}
	}
	if act == nil && t.beyond(lane.Key) { // it was under way at the end, so there is nothing to compare
		t.useAll(segment)
		return nil, context.Canceled
	} else if subjectOf(&asked).Sensitive || asked.Op == journal.OpApply && t.key(lane.Key).recalled {
		return nil, t.miss(lane, "what it would do with data that was withheld")
	}

	t.acting, t.segment, t.missing = true, segment, nil
	perform()
	if rest := slices.IndexFunc(t.segment, unmade); t.missing == nil && rest >= 0 && !t.edited {
		t.missing = t.miss(lane, "an end before "+Describe(*t.segment[rest].call))
	}
	if t.acting = false; t.missing == nil && act != nil {
		t.use(act)
	}
	if lane.Phase == journal.PhaseInspect {
		t.key(lane.Key).recalled = false
	}
	return nil, t.missing
}

// unmade reports whether a recorded call is one that the kind has yet to make.
func unmade(e *entry) bool { return !e.used && e.call != nil && e.call.Op != journal.OpAsk }

// nextAct returns a lane's next act with its events. If the record ends within one, it returns
// only those.
func (t *Tape) nextAct(lane journal.Lane, asked journal.Call) (*entry, []*entry) {
	track := t.track(lane)
	for ; track.next < len(track.entries); track.next++ {
		e := track.entries[track.next]
		if e.call == nil || !e.call.Op.IsAct() {
			continue
		}
		if t.edited && (asked.Op != journal.OpApply && !t.lends(e, lane) || e.call.On != asked.On) {
			return nil, nil
		}
		track.next++
		t.noteLook(lane, e)
		return e, e.within
	}
	return nil, track.open
}

// whyRecalled returns why the kind cannot be given what it had in an act, or "".
func (t *Tape) whyRecalled(act *entry, asked journal.Call) Reason {
	var result door.Result
	_ = json.Unmarshal(act.call.Response, &result) // the door reports one that cannot be read
	withheld := func(e *entry) bool { return e.Masked || e.call != nil && e.call.Withheld }
	switch {
	case t.foreign:
		return OtherVersion
	case subjectOf(act.call).Sensitive || subjectOf(&asked).Sensitive || withheld(act) || slices.ContainsFunc(act.within, withheld):
		return Withheld
	case asked.Op == journal.OpApply && (t.key(act.Key).recalled || t.resumesSecret(act)):
		return Withheld
	case result.Cut:
		return Cut
	}
	return ""
}

// resumesSecret reports whether an Apply was entered again, after writes whose results were masked.
func (t *Tape) resumesSecret(act *entry) bool {
	return slices.ContainsFunc(t.process.Earlier, func(e journal.Event) bool {
		call, isCall := e.Body.(*journal.Call)
		return e.Lane == act.Lane && isCall && (e.Masked || call.Withheld)
	})
}

func (t *Tape) recall(lane journal.Lane, act *entry, why Reason, events []*entry) *door.Recalled {
	t.verdict.recall(why, lane)
	t.useAll(append(slices.Clip(events), act))
	if lane.Phase == journal.PhaseInspect {
		t.key(lane.Key).recalled = true
	}
	recalled := &door.Recalled{Call: *act.call}
	for _, e := range events {
		recalled.Events = append(recalled.Events, e.Body)
	}
	return recalled
}

func (t *Tape) useAll(entries []*entry) {
	for _, e := range entries {
		t.use(e)
	}
}

// Call implements [door.Tape].
func (t *Tape) Call(lane journal.Lane, asked journal.Call) (journal.Call, error) {
	if t.acting && t.missing != nil {
		return journal.Call{}, t.missing
	}
	e := t.own(lane, asked)
	switch {
	case e != nil:
		t.use(e)
		t.noteLook(lane, e)
		t.verdict.Calls++
		return *e.call, nil
	case asked.Op == journal.OpClaim && t.acting: // only one that failed is recorded
		return journal.Call{}, nil
	case t.edited && asked.Name == "":
		if lent, ok := t.standIn(lane, asked); ok {
			return lent, nil
		}
	}
	err := t.miss(lane, Describe(asked))
	if t.acting {
		t.missing = err
	}
	return journal.Call{}, err
}

// own finds a call in its own lane: the very next one, or for an edited runbook any that is left
// of the act.
func (t *Tape) own(lane journal.Lane, asked journal.Call) *entry {
	if track := t.track(lane); !t.acting {
		if track.next == len(track.entries) {
			return nil
		}
		e := track.entries[track.next]
		if e.call == nil || !sameCall(*e.call, asked) && (t.edited || e.call.Op != journal.OpCondition || asked.Op != e.call.Op) {
			return nil
		}
		track.next++
		return e
	}
	for i, e := range t.segment {
		switch {
		case !unmade(e):
		case sameCall(*e.call, asked) && !e.Masked && !e.call.Withheld:
			// The start of a write stands before it, and so does the output of any command.
			t.useAll(slices.DeleteFunc(slices.Clone(t.segment[:i]), unmade))
			if !t.edited || asked.Name != "" {
				t.segment = t.segment[i+1:]
			}
			return e
		case !t.edited || e.call.Name != "":
			return nil
		}
	}
	return nil
}

func sameCall(a, b journal.Call) bool {
	return a.Op == b.Op && a.On == b.On && a.Sudo == b.Sudo && a.Name == b.Name && bytes.Equal(a.Request, b.Request)
}

// miss returns the error for something that the replay needs and the record lacks.
func (t *Tape) miss(lane journal.Lane, what string) error {
	if t.beyond(lane.Key) {
		return context.Canceled
	}
	if lane.Phase == journal.PhaseApply {
		t.diverged = true
	}
	return fmt.Errorf("%w: %s", door.ErrUnrecorded, what)
}

// beyond reports whether the run was cut short before a step had ended.
func (t *Tape) beyond(key journal.Key) bool {
	record := t.key(key)
	return t.process.cutShort() && (t.left == 0 || record.first > 0 && !record.finished)
}

func isGuardBefore(lane journal.Lane) bool { return strings.HasPrefix(lane.Phase, "before ") }
