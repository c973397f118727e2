package launch

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// Rollback undoes a run, as a run of its own. With an error, nothing has run.
func (e Env) Rollback(ctx context.Context, req Continuation) (Result, error) {
	r, err := e.reopen(req.Run)
	if err != nil {
		return Result{}, err
	}
	// The lock is taken again when the rollback is agreed on, and the run looked at again.
	if err := errors.Join(r.undoable(""), r.file.Close()); err != nil {
		return Result{}, err
	}
	e = e.inherit(&r.recorded)
	p, _, err := e.reviveRun(ctx, &r.recorded, &req)
	if err != nil {
		return Result{}, err
	}
	if history, _, err := e.history(r.started.ID, func(e journal.Event) journal.Event { return e }); err != nil {
		return Result{}, err
	} else if len(history.Changes()) == 0 {
		return Result{}, fmt.Errorf("run %s changed nothing, so there is nothing to undo", r.started.ID)
	}
	proc, err := e.create(p, journal.RunStarted{Mode: journal.ModeRollback, Undoes: r.started.ID})
	if err != nil {
		return Result{}, err
	}
	if err := proc.aimAt(ctx, r.started.ID, req.Inventory); err != nil {
		return Result{}, errors.Join(err, proc.world.Journal.Close())
	}
	proc.outputs.renewed = req.NewSecrets
	proc.noteOtherRuns(r.started.ID, proc.undone.History, r.last)
	return proc.drive(ctx, req.Control), nil
}

// undoable returns why the rollback with the given id may not undo the run.
func (r *recorded) undoable(by string) error {
	switch id := r.started.ID; {
	case r.started.Mode == journal.ModeRollback:
		return fmt.Errorf("%s is a rollback, which cannot be undone; run the runbook again", id)
	case r.finished.Status == journal.RunRolledBack && r.finished.Rollback != by:
		return fmt.Errorf("run %s was rolled back by %s", id, r.finished.Rollback)
	case r.finished.Rollback != "" && r.finished.Rollback != by:
		return fmt.Errorf("run %s was partly rolled back by %s. If that did not finish, use `belay resume %[2]s`. "+
			"If it did, what it left must be undone by hand: `belay show %[2]s` names it", id, r.finished.Rollback)
	}
	return nil
}

// aimAt makes the process the rollback of another run.
func (p *process) aimAt(ctx context.Context, id, inventory string) error {
	prints, err := p.env.fingerprints(id)
	if err != nil {
		return err
	}
	r, restore := new(recorded), prints.restorer(p.env.Secrets)
	if _, err := p.env.Store.Read(id, r.add); err != nil {
		return err
	}
	history, seen, err := p.env.history(id, restore)
	if err != nil {
		return err
	}
	p.workDir, p.outputs.prints = r.workDir(), prints
	p.undone = engine.Undone{History: history, Earlier: make([]engine.Setup, len(r.earlier))}
	for _, change := range history.Changes() {
		if n := change.Setup; n < len(r.earlier) && p.undone.Earlier[n] == (engine.Setup{}) {
			p.undone.Earlier[n] = setupOf(p.env.revive(ctx, &r.earlier[n], Sources{Inventory: inventory}, p.bound.Sources, restore))
		}
	}
	p.undone.Close = func(ctx context.Context, review func(func(string) remote.Machine) error) error {
		if err := p.markUndone(journal.RunPartlyRolledBack, &seen); err != nil || r.finished.Status == journal.RunDone {
			return err
		}
		return p.clearUp(ctx, r.started, review)
	}
	return nil
}

func setupOf(p *prepared, err error) engine.Setup {
	if err != nil {
		return engine.Setup{Err: fmt.Errorf("the runbook that made the change cannot be had: %w", err)}
	}
	return engine.Setup{Config: p.world, Scope: p.world.NewScope(p.runbook, p.bound.Values)}
}

// markUndone adds a status to the other run. That closes it for good, so that it is neither resumed
// on top of what has been undone nor undone twice. If seen is set, that must still be its last event.
func (p *process) markUndone(status journal.RunStatus, seen *int) error {
	r, err := p.env.reopen(p.started.Undoes)
	if err != nil {
		return err
	}
	if err = r.undoable(p.started.ID); err == nil && seen != nil && r.extent.LastSeq != *seen {
		err = fmt.Errorf("run %s has gone on since this rollback looked at it; resume the rollback to look again", r.started.ID)
	}
	if err != nil {
		return errors.Join(err, r.file.Close())
	}
	writer := journal.NewWriter(r.file, r.extent.LastSeq, journal.Options{Now: p.env.Clock.Now, Secrets: p.env.Secrets, Observe: func(journal.Event) {}})
	if r.finished.Status != status {
		writer.Append(journal.Lane{}, &journal.RunFinished{Status: status, Changes: true, Rollback: p.started.ID})
	}
	return writer.Close()
}

// clearUp lets the jobs of the other run end, has them reviewed, and removes what that run has left on the hosts.
func (p *process) clearUp(ctx context.Context, other journal.RunStarted, review func(func(string) remote.Machine) error) error {
	pool := p.newPool(other)
	machine := func(host string) remote.Machine { return pool.Machine(p.target(host)) }
	for _, attempt := range p.undone.History.Attempts() {
		// A host that does not answer has been named, and its own undos will fail.
		if err := door.Abandon(ctx, attempt, machine, p.notice); err != nil && ctx.Err() != nil {
			pool.Abandon()
			return err
		}
	}
	if err := review(machine); err != nil {
		pool.Abandon()
		return err
	}
	p.sweep(pool, p.undone.History.Tickets())
	return nil
}
