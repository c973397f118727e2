package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/journal"
)

// How much of a diagnosis is shown. The journal has all of it.
const (
	mostDetails  = 3
	mostSubjects = 12
	mostFindings = 10
)

// indent is as wide as the number of a fault.
const indent = "   "

// Diagnosis returns the closing words of a run of checks alone.
func (s Style) Diagnosis(d *journal.Diagnosis) string {
	var out strings.Builder
	number := 0
	for _, section := range []struct {
		severity, title string
		paint           Paint
	}{{journal.SeverityError, "What is wrong, causes first:", Red}, {journal.SeverityWarning, "Worth knowing:", Yellow}} {
		faults := slices.DeleteFunc(slices.Clone(d.Faults), func(f journal.Fault) bool { return f.Severity != section.severity })
		if len(faults) > 0 {
			out.WriteString("\n" + s.Paint(section.paint, section.title) + "\n")
		}
		for _, fault := range faults {
			number++
			out.WriteString("\n" + s.fault(number, fault))
		}
	}
	if len(d.Unknowns) > 0 {
		out.WriteString("\n" + s.Paint(Cyan, "Unknown, as it could not be read:") + "\n\n")
		out.WriteString(s.findings(indent+"- ", d.Unknowns, func(f journal.Finding) string {
			return strings.TrimSuffix(strings.ReplaceAll(strings.Join(f.Checks, ", "), "check.", "")+" on "+some(f.About, mostSubjects), " on ")
		}))
	}
	if out.Len() == 0 && d.Held > 0 {
		return "\n" + s.Paint(Green, "No fault was found.") + "\n"
	}
	return out.String()
}

func (s Style) fault(number int, fault journal.Fault) string {
	text := s.findings(fmt.Sprintf("%d. ", number), fault.Findings, func(f journal.Finding) string { return some(f.About, mostSubjects) })
	if fault.Advice != "" {
		text += s.Wrap(indent, string(fault.Advice))
	}
	for _, command := range fault.Commands { // never wrapped, so that it can be copied
		text += indent + s.Paint(Bold, oneLine(string(command))) + "\n"
	}
	return text
}

// findings returns a list, whose first item follows lead.
func (s Style) findings(lead string, findings []journal.Finding, label func(journal.Finding) string) string {
	var out strings.Builder
	for i, f := range findings {
		if i == mostFindings {
			return out.String() + indent + "- " + AndMore(len(findings)-i) + "\n"
		}
		out.WriteString(s.Wrap(lead, strings.TrimPrefix(label(f)+": ", ": ")+string(f.Text)))
		for _, detail := range f.Details[:min(len(f.Details), mostDetails)] {
			out.WriteString(s.Wrap(indent+"  · ", string(detail)))
		}
		if lead = indent + "- "; len(f.Details) > mostDetails {
			out.WriteString(indent + "  · " + AndMore(len(f.Details)-mostDetails) + "\n")
		}
	}
	return out.String()
}
