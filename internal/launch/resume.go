package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// Continuation asks to go on with a run, or to roll it back. Its Sources are optional: secrets
// that must be given again, or an edited runbook or inventory.
type Continuation struct {
	Run string // an id, or its start or its end
	Sources
	Control
	// NewSecrets names the variables, inputs and steps whose secret value is meant to differ from the run's.
	NewSecrets []string
}

// reopened is a run's journal, locked for this process.
type reopened struct {
	recorded
	file   journal.File
	extent journal.Extent
}

func (e Env) reopen(ref string) (*reopened, error) {
	id, err := e.Store.Find(ref)
	if err != nil {
		return nil, err
	}
	r := new(reopened)
	if r.file, r.extent, err = e.Store.Reopen(id, r.add); err != nil {
		return nil, err
	}
	r.started.ID = id
	return r, nil
}

// inherit takes over how the run connected, unless the operator says otherwise now.
func (e Env) inherit(r *recorded) Env {
	if setup, ok := r.setup.Body.(*journal.Setup); ok && e.SSH.SSHConfig == "" {
		e.SSH.SSHConfig = setup.SSHConfig
	}
	return e
}

// Resume goes on with a run. With an error, nothing more has run.
func (e Env) Resume(ctx context.Context, req Continuation) (result Result, err error) {
	if req.Run == "" {
		if req.Run, err = e.onlyUnfinished(); err != nil {
			return result, err
		}
	}
	r, err := e.reopen(req.Run)
	if err != nil {
		return result, err
	}
	proc, err := e.inherit(&r.recorded).reenter(ctx, r, &req)
	if err != nil {
		return result, errors.Join(err, r.file.Close())
	}
	return proc.drive(ctx, req.Control), nil
}

func (e Env) reenter(ctx context.Context, r *reopened, req *Continuation) (*process, error) {
	id := r.started.ID
	switch {
	case r.started.Mode == journal.ModePlan:
		return nil, fmt.Errorf("%s is a plan, which has nothing to go on with; use `belay run`", id)
	case r.finished.Status == journal.RunDone:
		return nil, fmt.Errorf("run %s is done, and has nothing left to do", id)
	case r.finished.Rollback != "":
		return nil, fmt.Errorf("run %s was closed by the rollback %s; start it again with `belay run`", id, r.finished.Rollback)
	}
	p, prints, err := e.reviveRun(ctx, &r.recorded, req)
	if err != nil {
		return nil, err
	}
	restore := prints.restorer(e.Secrets)
	history, _, err := e.history(id, restore)
	if err != nil {
		return nil, err
	}
	resumed := &journal.RunResumed{ID: id, Mode: r.started.Mode, Runbook: r.started.Runbook, Operator: e.Operator, Version: e.Version}
	if req.Runbook != "" {
		if resumed.Diff, err = e.matchUp(r.setup, restore, p, history); err != nil {
			return nil, err
		}
	}
	proc := e.newProcess(p, r.started, r.file, r.extent.LastSeq, history, prints)
	if r.started.Mode == journal.ModeRollback {
		if err := proc.aimAt(ctx, r.started.Undoes, req.Inventory); err != nil {
			return nil, err
		}
	}
	proc.world.Record(journal.Lane{}, resumed)
	if req.Runbook == "" {
		proc.noteEdits()
	}
	proc.outputs.renewed = req.NewSecrets
	proc.noteOtherRuns(id, history, r.last)
	if req.Runbook != "" || req.Inventory != "" {
		err = proc.recordSetup()
	}
	return proc, errors.Join(err, proc.keepVariables(), proc.world.Journal.Sync())
}

// noteEdits tells an operator who has mended the runbook that the mending is not in use.
func (p *process) noteEdits() {
	world := p.prepared.world
	for _, path := range world.Paths() {
		if now, err := config.ReadText(path); err == nil && !bytes.Equal(now, world.Text(path)) {
			p.notice("", fmt.Sprintf("%s has been edited, but the run goes on with it as it was; to use the edit, add --runbook %s", path, world.Paths()[0]))
		}
	}
}
