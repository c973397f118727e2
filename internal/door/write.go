package door

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/secret"
)

// write is one named write, whatever it writes.
type write struct {
	name   string
	text   string // what it sends, to be searched for a lost secret
	send   func(remote.Ticket) error
	record func(journal.Call, error)
	result *step.Result // where send leaves its result, if it has one
	// atHome says that it is no job on a host, and that send may be called again at will.
	atHome bool

	// If the outcome is lost, a repeatable write is sent again unless happened says it need not be.
	repeatable bool
	happened   func() bool
}

// LockedError reports that another run holds the host of a write.
type LockedError struct {
	*remote.BusyError
	Host string

	claim func(context.Context) error
}

func (e *LockedError) Error() string { return e.Host + " is " + e.BusyError.Error() }
func (e *LockedError) Unwrap() error { return e.BusyError }

// Free tries for the lease again, and reports whether this run now holds it.
func (e *LockedError) Free(ctx context.Context) (bool, error) {
	err := e.claim(ctx)
	if _, busy := errors.AsType[*remote.BusyError](err); busy {
		return false, nil
	}
	return err == nil, err
}

// Halted returns the error after which the door makes no more writes: a locked host, a journal
// that cannot be written, or a question that nobody answered. The engine acts on it even if the
// kind did not pass it on.
func (d *Door) Halted() error { return d.halt }

// Lost reports whether a write's output was not to be had, so that a kind's outputs are not real.
func (d *Door) Lost() bool { return d.lost }

// past returns what the history knows of a named write.
func (d *Door) past(name string) (journal.Write, bool, error) {
	switch {
	case d.halt != nil:
		return journal.Write{}, false, d.halt
	case d.named[name] || name == "":
		return journal.Write{}, false, fmt.Errorf("the kind has a fault: it gives two writes the name %q", name)
	case d.named == nil:
		d.named = map[string]bool{}
	}
	d.named[name] = true
	writes := d.world.History.Attempt(d.lane.Key).Writes
	past, known := writes[journal.Text(name)]
	if !known {
		past, known = writes[journal.Text(d.world.Secrets.Mask(name))]
	}
	return past, known, nil
}

// write makes w once: it returns the recorded result of a write that finished, picks up one
// that is under way, and otherwise puts the ticket on disk and sends it.
func (d *Door) write(ctx context.Context, w write) error {
	past, known, err := d.past(w.name)
	switch {
	case err != nil:
		return err
	case past.Assumed:
		d.lost = true
		return nil
	case past.Call != nil:
		return d.recall(w, past)
	case d.lost && strings.Contains(w.text, secret.Mask):
		return errors.New("this write needs secret output of an earlier one, which was not recorded and is gone from the host")
	case known:
		err = d.send(ctx, w, remote.Ticket{Job: past.Ticket.Job, Token: past.Ticket.Token, Resumed: true})
	default:
		err = d.start(ctx, w)
	}
	if !w.repeatable || !errors.Is(err, step.ErrOutcomeUnknown) || ctx.Err() != nil {
		return err
	} else if w.happened != nil && w.happened() {
		w.record(journal.Call{Name: journal.Text(w.name)}, nil)
		return nil
	}
	return d.start(ctx, w)
}

func (d *Door) start(ctx context.Context, w write) error {
	machine, sudo, err := d.machine()
	if err != nil {
		return err
	}
	var ticket remote.Ticket
	if !w.atHome {
		if ticket, err = machine.Claim(ctx, sudo); err != nil {
			return d.noteLock(err)
		}
	}
	d.world.Record(d.lane, &journal.WriteStarted{
		Name: journal.Text(w.name), On: d.host, Ticket: journal.Ticket{Job: ticket.Job, Token: ticket.Token},
	})
	if d.halt = d.world.Journal.Sync(); d.halt != nil {
		w.record(journal.Call{Name: journal.Text(w.name), NotStarted: true}, d.halt)
		return d.halt
	}
	return d.send(ctx, w, ticket)
}

func (d *Door) send(ctx context.Context, w write, ticket remote.Ticket) error {
	err := w.send(ticket)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		d.halt = ctx.Err()
		return d.halt // the job goes on, and the record says only that it started
	}
	cause := Cause(err)
	unsent := cause == journal.CauseUnreachable || cause == journal.CauseLocked
	w.record(journal.Call{Name: journal.Text(w.name), NotStarted: unsent && !ticket.Resumed}, err)
	return d.noteLock(err)
}

func (d *Door) noteLock(err error) error {
	busy, ok := errors.AsType[*remote.BusyError](err)
	if !ok {
		return err
	}
	machine, sudo, _ := d.machine() // it has just answered
	d.halt = &LockedError{BusyError: busy, Host: d.host, claim: func(ctx context.Context) error {
		ticket, err := machine.Claim(ctx, sudo)
		if err == nil {
			machine.Forget(ticket)
		}
		return err
	}}
	return d.halt
}

// recall returns the result of a write that has finished.
func (d *Door) recall(w write, past journal.Write) error {
	call := past.Call
	switch {
	case call.Cause == journal.CauseTimeout:
		return &timeoutError{step.Problem{Reason: string(call.Error)}}
	case call.Error != "":
		return errors.New(string(call.Error))
	case w.result == nil:
		return nil
	}
	if past.Masked && bytes.Contains(call.Response, []byte(secret.MaskStart)) {
		// The host keeps a job's output until the step ends.
		if w.send(remote.Ticket{Job: past.Ticket.Job, Token: past.Ticket.Token, Resumed: true}) == nil {
			return nil
		}
		d.lost = true
	}
	if err := json.Unmarshal(call.Response, w.result); err != nil && !d.lost {
		return fmt.Errorf("read the recorded result of %q: %w", w.name, err)
	}
	return nil
}

// Release lets the hosts drop the jobs of an attempt, once what is known of them is on disk.
func (w *World) Release(attempt journal.Attempt) {
	for _, write := range attempt.Writes {
		if write.Ticket.Job != "" {
			machine := w.Machine(write.On)
			w.Journal.AfterSync(func() { machine.Forget(remote.Ticket{Job: write.Ticket.Job, Token: write.Ticket.Token}) })
		}
	}
}

// Ask implements [step.Writer].
func (d *Door) Ask(_ context.Context, name, text string) (bool, error) {
	past, known, err := d.past(name)
	if err != nil || known {
		return known && string(past.Call.Response) == "true", err
	}
	q := prompt.Question{Context: fmt.Sprintf("%s:\n%s", d.lane.Key, text), Text: "Is it done?", Choices: []string{prompt.Yes, prompt.No}}
	if last := strings.LastIndexByte(q.Context, '\n'); strings.HasSuffix(text, "?") {
		q.Context, q.Text = q.Context[:last], q.Context[last+1:]
	}
	answer, err := d.world.Ask(d.opts.Asking, q)
	if err != nil {
		d.halt = &UnansweredError{Text: text, err: err}
		return false, d.halt
	}
	d.world.Record(d.lane, &journal.Answer{Question: journal.AskManual, About: name, Answer: answer, By: d.world.Operator, How: journal.HowPrompt})
	record(d, journal.Call{Op: "ask", Name: journal.Text(name)}, text, answer == prompt.Yes, nil)
	return answer == prompt.Yes, nil
}

// UnansweredError reports that a kind's question got no answer.
type UnansweredError struct {
	Text string
	err  error
}

func (e *UnansweredError) Error() string { return e.err.Error() }
func (e *UnansweredError) Unwrap() error { return e.err }
