package launch

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lists"
)

// advise returns the commands with which the operator can go on. There is always one.
func (p *process) advise(outcome engine.Outcome, control Control) []journal.Advice {
	if outcome.Status == journal.RunDone || p.started.Mode == journal.ModePlan {
		return nil
	}
	resume := []string{"belay resume " + p.started.ID}
	if control.Yes {
		resume = append(resume, "--yes")
	}
	if control.Step {
		resume = append(resume, "--step")
	}
	for _, approval := range control.Approve {
		resume = append(resume, "--approve "+step.Quote(approval))
	}
	if slices.ContainsFunc(outcome.Obstacles, func(o engine.Obstacle) bool { return p.prepared.world.Unusable(o.Host) != "" }) {
		resume = append(resume, "-i "+step.Quote(p.world.Inventory.Path)) // the recorded one would stay as it is
	}
	var flags, waive, skip, done, redo []string
	plain, recheck := outcome.Status == journal.RunInterrupted, false
	for _, o := range outcome.Obstacles {
		switch {
		case o.Flag != "":
			flags = lists.AppendNew(flags, o.Flag)
			continue
		case o.Check != "":
			waive = lists.AppendNew(waive, "--waive "+step.Quote(o.Check))
			if strings.HasPrefix(o.Check, o.Step+".before.") {
				skip = lists.AppendNew(skip, skipFlag(o))
			}
		case o.Cause == journal.CauseOutcomeUnknown:
			done = lists.AppendNew(done, "--outcome "+step.Quote(where(o))+"="+journal.OutcomeDone)
			redo = lists.AppendNew(redo, "--outcome "+step.Quote(where(o))+"="+journal.OutcomeRedo)
			if o.Recheck {
				recheck = true
				continue
			}
		case o.Cause == journal.CauseLocked:
			flags = lists.AppendNew(flags, "--wait-lock 30m")
			continue
		case o.Step != "":
			skip = lists.AppendNew(skip, skipFlag(o))
		}
		plain = true
	}

	var next []journal.Advice
	add := func(purpose string, words ...[]string) {
		next = append(next, journal.Advice{Purpose: purpose, Command: journal.Text(strings.Join(slices.Concat(words...), " "))})
	}
	because := []string{`--reason "WHY"`}
	switch {
	case len(flags) > 0:
		add("go ahead"+p.secretsNeeded(), resume, flags)
	case outcome.Status == journal.RunFailed:
		add("go on, once the cause is mended"+p.secretsNeeded(), resume)
	case plain:
		add("go on"+p.secretsNeeded(), resume)
	default:
		add("go on, at a terminal"+p.secretsNeeded(), resume)
	}
	if recheck {
		add("go on, and run these steps again", resume, redo)
		add("go on, and let them stand (each can have its own answer)", resume, done)
	} else if len(done) > 0 {
		add("go on, if you have seen that the change was made", resume, done)
		add("go on, if it was not, or can be made twice", resume, redo)
	}
	if len(waive) > 0 {
		add("go on although the check fails, wherever it does", resume, waive, because)
	}
	if len(skip) > 0 {
		add("go on without the step", resume, skip, because)
	}
	if path := p.runbook.Path; outcome.Status == journal.RunFailed && p.started.Mode == journal.ModeRun && !strings.HasPrefix(path, config.BuiltinPrefix) {
		add("go on after editing the runbook", resume, []string{"--runbook", step.Quote(path)})
	}
	reversible := func(change journal.Attempt) bool { return !change.Intent.Irreversible }
	if p.started.Mode == journal.ModeRun && slices.ContainsFunc(p.world.History.Changes(), reversible) {
		add("undo what was changed", []string{"belay rollback " + p.started.ID})
	}
	return next
}

func skipFlag(o engine.Obstacle) string { return "--skip " + step.Quote(where(o)) }

// where names the one piece of work that an obstacle is about.
func where(o engine.Obstacle) string { return strings.TrimSuffix(o.Exact+"@"+o.Host, "@") }

// secretsNeeded names the secrets that a resume cannot fetch by itself.
func (p *process) secretsNeeded() string {
	var names []string
	for _, v := range p.runbook.Variables {
		from := p.bound.Sources[v.Name].From
		if p.prepared.world.HoldsSecret(p.bound.Values[v.Name]) && (from == config.FromFlag || from == config.FromPrompt) {
			names = append(names, v.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (it will need " + strings.Join(names, " and ") + " again)"
}
