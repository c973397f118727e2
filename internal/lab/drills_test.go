package lab_test

import (
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/lab"
)

// drill plays a scenario without its run number omitted, if any, and returns the verdicts against it.
func drill(t *testing.T, scenario lab.Scenario, omitted int) []lab.Verdict {
	t.Helper()
	site, c := labsite.Break(t, scenario)
	for i, run := range scenario.Runs {
		if run.Before != nil {
			run.Before(c)
		}
		switch {
		case i == omitted && run.Instead != nil:
			if err := run.Instead(c); err != nil {
				t.Fatal(err)
			}
		case i == omitted:
		case omitted < 0:
			if played := labsite.Play(site, run).Is(labsite.Expected(run)); run.Heed != nil {
				must(run.Heed(c, labsite.Findings(played)))(t)
			}
		default:
			labsite.Play(site, run) // which may well refuse to go on
		}
	}
	verdicts := must(scenario.Judge(t.Context(), c))(t)
	return slices.DeleteFunc(verdicts, func(v lab.Verdict) bool { return v.OK })
}

func TestEveryDrillNeedsItsWholeRemedy(t *testing.T) {
	for _, scenario := range lab.Scenarios() {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			if flaws := drill(t, scenario, -1); len(flaws) > 0 {
				t.Errorf("after the remedy the judge finds %+v", flaws)
			}
			if len(scenario.RKE2) > 0 { // its runs are long, so all are left out at once
				scenario.Runs = scenario.Runs[:1]
			}
			for i, run := range scenario.Runs {
				if len(drill(t, scenario, i)) == 0 {
					t.Errorf("the judge is content without %s", run.Runbook)
				}
			}
		})
	}
}
