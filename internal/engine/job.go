package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// defaultLookTimeout bounds an inspection that has no timeout of its own. An Apply has no such
// bound, since killing a change half way can be worse than any wait.
const defaultLookTimeout = 10 * time.Minute

// job is a step or a check, evaluated for one host.
type job struct {
	config.Task
	kind    string
	options config.Options
}

func (r *run) evaluate(scope *config.Scope, head *config.Head, call *config.Call, lane journal.Lane) (j job, err error) {
	j.kind = call.Kind.Name
	if j.options, err = scope.Options(head); err != nil {
		return j, err
	}
	// A replay has only stand-ins for secrets, and takes what was done with them from the record.
	if j.Task, err = scope.Task(call); err != nil && r.World.Tape != nil && r.World.Tape.Secretive(lane) {
		j.Sensitive, err = true, nil
	}
	return j, err
}

// door returns how the job's door to a host is opened.
func (j job) door(host string) door.Options {
	return door.Options{
		Host: cmp.Or(j.options.Via, host), Sudo: j.options.Sudo,
		Subject: door.Subject{Kind: j.kind, Arguments: j.Digest, Sensitive: j.Sensitive},
	}
}

func (j job) reversible(plan json.RawMessage) bool {
	if j.Undo == nil {
		return false
	}
	_, err := j.Undo(plan)
	return err == nil
}

// look runs one inspection within its timeout.
func (j job) look(ctx context.Context, d *door.Door, asCheck bool) (door.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(j.options.Timeout, defaultLookTimeout))
	defer cancel()
	return d.Inspect(ctx, j.Task.Task, asCheck)
}
