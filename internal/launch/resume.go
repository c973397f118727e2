package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// Continuation asks to go on with a run, or to roll it back. Its Sources are optional: secrets
// that must be given again, or an edited runbook or inventory.
type Continuation struct {
	Run string // an id, or its start or its end
	Sources
	Control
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
	case r.finished.Status == journal.RunRolledBack:
		return nil, fmt.Errorf("run %s was rolled back by %s; start it again with `belay run`", id, r.finished.Rollback)
	}
	p, err := e.revive(ctx, &r.recorded, req.Sources)
	if err != nil {
		return nil, err
	} else if err := p.resolve(&req.Control); err != nil {
		return nil, err
	}
	history, _, err := e.history(id)
	if err != nil {
		return nil, err
	}
	resumed := &journal.RunResumed{ID: id, Mode: r.started.Mode, Runbook: r.started.Runbook, Operator: e.Operator, Version: e.Version}
	if req.Runbook != "" {
		if resumed.Diff, err = e.matchUp(r.setup.Body.(*journal.Setup), p, history); err != nil {
			return nil, err
		}
	}
	proc := e.newProcess(p, r.started, r.file, r.extent.LastSeq, history)
	if r.started.Mode == journal.ModeRollback {
		if err := proc.aimAt(r.started.Undoes); err != nil {
			return nil, err
		}
	}
	proc.world.Record(journal.Lane{}, resumed)
	if req.Runbook == "" {
		proc.noteEdits()
	}
	if req.Runbook != "" || req.Inventory != "" {
		err = proc.recordSetup()
	}
	return proc, errors.Join(err, proc.world.Journal.Sync())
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

// onlyUnfinished returns the run that a bare resume means. A run that failed before it changed
// anything counts only if there is no other, and one whose runbook has since been run to its end
// must be named: its work is probably done.
func (e Env) onlyUnfinished() (string, error) {
	runs, err := e.Store.List()
	if err != nil {
		return "", err
	}
	live := slices.IndexFunc(runs, func(run journal.Summary) bool { return run.Status == journal.RunRunning })
	unfinished := slices.DeleteFunc(slices.Clone(runs), func(run journal.Summary) bool { return !run.Unfinished() })
	changing := slices.DeleteFunc(slices.Clone(unfinished), func(run journal.Summary) bool {
		return run.Status == journal.RunFailed && !run.Changes
	})
	superseded := func(old journal.Summary) bool {
		return slices.ContainsFunc(runs, func(run journal.Summary) bool {
			return run.Status == journal.RunDone && run.Mode == old.Mode && run.Runbook == old.Runbook && run.Started.After(old.Last)
		})
	}
	current := slices.DeleteFunc(slices.Clone(unfinished), superseded)
	if len(current) == 0 && len(unfinished) > 0 {
		last := unfinished[len(unfinished)-1]
		return "", fmt.Errorf("%s has been run to its end since %s stopped; to go on with that run all the same: belay resume %[2]s", last.Runbook, last.ID)
	}
	unfinished, changing = current, slices.DeleteFunc(changing, superseded)
	switch {
	case len(unfinished) == 0 && live >= 0:
		return "", fmt.Errorf("run %s: %w", runs[live].ID, journal.ErrDriven)
	case len(unfinished) == 0 && slices.ContainsFunc(runs, func(run journal.Summary) bool { return run.Status == journal.RunUnreadable }):
		return "", errors.New("no run that can be read is unfinished; `belay runs --status unreadable` lists the others")
	case len(unfinished) == 0:
		return "", errors.New("no run is unfinished; `belay runs` lists them all")
	case len(unfinished) == 1:
		return unfinished[0].ID, nil
	case len(changing) == 1 && changing[0].ID == unfinished[len(unfinished)-1].ID:
		return changing[0].ID, nil
	}
	var list strings.Builder
	for _, run := range unfinished[max(0, len(unfinished)-10):] {
		fmt.Fprintf(&list, "\n  belay resume %s   # %s, %s", run.ID, run.Runbook, run.Status)
	}
	return "", fmt.Errorf("%d runs are unfinished; say which:%s", len(unfinished), list.String())
}
