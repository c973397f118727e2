package journal

import (
	"maps"
	"slices"
	"sync"
)

// History is how far a run has come. It is folded from the events of earlier processes and then
// from those of the present one, so that a retry and a resume are the same thing.
// The zero value is an empty history, and it is safe for concurrent use.
type History struct {
	mu       sync.Mutex
	attempts map[Key]*Attempt // the latest of each
	changes  []*Attempt       // those that began a write, in order
	checks   map[Key]CheckRecord
	choices  map[choiceKey][]Choice
	answered map[answerKey]bool
	begun    map[string]bool   // by Key.Step
	tickets  map[string]Ticket // one for each host that was written to
	dangers  map[Key]Text
	shown    map[Key][]Change // at the last pause
}

type choiceKey struct {
	Key
	of Decision
}

type answerKey struct {
	question Question
	about    string
}

// Attempt is one try of a step on one host. Its Masked fields say that a secret is missing.
type Attempt struct {
	Key
	Number int
	Kind   string

	Intent     *Intent
	PlanMasked bool
	Writes     map[Text]Write // by name

	Applied       *Applied
	Finished      *StepFinished // nil while it is under way, or if belay was killed
	OutputsMasked bool

	found []Change // by its latest inspection
	began bool     // a write may have changed something
}

// Write is a named write of an [Attempt].
type Write struct {
	On     string
	Ticket Ticket
	// Call is nil until the write's end has been seen.
	Call   *Call
	Masked bool
	// Assumed says that its end was never seen, and that it was found or said to have happened.
	Assumed bool
}

// Pending reports whether the write may be running, or may have run unseen.
func (w Write) Pending() bool { return w.Call == nil && !w.Assumed }

// CheckRecord is how a check block last ended on one host.
type CheckRecord struct {
	CheckFinished
	Masked bool
}

// Done reports whether the step is finished for good on this host.
func (a Attempt) Done() bool {
	if a.Finished == nil || a.Finished.Again {
		return false
	}
	return a.Finished.Status == OK || a.Finished.Status == Changed || a.Finished.Cause == CauseDeclined && a.Finished.Status == Skipped
}

// Open reports whether the attempt must be entered again and not begun afresh.
func (a Attempt) Open() bool {
	return (len(a.Writes) > 0 || a.Applied != nil) && (a.Finished == nil || a.Finished.Open)
}

// Add folds an event in.
func (h *History) Add(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.attempts == nil {
		h.attempts, h.checks, h.tickets = map[Key]*Attempt{}, map[Key]CheckRecord{}, map[string]Ticket{}
		h.choices, h.answered, h.begun = map[choiceKey][]Choice{}, map[answerKey]bool{}, map[string]bool{}
		h.dangers, h.shown = map[Key]Text{}, map[Key][]Change{}
	}
	switch body := e.Body.(type) {
	case *Choice:
		key := choiceKey{e.Key, body.Of}
		h.choices[key] = append(h.choices[key], *body)
		h.begun[e.Step] = h.begun[e.Step] || body.Of == ChoseBatch || body.Of == ChoseEntered
	case *CheckFinished:
		if body.Role == RoleCheck {
			h.checks[e.Key] = CheckRecord{*body, e.Masked}
		}
	case *Answer:
		h.answered[answerKey{body.Question, body.About}] = true
	case *Danger:
		if h.dangers[e.Key] = body.Text; body.Over {
			delete(h.dangers, e.Key)
		}
	case *WriteStarted:
		if body.Ticket.Job != "" {
			h.tickets[body.On] = body.Ticket
		}
	}
	if e.Attempt == 0 {
		return
	}
	a := h.attempts[e.Key]
	if a == nil || a.Number != e.Attempt {
		a = &Attempt{Key: e.Key, Number: e.Attempt}
		h.attempts[e.Key] = a
	}
	if end, ok := e.Body.(*StepFinished); ok && end.Status == Paused && len(a.found) > 0 {
		h.shown[e.Key] = a.found
	}
	began := a.began
	defer func() { h.begun[e.Step] = h.begun[e.Step] || a.began || a.Done() }()
	if a.add(e); a.began && !began {
		h.changes = append(h.changes, a)
	} else if began && !a.began {
		h.changes = slices.DeleteFunc(h.changes, func(other *Attempt) bool { return other == a })
	}
}

func (a *Attempt) add(e Event) {
	switch body := e.Body.(type) {
	case *StepStarted:
		a.Kind, a.Finished = body.Kind, nil
	case *Found:
		a.found = body.Changes
	case *Intent:
		a.Intent, a.PlanMasked, a.Writes = body, e.Masked, map[Text]Write{}
	case *WriteStarted:
		if a.Writes != nil {
			a.Writes[body.Name], a.began = Write{On: body.On, Ticket: body.Ticket}, true
		}
	case *Call:
		a.call(body, e.Masked)
	case *Answer:
		if write, ok := a.Writes[Text(body.About)]; ok && body.Question == AskOutcome {
			write.Assumed = true
			if a.Writes[Text(body.About)] = write; body.Answer == OutcomeRedo {
				delete(a.Writes, Text(body.About))
			}
		}
	case *Applied:
		a.Applied, a.OutputsMasked = body, e.Masked
	case *StepFinished:
		a.Kind, a.Finished = body.Kind, body
		if !body.Open {
			a.Writes, a.OutputsMasked = nil, e.Masked
		}
	}
}

func (a *Attempt) call(call *Call, masked bool) {
	switch write := a.Writes[call.Name]; {
	case call.Name == "" || a.Writes == nil: // a read
	case call.NotStarted:
		delete(a.Writes, call.Name)
		a.began = len(a.Writes) > 0
	case call.Cause != CauseOutcomeUnknown && call.Cause != CauseUnreachable && call.Cause != CauseLocked:
		write.Call, write.Masked = call, masked || call.Withheld
		a.Writes[call.Name] = write
	}
}

// Attempt returns the latest attempt of a step on a host. Its Number is 0 if there was none.
func (h *History) Attempt(key Key) Attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a := h.attempts[key]; a != nil {
		return a.snapshot()
	}
	return Attempt{Key: key}
}

func (a *Attempt) snapshot() Attempt {
	duplicate := *a
	duplicate.Writes = maps.Clone(a.Writes)
	return duplicate
}

// DiffersFromPause reports whether a step now has other changes to make than it showed when it last paused.
func (h *History) DiffersFromPause(key Key) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	shown, paused := h.shown[key]
	return paused && !slices.Equal(shown, h.attempts[key].found)
}

// Attempts returns the latest attempt of every step on every host, in no order.
func (h *History) Attempts() []Attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	return snapshots(slices.Collect(maps.Values(h.attempts)))
}

// Changes returns the attempts that may have changed something, the earliest first.
func (h *History) Changes() []Attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	return snapshots(h.changes)
}

// Wrote reports whether any attempt of a step on a host may have changed something.
func (h *History) Wrote(key Key) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.changes, func(a *Attempt) bool { return a.Key == key })
}

func snapshots(attempts []*Attempt) []Attempt {
	copies := make([]Attempt, len(attempts))
	for i, a := range attempts {
		copies[i] = a.snapshot()
	}
	return copies
}

// Begun reports whether a group or an included runbook has been entered, or a step has written
// or finished on some host.
func (h *History) Begun(step string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.begun[step]
}

// Check returns how a check block last ended on a host.
func (h *History) Check(key Key) (CheckRecord, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	record, ok := h.checks[key]
	return record, ok
}

// Choices returns the choices of one sort that were made under key, the earliest first.
func (h *History) Choices(key Key, of Decision) []Choice {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.choices[choiceKey{key, of}])
}

// Answered reports whether a check was waived or a step skipped. Either holds for the rest of the run.
func (h *History) Answered(question Question, about string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answered[answerKey{question, about}]
}

// Tickets returns, for each host on which the run has had a job, the last ticket used there.
func (h *History) Tickets() map[string]Ticket {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.tickets)
}

// InDanger reports whether the danger of a group has begun and not ended.
func (h *History) InDanger(key Key) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, open := h.dangers[key]
	return open
}

// Dangers returns those that have begun and not ended.
func (h *History) Dangers() []Text {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Values(h.dangers))
}

// Pending reports whether a write of the run may be running, or may have run unseen.
func (h *History) Pending() bool {
	for _, attempt := range h.Attempts() {
		for _, write := range attempt.Writes {
			if write.Pending() {
				return true
			}
		}
	}
	return false
}
