// Package engine runs a runbook: the order of its blocks, the life of each step on each host,
// the checks around it, and resume and rollback.
//
// It keeps no state of its own between processes. It walks the runbook from the top each time,
// and the history tells it what is finished, what is under way and what was decided.
package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// Rules is the edition of the rules by which the engine decides. A replay follows those of its run.
//
// Edition 0 repeats a change whose after check failed, calls a step unchanged unless its last attempt
// succeeded in changing it, and undoes by the last runbook, and only what was seen to finish.
const Rules = 1

// Options are what a run is made of.
type Options struct {
	Mode   journal.Mode
	Config *config.World
	Scope  *config.Scope // of the runbook
	World  *door.World
	// Undoes is the run that a rollback takes back.
	Undoes Undone
	// Rules is [Rules], except in the replay of a run that an earlier belay made.
	Rules int
	// SecretOutputs is nil in a replay.
	SecretOutputs SecretOutputs

	Answers  Answers
	Parallel int
	LockWait time.Duration
	// Stop is closed to end the run after the current step and the always steps. Cancelling
	// the run's context ends it at once.
	Stop <-chan struct{}
}

// Answers are what the operator has said beforehand.
type Answers struct {
	Yes     bool
	Approve []string // each KIND:TARGET
	Step    bool     // ask before each change
	// Outcomes says what became of writes whose outcome is unknown, by STEP@HOST or STEP.
	Outcomes map[string]string
}

// Outcome is how one process of a run ended.
type Outcome struct {
	Status    journal.RunStatus
	Changes   bool // were made, or in a plan would be
	Outputs   map[string]cty.Value
	Obstacles []Obstacle
	// Whole says of a rollback that it has left none of the changes, and Futile that it could undo none.
	Whole, Futile bool
	// Checks are the recorded ends of the check blocks that were made, in the order of the runbook and the inventory.
	Checks []journal.CheckFinished
}

// Obstacle is one reason why a run did not finish, with what it would take to go on.
type Obstacle struct {
	Step, Host string // Step is the block's address
	Exact      string // and this the one piece of work, as the screen names it
	Cause      journal.Cause
	Check      string // the check that --waive would let fail
	Recheck    bool   // the step had finished, and clean-up may have reversed it
	Flag       string // the flag that would answer the question
}

// Run runs or resumes a run until it ends, fails, or needs an answer that nobody gives.
func Run(ctx context.Context, opts Options) Outcome {
	r := newRun(ctx, opts)
	defer r.cancel()
	if opts.Mode == journal.ModeRollback {
		whole := r.rollback(ctx)
		outcome := r.outcome(nil)
		outcome.Whole, outcome.Futile = whole && outcome.Status == journal.RunDone, r.futile
		return outcome
	}
	r.cleanups = r.openCleanups(ctx)
	scope := opts.Scope
	for r.runbook(ctx, frame{scope: scope}); r.rewound; r.runbook(ctx, frame{scope: scope}) {
		scope, r.stops, r.rewound = scope.Fresh(), r.stops-1, false
		r.passed, r.doubted, r.checks = nil, nil, nil
	}
	if r.stops > 0 || r.cutShort {
		return r.outcome(nil)
	}
	outputs, err := scope.Outputs()
	if err != nil && r.status() == journal.RunDone {
		r.abort(journal.Key{Step: "(outputs)"}, "", "output", r.failure(err))
	}
	return r.outcome(outputs)
}

// run is the state of one process. Blocks are walked by one goroutine; only the hosts of a
// batch run side by side, and what they share is under mu.
type run struct {
	Options
	history *journal.History
	// gentle ends with the first Ctrl-C. Waits that come before a change use it.
	gentle context.Context
	cancel context.CancelFunc

	// planning says that nothing is applied: in a plan, and in a rollback's preview.
	planning bool
	// survey, if set, is handed each step's work in place of its being done.
	survey func(*work)

	left     bool            // a rollback has passed over a change
	futile   bool            // and has undone none
	stopping bool            // the walk has noticed a Ctrl-C
	stops    int             // failures and pauses that stop the run
	dropped  map[string]bool // hosts that on_failure = "continue" left behind
	pending  map[string]bool // in a plan, hosts that earlier steps would change
	checks   []journal.CheckFinished

	passed  []*passedStep // the work that an always block may follow
	doubted []*passedStep // that of it which earlier clean-up may have reversed
	// rewound stops the walk, for it to begin again: a step that it had passed has a new result.
	rewound  bool
	cleanups []journal.Attempt // those that an earlier process left under way

	mu        sync.Mutex
	failed    bool
	paused    bool
	cutShort  bool // something was left undone because of Ctrl-C
	obstacles []Obstacle

	asking sync.Mutex // one question at a time
}

func newRun(ctx context.Context, opts Options) *run {
	r := &run{
		Options: opts, history: opts.World.History, planning: opts.Mode == journal.ModePlan,
		dropped: map[string]bool{}, pending: map[string]bool{},
	}
	r.gentle, r.cancel = context.WithCancel(ctx)
	go func() {
		select {
		case <-opts.Stop:
			r.cancel()
		case <-r.gentle.Done():
		}
	}()
	return r
}

func (r *run) interrupted() bool {
	select {
	case <-r.Stop:
		return true
	default:
		return r.gentle.Err() != nil
	}
}

func (r *run) status() journal.RunStatus {
	switch {
	case r.cutShort:
		return journal.RunInterrupted
	case r.failed:
		return journal.RunFailed
	case r.paused:
		return journal.RunPaused
	}
	return journal.RunDone
}

func (r *run) outcome(outputs map[string]cty.Value) Outcome {
	changes := len(r.pending) > 0 && r.Mode == journal.ModePlan || len(r.history.Changes()) > 0
	return Outcome{Status: r.status(), Changes: changes, Outputs: outputs, Obstacles: r.obstacles, Checks: r.checks}
}

// record writes an event, after the inputs that evaluating has read on the way to it.
func (r *run) record(lane journal.Lane, body journal.Body) {
	if r.survey != nil {
		return
	}
	for _, input := range r.Config.Inputs.Drain() {
		r.World.Record(journal.Lane{}, &input)
	}
	r.World.Record(lane, body)
}

// note keeps how a step or a check fell short, for the run's status and its advice.
func (r *run) note(h *halt, address string, key journal.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch h.status {
	case journal.Failed:
		r.failed = true
	case journal.Paused:
		r.paused = true
	case journal.Interrupted:
		r.cutShort = true
		return
	default:
		return
	}
	obstacle := Obstacle{Step: address, Host: key.Host, Exact: exact(key), Cause: h.cause, Check: h.check, Flag: h.flag, Recheck: h.recheck}
	if !slices.Contains(r.obstacles, obstacle) {
		r.obstacles = append(r.obstacles, obstacle)
	}
}

// exact returns a key without its host, as --skip takes it.
func exact(key journal.Key) string { return journal.Key{Step: key.Step, Item: key.Item}.String() }
