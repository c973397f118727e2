package launch

import (
	"context"
	"fmt"
	"io"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/replay"
)

// Replay runs the engine against a recording, which stands for every host, the clock and the
// operator. With a runbook in edits it asks what that one would have done. Nothing is stored.
//
// The replay's own events go to Observe, if that is set.
func (e Env) Replay(ctx context.Context, recording *replay.Recording, edits Sources) (replay.Verdict, error) {
	verdict := replay.Verdict{Run: recording.Started.ID}
	var added []journal.Event
	for _, process := range recording.Processes {
		p, err := e.restage(process, edits)
		if err != nil {
			return verdict, err
		}
		opts := engine.Options{Mode: recording.Started.Mode, Config: p.world, Scope: p.world.NewScope(p.runbook, p.bound.Values), Parallel: 1, Rules: process.Steering.Rules}
		if opts.Answers, opts.LockWait, err = steered(process.Steering); err != nil {
			return verdict, err
		}
		restore := e.restoreForReplay
		if process.Steering.Rules > 0 { // it did not guess
			restore = func(event journal.Event) journal.Event { return event.Restore(e.Secrets.Named) }
		}
		if id := recording.Started.Undoes; id != "" {
			if opts.Undoes, err = e.restageUndone(id, restore); err != nil {
				return verdict, fmt.Errorf("a rollback replays only where the run that it undid is kept: %w", err)
			}
		}
		history := new(journal.History)
		for _, events := range [][]journal.Event{process.Earlier, added, process.Events[:1]} {
			for _, event := range events {
				history.Add(restore(event))
			}
		}
		if process.Setup.Seq > process.Events[0].Seq {
			history.Add(process.Setup)
		}
		opts.World = &door.World{
			Inventory: p.world.Inventory, Machine: replay.Machine, Secrets: e.Secrets, History: history,
			RunID: recording.Started.ID, Version: process.Version, Operator: recording.Started.Operator,
		}
		tape, goesOn := e.play(ctx, p, process, opts, edits.WhatIf(), &verdict)
		if ctx.Err() != nil {
			return verdict, ctx.Err()
		} else if !goesOn {
			break
		}
		added = append(added, tape.Added()...)
	}
	verdict.Matches = len(verdict.Differences) == 0
	return verdict, nil
}

// restageUndone returns the run that a recorded rollback took back.
func (e Env) restageUndone(id string, restore restorer) (undone engine.Undone, err error) {
	undone.Close = func(_ context.Context, review func(func(string) remote.Machine) error) error {
		return review(replay.Machine)
	}
	r := new(recorded)
	if _, err = e.Store.Read(id, r.add); err != nil {
		return undone, err
	}
	for _, was := range r.earlier {
		undone.Earlier = append(undone.Earlier, setupOf(e.restage(&replay.Process{Setup: was.setup, Inputs: was.inputs}, Sources{})))
	}
	undone.History, _, err = e.history(id, restore)
	return undone, err
}

// WhatIf reports whether a replay with these edits asks about another run than the recorded one.
// A variable file alone does not: it is how a replay is given its secrets again.
func (s Sources) WhatIf() bool { return s.Runbook != "" || len(s.Vars) > 0 }

// play replays one process, and reports whether the next one still follows from it.
func (e Env) play(ctx context.Context, p *prepared, process *replay.Process, opts engine.Options, edited bool, verdict *replay.Verdict) (*replay.Tape, bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tape := replay.NewTape(process, e.Version, edited, verdict, cancel)
	world := opts.World
	world.Tape, world.Clock, opts.Stop = tape, tape, tape.Stop()
	world.Journal = journal.NewWriter(nowhere{io.Discard}, 0, journal.Options{Now: tape.Now, Secrets: e.Secrets, Observe: func(event journal.Event) {
		if tape.Observe(event) && e.Observe != nil {
			e.Observe(event)
		}
	}})
	if first := process.Events[0]; e.Observe != nil {
		e.Observe(first)
	}
	for _, answer := range process.Flags {
		world.Record(journal.Lane{}, &answer)
	}
	outcome := engine.Run(ctx, opts)
	end := journal.Event{Body: p.ending(outcome, process.Setup.Body.(*journal.Setup).SSHConfig)}.Mask(e.Secrets)
	return tape, tape.Finish(end.Body.(*journal.RunFinished))
}

// nowhere is the journal's file in a replay.
type nowhere struct{ io.Writer }

func (nowhere) Sync() error  { return nil }
func (nowhere) Close() error { return nil }
