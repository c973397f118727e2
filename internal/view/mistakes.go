package view

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

// Mistakes returns mistakes in files, each with its place and its line. Paths below dir are relative.
func (s Style) Mistakes(diags hcl.Diagnostics, line func(path string, number int) string, dir string) string {
	const most = 100
	var out strings.Builder
	for _, diag := range diags[:min(len(diags), most)] {
		out.WriteString(s.Paint(Red, "error: "))
		if at := diag.Subject; at != nil {
			fmt.Fprintf(&out, "%s:%d:%d: ", oneLine(Relative(dir, at.Filename)), at.Start.Line, at.Start.Column)
		}
		out.WriteString(s.Paint(Bold, oneLine(diag.Summary)) + "\n")
		if at := diag.Subject; at != nil {
			out.WriteString(s.excerpt(line(at.Filename, at.Start.Line), *at))
		}
		if diag.Detail != "" {
			out.WriteString(s.Wrap("  ", diag.Detail))
		}
		out.WriteString("\n")
	}
	if len(diags) > most {
		fmt.Fprintf(&out, "… and %d more.\n", len(diags)-most)
	}
	return out.String()
}

func (s Style) excerpt(line string, at hcl.Range) string {
	if strings.TrimSpace(line) == "" {
		return ""
	}
	const most = 400
	runes := []rune(line)
	runes = runes[:min(len(runes), most)]
	start, end := min(max(at.Start.Column-1, 0), len(runes)), len(runes)
	if at.End.Line == at.Start.Line {
		end = min(max(at.End.Column-1, start), len(runes))
	}
	width := func(text []rune) int { return columns.String(oneLine(string(text))) }
	gutter := fmt.Sprintf("  %d | ", at.Start.Line)
	marks := strings.Repeat(" ", utf8.RuneCountInString(gutter)+width(runes[:start])) + s.Paint(Red, strings.Repeat("^", max(width(runes[start:end]), 1)))
	return s.Paint(Dim, gutter) + oneLine(string(runes)) + "\n" + marks + "\n"
}

// Relative returns path as seen from dir, if it is below it.
func Relative(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
