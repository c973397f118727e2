package launch

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/door"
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
	p, err := e.revive(ctx, &r.recorded, req.Sources)
	if err != nil {
		return Result{}, err
	} else if err := p.resolve(&req.Control); err != nil {
		return Result{}, err
	}
	if history, _, err := e.history(r.started.ID); err != nil {
		return Result{}, err
	} else if len(history.Changes()) == 0 {
		return Result{}, fmt.Errorf("run %s changed nothing, so there is nothing to undo", r.started.ID)
	}
	proc, err := e.create(p, journal.RunStarted{Mode: journal.ModeRollback, Undoes: r.started.ID})
	if err != nil {
		return Result{}, err
	}
	if err := proc.aimAt(r.started.ID); err != nil {
		return Result{}, errors.Join(err, proc.world.Journal.Close())
	}
	return proc.drive(ctx, req.Control), nil
}

// undoable returns why the rollback with the given id may not undo the run.
func (r *recorded) undoable(by string) error {
	switch id := r.started.ID; {
	case r.started.Mode == journal.ModeRollback:
		return fmt.Errorf("%s is a rollback, which cannot be undone; run the runbook again", id)
	case r.finished.Status == journal.RunRolledBack && r.finished.Rollback != by:
		return fmt.Errorf("run %s was rolled back by %s; if that did not finish, use `belay resume %[2]s`", id, r.finished.Rollback)
	}
	return nil
}

// aimAt makes the process the rollback of another run.
func (p *process) aimAt(id string) error {
	history, seen, err := p.env.history(id)
	p.undoes = history
	p.confirmed = func(ctx context.Context) error { return p.markRolledBack(ctx, id, seen) }
	return err
}

// markRolledBack closes the other run for good, so that it is neither resumed on top of what has
// been undone nor undone twice.
func (p *process) markRolledBack(ctx context.Context, id string, seen int) error {
	r, err := p.env.reopen(id)
	if err != nil {
		return err
	}
	if err = r.undoable(p.started.ID); err == nil && r.extent.LastSeq != seen {
		err = fmt.Errorf("run %s has gone on since this rollback looked at it; resume the rollback to look again", id)
	}
	if err != nil {
		return errors.Join(err, r.file.Close())
	}
	writer := journal.NewWriter(r.file, r.extent.LastSeq, journal.Options{
		Now: p.env.Clock.Now, Mask: p.env.Secrets.Mask, Observe: func(journal.Event) {},
	})
	if r.finished.Status != journal.RunRolledBack {
		writer.Append(journal.Lane{}, &journal.RunFinished{Status: journal.RunRolledBack, Changes: true, Rollback: p.started.ID})
	}
	if err := writer.Close(); err != nil || r.finished.Status == journal.RunDone {
		return err
	}
	return p.clearUp(ctx, r.started)
}

// clearUp lets the jobs of the other run end, and removes what that run has left on the hosts.
func (p *process) clearUp(ctx context.Context, other journal.RunStarted) error {
	pool := p.newPool(other)
	for _, attempt := range p.undoes.Attempts() {
		if err := door.Abandon(ctx, attempt, func(host string) remote.Machine { return pool.Machine(p.target(host)) }, p.notice); err != nil {
			pool.Abandon()
			return err
		}
	}
	p.sweep(pool, p.undoes.Tickets())
	return nil
}
