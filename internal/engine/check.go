package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// site is where a check is made.
type site struct {
	lane    journal.Lane
	scope   *config.Scope
	prefix  string // of the check's name
	cluster string // of the batch, for a guard
	// uncertain says that a plan cannot tell whether the check will hold when it matters.
	uncertain bool
}

// hold makes the checks before or after a step, or a guard, in order, and halts at the first
// that does not hold on all its hosts.
func (r *run) hold(ctx context.Context, at site, checks []*config.Check) *halt {
	for _, check := range checks {
		at := at
		at.scope = at.scope.At(&check.Head)
		name := at.prefix + check.Name
		at.lane.Phase += name
		hosts, stop := r.checkHosts(ctx, at, check)
		if stop != nil && stop.status == journal.Skipped {
			continue
		}
		var ends []*journal.CheckFinished
		if stop != nil {
			ends = append(ends, r.finishCheck(at, identify(check, name, ""), unreadable(stop)))
		} else {
			ends = make([]*journal.CheckFinished, len(hosts))
			r.sideBySide(len(hosts), func(i int) {
				at := at
				if at.lane.Phase += "@" + hosts[i]; check.Role == journal.RoleGuard {
					at.scope = at.scope.WithHost(hosts[i])
				}
				ends[i] = r.check(ctx, at, check, hosts[i])
			})
		}
		if ctx.Err() != nil {
			return interrupted()
		}
		if i := slices.IndexFunc(ends, fails); i >= 0 {
			return &halt{
				status: journal.Failed, cause: journal.CauseCheck, check: name, open: true,
				summary: "the check " + name + " did not hold",
			}
		}
	}
	return nil
}

// fails reports whether a check counts against the run.
func fails(end *journal.CheckFinished) bool {
	return end.Status != journal.OK && end.Status != journal.Skipped && !end.Waived && end.Severity == journal.SeverityError
}

func (r *run) checkHosts(ctx context.Context, at site, check *config.Check) ([]string, *halt) {
	if check.Role != journal.RoleGuard || at.scope.WhenIsFixed(&check.Head) {
		if stop := r.when(at.scope, &check.Head); stop != nil {
			return nil, stop
		}
	}
	var subjects config.Subjects
	var err error
	switch {
	case check.HasSubject():
		subjects, err = at.scope.Subjects(&check.Head)
	case check.Role == journal.RoleGuard:
		subjects, err = at.scope.DefaultSubjects(check, at.cluster)
	default:
		subjects.Hosts = []string{at.lane.Host}
	}
	if check.Role != journal.RoleGuard {
		at.cluster = r.World.Inventory.ClusterOf(at.lane.Host)
	}
	if err == nil {
		subjects.Hosts, err = at.scope.Candidates(&check.Head, subjects.Hosts, at.cluster)
	}
	switch {
	case err != nil:
		return nil, r.failure(err)
	case len(subjects.Hosts) == 0:
		return nil, failed(journal.CauseRunbook, step.Problem{
			Reason: "it has no host to look at", Fix: "give it a host, or a when that says where it is not needed",
		})
	case !subjects.Any:
		return subjects.Hosts, nil
	}
	// Recorded under a key of its own, so that it is not taken for the step's choice.
	lane := at.lane
	lane.Step += " " + lane.Phase
	lane.Attempt = 0
	host, stop := r.firstToAnswer(ctx, lane, subjects.Hosts, check.Kind)
	return []string{host}, stop
}

// checkBlock looks and reports. Whatever it finds, the run goes on.
func (r *run) checkBlock(ctx context.Context, f frame, check *config.Check, rd round) {
	results := make([]config.Result, len(rd.hosts))
	undecided := make([]bool, len(rd.hosts))
	ends := make([]journal.CheckFinished, len(rd.hosts))
	r.sideBySide(len(rd.hosts), func(i int) {
		host := rd.hosts[i]
		key, scope := rd.on(host)
		record, ok := r.pastCheck(key)
		if stop := r.leftOut(f, check, key); !ok && (stop != nil || r.survey != nil) {
			record.Status = journal.Skipped
		} else if !ok {
			at := site{lane: journal.Lane{Key: key}, scope: scope, prefix: f.address, uncertain: r.uncertain(host)}
			record = journal.CheckRecord{CheckFinished: *r.check(r.patience(ctx, f), at, check, host)}
			undecided[i] = record.Status == journal.Unknown && record.Severity == ""
		}
		if r.patience(ctx, f).Err() != nil && !ok {
			r.note(interrupted(), "", key)
		} else if fails(&record.CheckFinished) {
			r.note(&halt{status: journal.Failed, cause: journal.CauseCheck, check: record.Name}, "", key)
		}
		ends[i] = record.CheckFinished
		results[i] = config.Result{Host: host, Status: record.Status, Outputs: r.Config.DecodeOutputs(check.Kind, record.Outputs, record.Masked)}
	})
	r.checks = append(r.checks, slices.DeleteFunc(ends, func(end journal.CheckFinished) bool { return end.Status == journal.Skipped })...)
	if f.scope.Record(check, results...); slices.Contains(undecided, true) {
		f.scope.RecordUndecided(check)
	}
}

// pastCheck returns what an earlier process found, if that still stands. Later steps may have
// been chosen by it. A check that failed the run, or could not look, is made again.
func (r *run) pastCheck(key journal.Key) (journal.CheckRecord, bool) {
	record, ok := r.history.Check(key)
	stale := fails(&record.CheckFinished) || record.Status == journal.Unknown || record.Status == journal.Skipped || record.Masked && record.Status == journal.OK
	return record, ok && (!stale || r.survey != nil)
}

func identify(check *config.Check, name, host string) journal.Check {
	return journal.Check{Name: name, Role: check.Role, Kind: check.Kind.Name, On: host}
}

// check makes one check on one host, polling for as long as it says to wait.
func (r *run) check(ctx context.Context, at site, check *config.Check, host string) *journal.CheckFinished {
	id := identify(check, at.prefix+check.Name, host)
	if stop := r.when(at.scope, &check.Head); stop != nil {
		return r.finishCheck(at, id, unreadable(stop))
	}
	j, err := r.evaluate(at.scope, &check.Head, &check.Call, at.lane)
	if err != nil {
		return r.finishCheck(at, id, unreadable(r.failure(err)))
	}
	r.record(at.lane, &journal.CheckStarted{Check: id})
	options, opening := j.options, j.door(host)
	if opening.Quiet, opening.Hasty = true, r.planning; r.planning {
		options.Wait = 0
	}
	d := r.World.Open(at.lane, opening)
	var end *journal.CheckFinished
	every := min(max(options.Wait/20, 100*time.Millisecond), 2*time.Second)
	waiting := journal.Waiting{Check: id}
	_, err = d.Poll(ctx, every, options.Wait, func() (bool, error) {
		end = r.judge(ctx, at.scope, check, j, d)
		over := end.Status == journal.OK || options.Wait == 0 || undecidable(end)
		if !over && len(end.Problems) > 0 && end.Problems[0].Reason != waiting.Reason {
			waiting.Reason = end.Problems[0].Reason
			r.record(at.lane, new(waiting))
		}
		return over, nil
	})
	if errors.Is(err, door.ErrUnrecorded) {
		end.Status, end.Cause, end.Summary = journal.Unknown, journal.CauseUnrecorded, journal.Text(err.Error())
	}
	if undecidable(end) {
		return r.finishCheck(at, id, end)
	}
	end.Severity = options.Severity
	if err != nil { // the last look stands
		end.Summary = "the wait was cut short"
	} else if options.Wait > 0 && end.Status != journal.OK {
		end.Summary = journal.Text("waited " + options.Wait.String())
	}
	return r.finishCheck(at, id, end)
}

// undecidable reports whether a replay lacks the facts for a check, which then stops nothing.
func undecidable(end *journal.CheckFinished) bool { return end.Cause == journal.CauseUnrecorded }

// judge looks once.
func (r *run) judge(ctx context.Context, scope *config.Scope, check *config.Check, j job, d *door.Door) *journal.CheckFinished {
	found, err := j.look(ctx, d, true)
	if err != nil {
		return unreadable(r.failure(err))
	}
	end := &journal.CheckFinished{
		Status: journal.OK, Summary: journal.Text(found.Summary), Warnings: door.RecordReport(found.Report).Warnings, Outputs: found.Outputs,
	}
	scope = scope.WithSelf(r.Config.DecodeOutputs(check.Kind, found.Outputs, false))
	problems := found.Refusals
	if !j.options.ExpectsPossible() && len(found.Changes) > 0 {
		problems = append(problems, step.Problem{Reason: journal.NotAsItShouldBe, Expected: "nothing to do", Seen: "needs to:" + listChanges(found.Changes)})
	}
	if len(problems) == 0 {
		verdict, err := condition(scope, check, d)
		if err != nil {
			return unreadable(r.failure(err))
		} else if verdict.Holds {
			return end
		}
		problems = []step.Problem{{Reason: journal.ConditionIsFalse, Expected: verdict.Expected, Seen: verdict.Seen}}
	}
	end.Status, end.Cause = journal.Failed, journal.CauseCheck
	// Advice that cannot be evaluated must not hide what was found.
	advice, err := scope.Advice(check)
	if err != nil {
		for _, mistake := range r.failure(err).problems {
			end.Warnings = append(end.Warnings, "its message or fix cannot be given: "+mistake.Reason)
		}
	}
	if advice.Message != "" {
		problems = append([]step.Problem{{Reason: advice.Message}}, problems...)
	}
	if end.Problems = door.RecordProblems(problems...); advice.Fix != "" {
		door.RecordFix(&end.Problems[len(problems)-1], scope.Fix(check, advice.Fix))
	}
	return end
}

// condition judges a check's condition, on the record if it rests on a secret.
func condition(scope *config.Scope, check *config.Check, d *door.Door) (verdict config.Verdict, err error) {
	source := scope.SecretCondition(check)
	if source == "" {
		return scope.Judge(check)
	}
	verdict.Holds, err = d.Condition(source, func() (_ bool, err error) {
		verdict, err = scope.Judge(check)
		return verdict.Holds, err
	})
	return verdict, err
}

// unreadable is the end of a check that could not be made. It is never taken to hold.
func unreadable(h *halt) *journal.CheckFinished {
	end := &journal.CheckFinished{Status: journal.Unknown, Summary: journal.Text(h.summary), Cause: h.cause, Problems: h.problems}
	if h.status == journal.Skipped {
		end.Status = journal.Skipped
	} else if h.status != journal.Unknown {
		end.Severity = journal.SeverityError
	}
	return end
}

func (r *run) finishCheck(at site, id journal.Check, end *journal.CheckFinished) *journal.CheckFinished {
	end.Check = id
	if at.uncertain && end.Status != journal.OK && end.Status != journal.Skipped && end.Cause != journal.CauseUnreachable {
		end.Status, end.Severity, end.Summary = journal.Unknown, "", "it does not hold now, but earlier steps may change that"
		withoutAdvice(end.Problems)
	}
	end.Waived = fails(end) && r.history.Answered(journal.AskWaive, id.Name)
	r.record(at.lane, end)
	return end
}

func listChanges(changes []step.Change) string {
	if len(changes) == 1 {
		return " " + changes[0].Summary
	}
	var list string
	for _, change := range changes {
		list += "\n- " + change.Summary
	}
	return list
}
