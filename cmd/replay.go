package cmd

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/replay"
	"github.com/belay-run/belay/internal/view"
)

type replayFlags struct {
	edits launch.Sources
	speed float64
	step  bool
}

func (a *app) replayCommand() *cobra.Command {
	var flags replayFlags
	command := &cobra.Command{
		Use:   "replay [RUN]",
		Short: "Play a run again from its record, or try a better runbook on it",
		Long: `Run the engine and the kinds against a run's record, and show the run as its
operator saw it. No host is reached, no command is run and nothing is stored.
The exit status is 0 if the replay matches the record, however the run ended.

With --runbook, ask what another runbook would have done with the same facts.
The exit status is 1 if it would have stopped or acted differently, or if it
needs a fact that was never recorded.

` + runOrExport,
		Example: `  belay replay --speed 10
  belay replay incident.tar.gz --runbook better.hcl`,
		Args: arguments(0, 1, ""),
		RunE: func(c *cobra.Command, args []string) error {
			switch {
			case c.Flags().Changed("runbook") && flags.edits.Runbook == "":
				return errors.New("--runbook is empty; name a file or a built-in runbook")
			case flags.step && a.json:
				return errors.New("--step is for people, and cannot go with --json")
			}
			return a.replay(c.Context(), args, flags)
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.Var((*speed)(&flags.speed), "speed", "show it `N` times as fast as it happened, and not at once")
	set.BoolVar(&flags.step, "step", false, "stop after each step and check, where its commands can be opened")
	set.StringVar(&flags.edits.Runbook, "runbook", "", "ask what this `RUNBOOK` would have done")
	addVariables(set, &flags.edits)
	set.Lookup("var").Usage = "ask what another value would have done, as `NAME=VALUE`"
	return command
}

func (a *app) replay(ctx context.Context, args []string, flags replayFlags) error {
	record, err := a.openRun(args)
	if err != nil {
		return err
	}
	recording, err := replay.Load(record)
	if err != nil {
		return err
	}
	env, events, whatIf := a.env(), recording.Events, flags.edits.WhatIf()
	env.Version = buildVersion()
	env.Store, _ = a.store() // only a rollback's replay needs one, and says so
	if whatIf {
		events = nil
		env.Observe = func(e journal.Event) { events = append(events, e) }
	}
	verdict, err := env.Replay(ctx, recording, flags.edits)
	if err != nil {
		return err
	}
	if err := a.perform(ctx, events, flags); err != nil {
		return err
	}
	if a.json {
		printJSON(a, struct {
			Type string `json:"type"`
			replay.Verdict
		}{"replay_finished", verdict})
	} else {
		view.NewPrinter(a.stdout, styleOf(a.stdout)).Verdict(verdict, whatIf, record.Summary())
	}
	if !verdict.Matches {
		return exitFailed
	}
	return nil
}

// perform shows events at the pace that the flags ask for.
func (a *app) perform(ctx context.Context, events []journal.Event, flags replayFlags) error {
	var pace pace
	d := a.newDisplay(pace.now, false)
	defer d.close()
	d.printer.Answers = true
	if flags.speed == 0 || flags.step {
		d.close() // nothing is under way for long enough to be watched
	}
	stepper := view.NewStepper(a.stdin, a.stdout, styleOf(a.stdout))
	for _, e := range events {
		if err := pace.await(ctx, e, flags.speed); err != nil {
			return err
		}
		if d.observe(e); flags.step && !stepper.Observe(e) {
			break
		}
	}
	return nil
}

// pace is the clock of a replay that is shown at some speed.
type pace struct{ at atomic.Pointer[origin] }

type origin struct {
	recorded, real time.Time
	speed          float64
}

func (p *pace) now() time.Time {
	at := p.at.Load()
	if at == nil {
		return time.Time{}
	}
	return at.recorded.Add(time.Duration(float64(time.Since(at.real)) * at.speed))
}

// await waits until an event is due. The hours between two processes of a run are left out.
func (p *pace) await(ctx context.Context, e journal.Event, speed float64) error {
	if speed == 0 {
		return nil
	}
	switch e.Body.(type) {
	case *journal.Note:
		return nil
	case *journal.RunStarted, *journal.RunResumed:
	default:
		if end, ok := e.Body.(*journal.RunFinished); p.at.Load() != nil && (!ok || end.Rollback == "") {
			return door.SystemClock{}.Sleep(ctx, time.Duration(float64(e.Time.Sub(p.now()))/speed))
		}
	}
	p.at.Store(&origin{e.Time, time.Now(), speed})
	return nil
}
