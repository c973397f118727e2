package packages

import (
	"context"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/must"
)

// aptState prints what a simulation does not notice, or cannot with no indexes. dpkg keeps its
// journal in updates, which is empty unless it is at work or was interrupted.
const aptState = aptBusy + `if busy; then echo busy; elif ls /var/lib/dpkg/updates 2>/dev/null | grep -Eq '^[0-9]+$'; then echo interrupted; fi
dpkg-query -W -f '${db:Status-Want} ${Package}\n' -- "$@" 2>/dev/null || [ $? -eq 1 ]`

// Foresee asks the manager what it would do for req, and adds to the report what else would change
// and what stands in the way. It returns all the packages that may be removed. It needs root.
func (m Manager) Foresee(ctx context.Context, r step.Reader, req Request, report *step.Report) (removals []string, err error) {
	rehearsal, needed := m.rehearsal(req)
	if !needed {
		return nil, nil
	}
	var busy bool
	if m == Apt {
		refused := len(report.Refusals)
		if busy, err = refuseAptState(ctx, r, req, report); err != nil || len(report.Refusals) > refused {
			return nil, err
		}
	}
	result, err := r.Query(ctx, rehearsal)
	if err != nil {
		return nil, err
	}
	removals, failure := m.Removals(result)
	switch {
	case failure == nil:
		m.describe(req, result, removals, report)
		return removals, nil
	case busy: // it has seen a change half made
		report.Warn("apt cannot tell what else would change until the other program has finished")
		return nil, nil
	case m == Apt:
		return nil, explainApt(ctx, r, req, result, report)
	}
	return nil, fault.Refuse(report, failure)
}

func refuseAptState(ctx context.Context, r step.Reader, req Request, report *step.Report) (busy bool, err error) {
	state, err := must.Query(ctx, r, "dpkg-query", step.Sh(aptState, req.Names...))
	for line := range strings.SplitSeq(state, "\n") {
		switch word, name, _ := strings.Cut(line, " "); word {
		case "busy":
			busy = true
		case "interrupted":
			report.Refuse("dpkg was interrupted, and apt does nothing until that work is finished", "Finish it, which may restart services: dpkg --configure -a")
		case "hold":
			report.Refuse(name+" is on hold", "Somebody meant it to stay as it is. If that is over: "+step.Quote("apt-mark", "unhold", name))
		}
	}
	return busy, err
}

// explainApt refuses a change that failed its rehearsal, unless fresh indexes may make it possible.
func explainApt(ctx context.Context, r step.Reader, req Request, rehearsal step.Result, report *step.Report) error {
	problem := step.Problem{Reason: "apt cannot make this change", Output: rehearsal.Output()}
	unguarded, err := r.Query(ctx, simulation(append([]string{"--ignore-hold"}, Apt.words(req)...)...))
	if err != nil {
		return err
	}
	health, err := r.Query(ctx, simulation("check"))
	switch {
	case err != nil:
		return err
	case unguarded.ExitCode == 0:
		problem.Reason += ": it would change a package that is on hold, or remove an essential one"
		problem.Fix = "See which are on hold: apt-mark showhold"
	case health.ExitCode != 0:
		problem.Reason += ": the packages on the host are not in order"
		problem.Fix = "See what is wrong: apt-get check"
	case !req.Remove:
		report.Warn("with the indexes that it has now, %s", fault.Brief(&problem))
		return nil
	}
	report.Refusals = append(report.Refusals, problem)
	return nil
}

// describe adds the changes that were not asked for.
func (m Manager) describe(req Request, rehearsal step.Result, removals []string, report *step.Report) {
	others := func(names []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(req.Names, name) }), ", ")
	}
	if m == Apt {
		would := readSimulation(rehearsal.Text())
		for _, also := range []struct{ what, names string }{
			{"install", others(would.installs)}, {"change the version of", others(would.replaces)}, {"finish installing", others(would.finishes)},
		} {
			if also.names != "" {
				report.Change("also %s %s", also.what, also.names)
			}
		}
	}
	if names := others(removals); names != "" {
		report.Change("also remove %s, which cannot stay", names)
		report.Risk = step.Outage
	}
}

// simulated is what apt would do, by package.
type simulated struct{ installs, replaces, finishes, removes []string }

// readSimulation reads lines such as "Remv demo-app [1.0]". In brackets is the version that is installed.
func readSimulation(output string) (would simulated) {
	for line := range strings.Lines(output) {
		switch fields := append(strings.Fields(line), "", "", ""); fields[0] {
		case "Remv", "Purg":
			would.removes = append(would.removes, fields[1])
		case "Inst":
			if strings.HasPrefix(fields[2], "[") {
				would.replaces = append(would.replaces, fields[1])
			} else {
				would.installs = append(would.installs, fields[1])
			}
		case "Conf":
			if !slices.Contains(would.installs, fields[1]) && !slices.Contains(would.replaces, fields[1]) {
				would.finishes = append(would.finishes, fields[1])
			}
		}
	}
	return would
}
