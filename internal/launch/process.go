package launch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
)

// process is one process's turn at driving a run.
type process struct {
	*prepared
	env     Env
	started journal.RunStarted
	world   *door.World
	pool    *remote.Pool

	prints  *fingerprints
	outputs secretOutputs
	undone  engine.Undone // of a rollback

	mu    sync.Mutex
	ended bool // the journal takes no more notices
}

func (e Env) newProcess(prepared *prepared, started journal.RunStarted, file journal.File, seq int, history *journal.History, prints *fingerprints) *process {
	disk := file
	if e.Disk != nil {
		disk = e.Disk(file)
	}
	e.knowSudoPassword()
	p := &process{prepared: prepared, env: e, started: started, prints: prints, outputs: secretOutputs{prints: prints}}
	observe := func(event journal.Event) {
		p.keepCuts(event)
		e.Observe(event)
	}
	p.world = &door.World{
		Inventory: prepared.world.Inventory, Clock: forgetfulClock{e.Clock, p}, Secrets: e.Secrets, History: history,
		Journal: journal.NewWriter(disk, seq, journal.Options{Now: e.Clock.Now, Secrets: e.Secrets, Observe: observe}),
		Person:  e.Person, Operator: e.Operator, RunID: started.ID, Version: e.Version,
		Machine: func(host string) remote.Machine { return p.pool.Machine(p.target(host)) },
	}
	if e.Local == nil {
		p.world.Home = e.Store.Home()
	}
	p.pool = p.newPool(started)
	p.world.Shared = &door.SharedAnswers{Now: e.Clock.Now, ReadOnly: prepared.onlyLooks()}
	p.forgetFailures()
	return p
}

// forgetFailures has a run that only looks dial each dead host once more, and then not again.
func (p *process) forgetFailures() {
	if p.world.Shared.ReadOnly {
		p.pool.RememberFailures()
	}
}

// forgetfulClock is that of a run which keeps answers. Whenever it has waited, they may all have changed.
type forgetfulClock struct {
	door.Clock
	run *process
}

func (c forgetfulClock) Sleep(ctx context.Context, d time.Duration) error {
	defer c.run.forgetFailures()
	defer c.run.world.Shared.Forget()
	return c.Clock.Sleep(ctx, d)
}

func (p *process) notice(host, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		p.world.Notice(host, text)
	}
}

// drive runs the engine, clears up the hosts and closes the journal.
func (p *process) drive(ctx context.Context, control Control) Result {
	inherited := p.world.History.Tickets()
	p.world.Record(journal.Lane{}, control.steering())
	for _, text := range p.notices {
		p.notice("", text)
	}
	p.excuse(journal.AskWaive, control.Waive, control.Reason)
	p.excuse(journal.AskSkip, control.Skip, control.Reason)
	outcome := engine.Run(ctx, engine.Options{
		Mode: p.started.Mode, Config: p.prepared.world, Scope: p.prepared.world.NewScope(p.runbook, p.bound.Values),
		World: p.world, Undoes: p.undone, Rules: engine.Rules, SecretOutputs: p.outputs,
		Answers: control.Answers, Parallel: max(control.Parallel, 1), LockWait: control.LockWait, Stop: p.env.Stop,
	})
	if err := p.world.Journal.Sync(); err != nil {
		p.notice("", err.Error())
		outcome.Status = journal.RunFailed
	}
	if outcome.Status == journal.RunDone && outcome.Whole {
		if err := p.markUndone(journal.RunRolledBack, nil); err != nil {
			p.notice("", err.Error())
		}
	}
	p.leave(ctx, outcome.Status, inherited)

	finished := p.ending(outcome, p.env.SSH.SSHConfig)
	finished.Dangers, finished.Reported = p.world.History.Dangers(), outcome.Futile || p.onlyReported(outcome)
	if !finished.Reported {
		finished.Next = p.advise(outcome, control)
	}
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	p.world.Record(journal.Lane{}, finished)
	// If this fails the run reads as killed, and resuming it finds nothing left to do.
	_ = p.world.Journal.Close()
	return Result{ID: p.started.ID, Status: outcome.Status, Changes: outcome.Changes, Notify: p.world.Inventory.Notify}
}

// excuse records the names that were given to --waive or --skip.
func (p *process) excuse(question journal.Question, names []string, reason string) {
	for _, name := range names {
		p.world.Record(journal.Lane{}, &journal.Answer{
			Question: question, About: name, Answer: prompt.Yes,
			Reason: journal.Text(reason), By: p.env.Operator, How: "--" + string(question),
		})
	}
}

// ending returns what a run and its replay both say at their end.
func (p *prepared) ending(outcome engine.Outcome, sshConfig string) *journal.RunFinished {
	finished := &journal.RunFinished{Status: outcome.Status, Changes: outcome.Changes, Diagnosis: p.diagnose(outcome, sshConfig)}
	if len(outcome.Outputs) > 0 {
		finished.Outputs = config.ToJSON(cty.ObjectVal(outcome.Outputs))
	}
	return finished
}

// leave removes the run's files from the hosts, but for those of jobs that a resume will need.
// inherited holds a ticket for each host on which an earlier process may have left some.
func (p *process) leave(ctx context.Context, status journal.RunStatus, inherited map[string]journal.Ticket) {
	needed := p.world.Journal.Err() != nil
	for _, attempt := range p.world.History.Attempts() {
		needed = needed || attempt.Open() && (attempt.Applied == nil || attempt.Withheld) || attempt.Retained() && status != journal.RunDone
		for name, write := range attempt.Writes {
			if write.Pending() && attempt.Open() && attempt.Applied == nil && status == journal.RunInterrupted {
				p.notice(write.On, stillRunning(attempt.Step, string(name), write))
			}
		}
	}
	if ctx.Err() != nil {
		p.pool.Abandon()
		return
	}
	if !needed {
		p.sweep(p.pool, inherited)
	} else if err := p.pool.Close(); err != nil {
		p.notice("", err.Error())
	}
}

// sweep removes all of a run's files from the hosts that it used, and closes the pool.
func (p *process) sweep(pool *remote.Pool, tickets map[string]journal.Ticket) {
	for host, ticket := range tickets {
		if _, known := p.world.Inventory.Host(host); known && ticket.Job != "" {
			pool.Machine(p.target(host)).Forget(remote.Ticket{Job: ticket.Job, Token: ticket.Token})
		}
	}
	pool.Sweep()
	if err := pool.Close(); err != nil {
		p.notice("", err.Error())
	}
}

func stillRunning(stepName, name string, write journal.Write) string {
	if write.Ticket.Job == "" {
		return fmt.Sprintf("%s (%s) may still be running; the host has no jobs, so its outcome will be unknown", stepName, name)
	}
	return fmt.Sprintf("%s (%s) is still running there; resume picks it up", stepName, name)
}
