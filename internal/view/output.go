package view

import (
	"cmp"
	"strings"

	"github.com/belay-run/belay/internal/journal"
)

// maxLineLength is where a line of output is cut for the screen. The journal has all of it.
const maxLineLength = 2000

func (p *Printer) output(a *activity, body *journal.Output) string {
	if a.partial == nil {
		a.partial = map[string]string{}
	}
	a.outputOn = body.On
	lines := strings.Split(a.partial[body.Stream]+string(body.Text), "\n")
	rest := lines[len(lines)-1]
	// A progress bar redraws its line, and only the last drawing counts.
	rest = rest[strings.LastIndexByte(strings.TrimRight(rest, "\r"), '\r')+1:]
	a.partial[body.Stream] = rest[:min(len(rest), 2*maxLineLength)]

	var out strings.Builder
	for _, line := range lines[:len(lines)-1] {
		out.WriteString(p.outputLine(a, line))
	}
	if last := lines[max(len(lines)-2, 0)]; rest != "" || a.lines > p.MaxLines {
		a.doing = Visible(cmp.Or(rest, last))
	}
	return out.String()
}

func (p *Printer) outputLine(a *activity, line string) string {
	lead := p.indent() + p.style.Paint(Dim, oneLine(cmp.Or(a.outputOn, a.key.Host))+" | ")
	switch a.lines++; {
	case p.MaxLines == 0 || a.lines <= p.MaxLines:
		return lead + Visible(line) + "\n"
	case a.lines == p.MaxLines+1:
		return lead + p.style.Paint(Dim, "… belay show has the rest") + "\n"
	}
	return ""
}

// Visible returns what a terminal would end up showing of a line of output, made harmless.
func Visible(line string) string {
	line = strings.TrimRight(line, "\r")
	line = line[strings.LastIndexByte(line, '\r')+1:]
	if len(line) > maxLineLength {
		line = strings.ToValidUTF8(line[:maxLineLength], "") + "…"
	}
	return Harmless(line)
}
