package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
)

// ErrNotKnownYet reports that an expression needs the result of a step that has not run.
var ErrNotKnownYet = errors.New("it depends on what an earlier step will do")

func mistake(at hcl.Range, summary, detail string, args ...any) hcl.Diagnostics {
	diag := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: strings.TrimSpace(fmt.Sprintf(detail, args...))}
	if at.Filename != "" {
		diag.Subject = &at
	}
	return hcl.Diagnostics{diag}
}

// lineOf returns the place of a line whose text is not at hand.
func lineOf(path string, line int) hcl.Range {
	start := hcl.Pos{Line: line, Column: 1, Byte: line} // the byte only orders mistakes
	return hcl.Range{Filename: path, Start: start, End: start}
}

// outcome makes one error of an evaluation's mistakes and whether its value is known.
func outcome(diags hcl.Diagnostics, known bool) error {
	switch {
	case diags.HasErrors():
		return diags
	case !known:
		return ErrNotKnownYet
	}
	return nil
}

// Diagnostics returns the mistakes that err stands for. That a value is not known yet is none.
func Diagnostics(err error) hcl.Diagnostics {
	if diags, ok := errors.AsType[hcl.Diagnostics](err); ok || err == nil || errors.Is(err, ErrNotKnownYet) {
		return diags
	}
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: err.Error()}}
}

// Tidy sorts mistakes by place, and keeps one of those that say the same of the same place.
func Tidy(diags hcl.Diagnostics) hcl.Diagnostics {
	place := func(d *hcl.Diagnostic) hcl.Range { return *cmp.Or(d.Subject, &hcl.Range{}) }
	compare := func(a, b *hcl.Diagnostic) int {
		return cmp.Or(
			cmp.Compare(place(a).Filename, place(b).Filename),
			cmp.Compare(place(a).Start.Byte, place(b).Start.Byte),
			cmp.Compare(a.Summary, b.Summary))
	}
	diags = slices.SortedStableFunc(slices.Values(diags), compare)
	return slices.CompactFunc(diags, func(a, b *hcl.Diagnostic) bool {
		return compare(a, b) == 0 && (a.Subject != nil || a.Detail == b.Detail)
	})
}

// Suggest returns a sentence that offers the choice nearest to given, or else lists the choices
// if they are few.
func Suggest(given string, choices []string) string {
	choices = slices.Compact(slices.Sorted(slices.Values(choices)))
	if offer := didYouMean(given, choices); offer != "" || len(choices) == 0 || len(choices) > 30 {
		return offer
	}
	return "The choices are " + strings.Join(choices, ", ") + "."
}

// didYouMean offers the choice closest to given, if a slip explains the difference.
func didYouMean(given string, choices []string) string {
	best, bestDistance := "", min(len(given)/3+1, 3)+1
	for _, choice := range choices {
		distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(choice), nil)
		if len(given) > 2 && strings.HasPrefix(choice, given) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(choice) {
			best, bestDistance = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("Did you mean %q?", best)
}

func sortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }

// sentence makes a sentence of an error's text.
func sentence(err error) string {
	text := strings.TrimSuffix(err.Error(), ".")
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
