// Package door is how a kind reaches the world. It implements step.Reader and step.Writer,
// records every call, and makes each named write once.
package door

import (
	"context"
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
	// Version tells this build of belay from any other.
	Version string
	// Home is belay's folder on the operator's machine, or empty for the user's default.
	Home string

	Person   prompt.Person
	Operator string // who that is, for the record

	// Shared is nil in a replay.
	Shared *SharedAnswers

	// Tape is set in a replay, and then answers every call and question.
	Tape Tape
}

// Record adds an event to the run's history and its journal.
func (w *World) Record(lane journal.Lane, body journal.Body) {
	w.History.Add(journal.Event{Lane: lane, Body: body})
	w.Journal.Append(lane, body)
}

// Notice tells the operator something about a host, or with none about the run.
func (w *World) Notice(host, text string) {
	w.Record(journal.Lane{Key: journal.Key{Host: host}}, &journal.Notice{Text: journal.Text(text)})
}

// Options say how a door is opened.
type Options struct {
	Host string
	Sudo *bool // overrides the inventory, for Host alone
	Subject
	// Hasty makes a poll look only once, for a plan: what it would wait for is not on its way.
	Hasty bool
	// Quiet keeps output from being shown as it comes. It is still recorded with its call.
	Quiet bool
	// Asking bounds a wait for the operator, in place of the call's own deadline. It must be
	// set if the door is used to write.
	Asking context.Context
	// Review, if set, answers each write with what became of it in that attempt. None is sent.
	Review *journal.Attempt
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

	expected map[question]*answer // queries that are under way before the kind has made them
	progress journal.Progress     // the last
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
	if _, known := d.world.Inventory.Host(d.host); !known {
		return nil, false, fmt.Errorf("the inventory has no host %q", d.host)
	}
	return d.world.Machine(d.host), d.sudo(), nil
}

func (d *Door) sudo() bool {
	if d.opts.Sudo != nil && d.host == d.opts.Host {
		return *d.opts.Sudo
	}
	host, _ := d.world.Inventory.Host(d.host)
	return host.Sudo
}

// withhold returns what stands in the record for secret data.
func withhold(data step.Bytes) step.Bytes {
	if len(data) == 0 {
		return nil
	}
	return step.Bytes(secret.Mask)
}
