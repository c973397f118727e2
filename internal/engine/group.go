package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// group runs all of a group's blocks on one batch, then on the next. A batch that has begun
// stays as it was when the run is resumed, even if when would now say otherwise.
func (r *run) group(ctx context.Context, f frame, group *config.Group, flow config.Flow, rd round) {
	var batches [][]string
	waiting := slices.Clone(rd.hosts)
	for _, choice := range r.history.Choices(rd.key, journal.ChoseBatch) {
		// A group inside a group sees the batches of other outer batches too.
		if slices.Contains(rd.hosts, choice.Hosts[0]) || group.HasSubject() {
			batches = append(batches, choice.Hosts)
			waiting = slices.DeleteFunc(waiting, func(host string) bool { return slices.Contains(choice.Hosts, host) })
		}
	}
	begun := len(batches)
	waiting = slices.DeleteFunc(waiting, func(host string) bool { return !r.admits(f, group, rd, host) })
	batches = slices.AppendSeq(batches, slices.Chunk(waiting, flow.BatchSize(len(waiting))))

	for i, batch := range batches {
		if r.halted(ctx, f) {
			return
		}
		if i >= begun && !r.planning {
			r.record(journal.Lane{Key: rd.key}, &journal.Choice{Of: journal.ChoseBatch, Hosts: batch})
		}
		inner := f
		inner.scope = f.scope.Nested()
		inner.address, inner.path, inner.batchPath = f.address+group.Name+"/", rd.key.Step+"/", rd.key.Step+"/"
		if group.HasSubject() || f.subjects != nil {
			inner.subjects, inner.batchPath = batch, rd.key.Step+"["+batch[0]+"]/"
		}
		r.groupOn(ctx, inner, group, rd, batch)
	}
}

// groupOn runs a group's blocks on one batch, under its danger.
func (r *run) groupOn(ctx context.Context, f frame, group *config.Group, rd round, batch []string) {
	key, scope := rd.on(batch[0])
	options, err := scope.Options(&group.Head)
	if err != nil && !r.planning && r.survey == nil {
		r.abort(key, strings.TrimSuffix(f.address, "/"), config.KindName(group), r.failure(err))
		return
	} else if options.Danger != "" {
		f.dangers = append(slices.Clip(f.dangers), danger{key, options.Danger})
	}
	stops, dropped := r.stops, len(r.dropped)
	r.blocks(ctx, f, group.Blocks)
	f.scope.Merge()
	if r.stops == stops && len(r.dropped) == dropped && !r.cutShort && !f.unwinding && r.survey == nil {
		r.lift(key)
	}
}

// admits reports whether a group or an included runbook begins on a host, and records why not.
func (r *run) admits(f frame, block config.Block, rd round, host string) bool {
	if r.survey != nil {
		return false
	}
	key, scope := rd.on(host)
	stop := r.leftOut(f, block, key)
	if stop == nil {
		stop = r.when(scope, block.Header())
	}
	if stop == nil {
		if stop = r.unusable(f, block, rd, host); stop != nil {
			r.dropped[host] = true
			r.stops-- // abandon counts it, but the run goes on
		}
	}
	if stop != nil {
		r.abandon(f, block, key, stop)
	}
	return stop == nil
}

// leftOut skips a host that the run has dropped, and a block that the operator has.
func (r *run) leftOut(f frame, block config.Block, key journal.Key) *halt {
	if r.dropped[key.Host] && !f.always {
		return skipped(journal.SkippedAfterFailure)
	}
	return r.skippedByFlag(f.address+block.Header().Name, key)
}

// unusable fails a host that must not be contacted, if the block does without it. The run is to drop that host.
func (r *run) unusable(f frame, block config.Block, rd round, host string) *halt {
	why, hosts := r.Config.Unusable(host), rd.hosts
	if block.Header().Repeats() { // another item may have another host
		hosts = []string{step.Local}
	}
	if why == "" || f.subjects != nil || !f.scope.DoesWithout(block, hosts) {
		return nil
	}
	return failed(journal.CauseUnreachable, step.Problem{
		Reason: "it is not contacted, as " + why, Fix: "mend its entry in the inventory, then resume with -i",
	})
}

func (r *run) skippedByFlag(address string, key journal.Key) *halt {
	for _, name := range []string{address, exact(key)} {
		if r.history.Answered(journal.AskSkip, name) || r.history.Answered(journal.AskSkip, name+"@"+key.Host) {
			return skipped(journal.SkippedByFlag)
		}
	}
	return nil
}
