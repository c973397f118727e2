// Package door is how a kind reaches the world. It implements step.Reader and step.Writer,
// records every call, and makes each named write once.
package door

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/secret"
)

// Clock is a run's time.
type Clock interface {
	Now() time.Time
	// Sleep returns ctx's error if ctx ends first.
	Sleep(ctx context.Context, d time.Duration) error
}

// World is what lies behind all the doors of a run.
type World struct {
	Inventory *inventory.Inventory
	Machine   func(host string) remote.Machine
	Clock     Clock
	Secrets   *secret.Set
	Journal   *journal.Writer
	History   *journal.History

	RunID string
	// Home is belay's folder on the operator's machine, or empty for the user's default.
	Home string

	Person   prompt.Person
	Operator string // who that is, for the record
}

// Record adds an event to the run's history and its journal.
func (w *World) Record(lane journal.Lane, body journal.Body) {
	w.History.Add(journal.Event{Lane: lane, Body: body})
	w.Journal.Append(lane, body)
}

// Ask puts a question to the operator, without the secrets in it.
func (w *World) Ask(ctx context.Context, q prompt.Question) (string, error) {
	q.Context, q.Text = w.Secrets.Mask(q.Context), w.Secrets.Mask(q.Text)
	return w.Person.Ask(ctx, q)
}

// Options say how a door is opened.
type Options struct {
	Host      string
	Sudo      *bool // overrides the inventory, for Host alone
	Sensitive bool
	// Hasty makes a poll look only once, for a plan: what it would wait for is not on its way.
	Hasty bool
	// Quiet keeps output from being shown as it comes. It is still recorded with its call.
	Quiet bool
	// Asking bounds a wait for the operator, in place of the call's own deadline. It must be
	// set if the door is used to write.
	Asking context.Context
}

// Door is a kind's handle for one phase of one step.
type Door struct {
	step.Sealed
	*visit
	host string
}

// visit is what the doors to several hosts have in common within one phase.
type visit struct {
	world *World
	lane  journal.Lane
	opts  Options

	named map[string]bool // the writes so far
	lost  bool
	halt  error

	progress journal.Progress // the last
}

// Open returns a door whose calls are recorded in lane.
func (w *World) Open(lane journal.Lane, opts Options) *Door {
	return &Door{visit: &visit{world: w, lane: lane, opts: opts}, host: opts.Host}
}

// Host implements [step.Reader].
func (d *Door) Host() step.Host {
	host, _ := d.world.Inventory.Host(d.host)
	return host.ForKinds()
}

// Site implements [step.Reader].
func (d *Door) Site() step.Site {
	site := step.Site{Terraform: d.world.Inventory.Terraform}
	for _, host := range d.world.Inventory.Hosts {
		site.Hosts = append(site.Hosts, host.ForKinds())
	}
	return site
}

// On implements [step.Reader].
func (d *Door) On(host string) step.Reader { return d.at(host) }

// To implements [step.Writer].
func (d *Door) To(host string) step.Writer { return d.at(host) }

func (d *Door) at(host string) *Door { return &Door{visit: d.visit, host: host} }

// Sensitive implements [step.Reader].
func (d *Door) Sensitive() bool { return d.opts.Sensitive }

// Conceal implements [step.Reader].
func (d *Door) Conceal(text string) { d.world.Secrets.Add(text) }

// machine returns the door's host, and whether to use sudo there.
func (d *Door) machine() (remote.Machine, bool, error) {
	host, known := d.world.Inventory.Host(d.host)
	if !known {
		return nil, false, fmt.Errorf("the inventory has no host %q", d.host)
	}
	if d.opts.Sudo != nil && d.host == d.opts.Host {
		host.Sudo = *d.opts.Sudo
	}
	return d.world.Machine(d.host), host.Sudo, nil
}

// record completes call with what was asked and answered, and records it.
func record[Request, Response any](d *Door, call journal.Call, request Request, response Response, err error) {
	call.On = d.host
	call.Request, _ = json.Marshal(request) // both are plain structs
	if err == nil {
		call.Response, _ = json.Marshal(response)
	} else {
		call.Error, call.Cause = journal.Text(err.Error()), Cause(err)
	}
	d.world.Record(d.lane, &call)
}

// Cause sorts an error of a door, or of a kind.
func Cause(err error) journal.Cause {
	_, busy := errors.AsType[*remote.BusyError](err)
	switch {
	case errors.Is(err, step.ErrOutcomeUnknown):
		return journal.CauseOutcomeUnknown
	case busy:
		return journal.CauseLocked
	case errors.Is(err, step.ErrUnreachable):
		return journal.CauseUnreachable
	case errors.Is(err, step.ErrTimeout), errors.Is(err, context.DeadlineExceeded):
		return journal.CauseTimeout
	}
	return journal.CauseFailed
}

// withhold returns what stands in the record for secret data.
func withhold(data step.Bytes) step.Bytes {
	if len(data) == 0 {
		return nil
	}
	return step.Bytes(secret.Mask)
}
