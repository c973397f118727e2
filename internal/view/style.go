// Package view shows events and mistakes to people. All text from users and hosts passes
// through [Harmless] on its way to a terminal.
package view

import (
	"strings"

	"github.com/clipperhouse/displaywidth"
)

// columns measures text as a terminal shows it, where colours take no room.
var columns = displaywidth.Options{ControlSequences: true}

// Style says what the output can do. The zero value is plain lines of any length.
type Style struct {
	Colour bool
	Width  int // at which prose is wrapped; 0 for never
}

// Paint is a colour or an emphasis.
type Paint string

// The paints.
const (
	Plain  Paint = ""
	Bold   Paint = "1"
	Dim    Paint = "2"
	Red    Paint = "1;31"
	Green  Paint = "32"
	Yellow Paint = "33"
	Cyan   Paint = "36"
)

// Paint returns text in a colour, if the style has colours.
func (s Style) Paint(p Paint, text string) string {
	if !s.Colour || p == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(p) + "m" + text + "\x1b[m"
}

// Wrap returns harmless text as whole lines, the first after lead and the others indented as far.
func (s Style) Wrap(lead, text string) string {
	indent := columns.String(lead)
	var lines []string
	for line := range strings.SplitSeq(strings.TrimRight(Harmless(text), "\n"), "\n") {
		lines = append(lines, fold(line, s.Width-indent)...)
	}
	return strings.TrimRight(lead+strings.Join(lines, "\n"+strings.Repeat(" ", indent)), " ") + "\n"
}

// fold breaks a line at spaces only, so that names, flags and paths can still be copied.
func fold(line string, width int) []string {
	var lines []string
	for width >= 20 && columns.String(line) > width {
		at := strings.LastIndexByte(columns.TruncateString(line, width+1, ""), ' ')
		if margin := len(line) - len(strings.TrimLeft(line, " ")); at <= margin {
			if at = strings.IndexByte(line[margin:], ' '); at < 0 {
				break
			}
			at += margin
		}
		lines, line = append(lines, line[:at]), line[at+1:]
	}
	return append(lines, line)
}

// Diff returns a unified diff, indented and in colour.
func (s Style) Diff(indent, diff string) string {
	var out strings.Builder
	for line := range strings.Lines(Harmless(diff)) {
		line = strings.TrimSuffix(line, "\n")
		out.WriteString(indent + s.Paint(DiffPaint(line), line) + "\n")
	}
	return out.String()
}

// DiffPaint returns the colour of a line of a unified diff.
func DiffPaint(line string) Paint {
	switch {
	case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "@@"):
		return Dim
	case strings.HasPrefix(line, "+"):
		return Green
	case strings.HasPrefix(line, "-"):
		return "31"
	}
	return Plain
}
