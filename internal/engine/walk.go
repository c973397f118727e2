package engine

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// frame is where in the runbook the walk is.
type frame struct {
	scope   *config.Scope
	guards  []guard
	dangers []danger
	// subjects are those of the group or the include around the block, and nil if it has none.
	subjects []string

	// The prefixes of a block's names. address is the same whatever hosts it runs on. path
	// begins the keys of a block that inherits its subjects. One that names its own may meet a
	// host again in the next batch, so its keys begin with batchPath.
	address, path, batchPath string

	// Within an always block, only a new failure stops the walk, and Ctrl-C does not.
	always    bool
	tolerated int
	// unwinding says that the block runs only because it is an always block.
	unwinding bool

	// The work of the frame's own blocks begins at run.passed[first]. depth counts the frames around it.
	first, depth int
	// follows is set within an always block.
	follows *bracket
}

// key returns the key of a block's work, without an item or a host.
func (f frame) key(block config.Block) journal.Key {
	if block.Header().HasSubject() {
		return journal.Key{Step: f.batchPath + block.Header().Name}
	}
	return journal.Key{Step: f.path + block.Header().Name}
}

// halted reports whether the next thing in f must not start.
func (r *run) halted(ctx context.Context, f frame) bool {
	switch {
	case r.survey != nil:
		return false
	case ctx.Err() != nil || r.interrupted() && !f.always:
		if !r.stopping {
			r.record(journal.Lane{}, &journal.Stopping{})
		}
		r.cutShort, r.stopping = true, true
		return true
	}
	return r.stops > f.tolerated && !r.planning
}

func (r *run) runbook(ctx context.Context, f frame) {
	rb := f.scope.Runbook()
	f.guards = slices.Clone(f.guards)
	for _, check := range rb.Guards {
		f.guards = append(f.guards, guard{check: check, scope: f.scope.At(&check.Head), prefix: f.address})
	}
	r.blocks(ctx, f, rb.Blocks)
}

func (r *run) blocks(ctx context.Context, f frame, blocks []config.Block) {
	f.first, f.depth = len(r.passed), f.depth+1
	for _, block := range blocks {
		r.block(ctx, f, block)
	}
	r.leave(f)
}

func (r *run) block(ctx context.Context, f frame, block config.Block) {
	h := block.Header()
	f.scope = f.scope.At(h)
	flow, err := f.scope.Flow(h)
	halted := r.halted(ctx, f)
	// A pause is no failure: the step that waits may be what the always steps must follow.
	if halted && (!flow.Always || r.paused || r.rewound || ctx.Err() != nil) {
		return
	}
	if flow.Always && !f.always {
		f.follows = &bracket{name: f.key(block).Step, depth: f.depth, steps: r.passed[f.first:]}
		defer r.closeBracket(f.follows, halted)
	}
	if flow.Always {
		f.always, f.tolerated, f.unwinding = true, r.stops, f.unwinding || halted
	}
	if err != nil {
		r.abandon(f, block, f.key(block), r.failure(err))
		return
	}
	if stop := r.early(f, block); stop != nil {
		r.abandon(f, block, f.key(block), stop)
		return
	}
	for round := range r.rounds(ctx, f, block) {
		switch block := block.(type) {
		case *config.Step:
			r.step(ctx, f, block, flow, round)
		case *config.Check:
			r.checkBlock(ctx, f, block, round)
		case *config.Group:
			r.group(ctx, f, block, flow, round)
		case *config.Include:
			r.include(ctx, f, block, round)
		}
	}
}

// early skips a block before its subjects are even looked at, where that can be decided.
// A block that has begun is past that: what it did must be found again.
func (r *run) early(f frame, block config.Block) *halt {
	h := block.Header()
	if r.survey != nil || r.history.Begun(f.key(block).Step) {
		return nil
	} else if r.history.Attempt(f.key(block)).Finished != nil { // it found no hosts or items to run on
		if stop := r.skippedByFlag(f.address+h.Name, f.key(block)); stop != nil {
			return stop
		}
	}
	if !f.scope.WhenIsFixed(h) {
		return nil
	}
	return r.when(f.scope, h)
}

func (r *run) when(scope *config.Scope, h *config.Head) *halt {
	if runs, err := scope.When(h); err != nil {
		return r.failure(err)
	} else if !runs {
		return skipped("when is false")
	}
	return nil
}

// abandon ends a block, or one host's part in it, that never came to life.
func (r *run) abandon(f frame, block config.Block, key journal.Key, h *halt) {
	if h.status == journal.Unknown {
		r.undecided(f, block)
	} else if _, isGroup := block.(*config.Group); !isGroup {
		f.scope.Record(block, config.Result{Host: key.Host, Item: key.Item, Status: h.status})
	}
	r.abort(key, f.address+block.Header().Name, config.KindName(block), h)
}

func (r *run) abort(key journal.Key, address, kind string, h *halt) {
	past := r.history.Attempt(key)
	if h.status == journal.Skipped && past.Finished != nil && past.Finished.Status == journal.Skipped {
		return // an earlier process has said so
	}
	r.record(r.lane(key, past.Number+1), &journal.StepFinished{
		Kind: kind, Status: h.status, Summary: journal.Text(h.summary), Cause: h.cause, Problems: h.problems,
	})
	r.note(h, address, key)
	if h.status == journal.Failed || h.status == journal.Paused {
		r.stops++
	}
}

// undecided notes that a plan cannot follow a block, nor anything in it.
func (r *run) undecided(f frame, block config.Block) {
	r.pending[anywhere] = true
	if group, ok := block.(*config.Group); ok {
		for _, inner := range group.Blocks {
			r.undecided(f, inner)
		}
		return
	}
	f.scope.RecordUndecided(block)
}

// anywhere stands in run.pending for changes on hosts that a plan cannot name.
const anywhere = ""

func (r *run) lane(key journal.Key, attempt int) journal.Lane {
	if r.planning {
		attempt = 0
	}
	return journal.Lane{Key: key, Attempt: attempt}
}
