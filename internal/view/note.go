package view

import (
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/journal"
)

// note shows an operator's remark. It has its date, since it may come days after the run.
func (p *Printer) note(body *journal.Note) string {
	head := fmt.Sprintf("by %s, on %s:", oneLine(body.By), p.now.UTC().Format(time.DateOnly))
	return p.line(Bold, "note", head) + p.style.Wrap(p.indent(), string(body.Text))
}
