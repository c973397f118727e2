package cmd

import (
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

// liveLines is how much of one command's output scrolls past on a terminal.
const liveLines = 200

// display shows runs as they happen.
type display struct {
	screen  *view.Screen
	printer *view.Printer
	observe func(journal.Event)
	close   func()
}

// newDisplay starts a display. now is the clock of the events, and asked says that questions
// appear on standard output too.
func (a *app) newDisplay(now func() time.Time, asked bool) display {
	var size func() (int, int)
	// Lines of the log would land in the middle of the status.
	if !a.json && canRedraw(a.stdout) && !a.log.IsLevelEnabled(logrus.InfoLevel) {
		size = func() (int, int) { return sizeOf(a.stdout) }
	}
	screen := view.NewScreen(a.stdout, size)
	printer := view.NewPrinter(screen, styleOf(a.stdout))
	if printer.Asked = asked; size != nil {
		printer.MaxLines = liveLines
	}
	return display{
		screen: screen, printer: printer,
		close: sync.OnceFunc(screen.Watch(func(most int) []string { return printer.Status(now(), most) })),
		observe: func(e journal.Event) {
			if a.logEvent(e); a.json {
				printJSON(a, e)
			} else {
				printer.Observe(e)
			}
		},
	}
}

// say prints a remark of belay's own while a display is up.
func (a *app) say(d display, text string) {
	if isTerminal(a.stdout) && !a.json {
		fmt.Fprint(d.screen, styleOf(a.stdout).Wrap("", text))
	} else {
		fmt.Fprintln(a.stderr, text)
	}
}
