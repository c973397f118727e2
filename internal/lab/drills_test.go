package lab_test

import (
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/lab"
)

// drill plays a scenario with the given runs as its remedy, and returns the verdicts against it.
func drill(t *testing.T, scenario lab.Scenario, runs []lab.Run) []lab.Verdict {
	t.Helper()
	site, c := labsite.Start(t, scenario.Options())
	if err := scenario.Break(c); err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		site.Run(run.Runbook, run.Vars...).Done()
	}
	verdicts := must(scenario.Judge(t.Context(), c))(t)
	return slices.DeleteFunc(verdicts, func(v lab.Verdict) bool { return v.OK })
}

func TestEveryDrillNeedsItsWholeRemedy(t *testing.T) {
	for _, scenario := range lab.Scenarios() {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			if flaws := drill(t, scenario, scenario.Runs); len(flaws) > 0 {
				t.Errorf("after the remedy the judge finds %+v", flaws)
			}
			for i, run := range scenario.Runs {
				if len(drill(t, scenario, slices.Delete(slices.Clone(scenario.Runs), i, i+1))) == 0 {
					t.Errorf("the judge is content without %s", run.Runbook)
				}
			}
		})
	}
}
