// Package diagnosis sums up a run of checks: each thing that is wrong once, however many hosts
// have it, under the commands that mend it.
package diagnosis

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lists"
)

// Result is how a check block ended on one host.
type Result struct {
	journal.CheckFinished
	About   string // the host or cluster that was judged, or empty for the whole site
	Address string // of the host, if the inventory gives it
}

// Of sums up results, which are in the runbook's order. Its commands carry flags.
func Of(results []Result, flags []Flag) *journal.Diagnosis {
	d := new(journal.Diagnosis)
	var failed, unknown []Result
	for _, r := range results {
		switch {
		case r.Status == journal.OK:
			d.Held++
		case r.Status == journal.Unknown:
			unknown = append(unknown, r)
		case r.Status == journal.Failed && r.Severity != journal.SeverityInfo && !r.Waived:
			failed = append(failed, r)
		}
	}
	for _, same := range groupBy(failed, Result.remedy) {
		d.Faults = append(d.Faults, faultOf(same, flags))
	}
	d.Unknowns = unknowns(unknown)
	return d
}

func faultOf(results []Result, flags []Flag) journal.Fault {
	fault := journal.Fault{Severity: journal.SeverityWarning}
	var hosts []string
	for _, r := range results {
		if hosts = lists.AppendNew(hosts, r.On); r.Severity != fault.Severity {
			fault.Severity = journal.SeverityError
		}
	}
	for _, same := range groupBy(results, func(r Result) [2]string { return [2]string{r.Name, r.anonymous(r.reason())} }) {
		fault.Findings = append(fault.Findings, findingOf(same))
	}
	fix := results[0].fixFor(hosts)
	fault.Advice, fault.Commands = fix.Advice, render(fix.Commands, flags)
	return fault
}

// unknowns groups the checks that could not look by their reason. All that a host's first reason
// explains, such as that it is down, goes under that one.
func unknowns(results []Result) []journal.Finding {
	first := map[string]Result{}
	for i, r := range results {
		earlier, seen := first[r.On]
		if !seen {
			first[r.On] = r
		} else if strings.Contains(r.reason(), earlier.reason()) {
			results[i].Problems, results[i].Summary = earlier.Problems, earlier.Summary
		}
	}
	type kin struct {
		reason  string
		cluster bool // so that clusters and hosts are not named in one breath
	}
	var findings []journal.Finding
	for _, same := range groupBy(results, func(r Result) kin { return kin{r.anonymous(r.reason()), r.About != r.On && r.About != ""} }) {
		findings = append(findings, findingOf(same))
	}
	return findings
}

// findingOf merges results whose reasons differ at most in the name or address of their host.
func findingOf(results []Result) journal.Finding {
	first := results[0]
	finding := journal.Finding{Text: journal.Text(first.reason())}
	for _, r := range results {
		if finding.Checks = lists.AppendNew(finding.Checks, r.Name); r.About != "" {
			finding.About = lists.AppendNew(finding.About, r.About)
		}
		if r.reason() != first.reason() {
			finding.Text = journal.Text(first.anonymous(first.reason()))
		}
		for _, problem := range r.Problems[min(1, len(r.Problems)):] {
			if problem.Reason != journal.ConditionIsFalse && problem.Reason != journal.NotAsItShouldBe {
				finding.Details = lists.AppendNew(finding.Details, journal.Text(wording(problem)))
			}
		}
	}
	return finding
}

// reason returns what is wrong, in one line.
func (r Result) reason() string {
	if len(r.Problems) == 0 {
		return oneLine(string(r.Summary))
	}
	return wording(r.Problems[0])
}

// wording prefers what was seen to a reason that only says that the check does not hold.
func wording(p journal.Problem) string {
	switch p.Reason {
	case journal.NotAsItShouldBe:
		return "it " + oneLine(string(p.Seen))
	case journal.ConditionIsFalse:
		return "it is false that " + oneLine(string(p.Expected))
	}
	return oneLine(string(p.Reason))
}

var lineBreaks = strings.NewReplacer(":\n- ", ": ", "\n- ", "; ", ",\n", ", ", "\n", "; ")

func oneLine(text string) string { return lineBreaks.Replace(strings.TrimSpace(text)) }

// word matches what may be a host's name, or its address with a port.
var word = regexp.MustCompile(`\[[\w:.%]+\]:\d+|[\pL\pN_]([\pL\pN_.:-]*[\pL\pN_])?`)

var port = regexp.MustCompile(`:\d+$`)

// anonymous returns text with "each" for the name and the address of the result's host.
func (r Result) anonymous(text string) string {
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if bare := strings.Trim(port.ReplaceAllString(found, ""), "[]"); bare == r.On || bare == r.Address {
			return "each"
		}
		return found
	})
}

// remedy is the same for results that one fix mends. With no fix, each check stands alone.
func (r Result) remedy() string {
	if fix := r.fixFor(nil); fix.Advice != "" || len(fix.Commands) > 0 {
		return fmt.Sprintf("%q", fix)
	}
	return r.Name
}

// groupBy divides items by their keys, in the order in which those first occur.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := places[k]; !seen {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], item)
	}
	return groups
}
