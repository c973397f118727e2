package cmd

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/term"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/view"
)

// liveLines is how much of one command's output scrolls past on a terminal.
const liveLines = 200

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canRedraw reports whether f is a terminal that knows colours and cursor movements.
func canRedraw(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }

func sizeOf(f *os.File) (width, height int) {
	width, height, err := term.GetSize(int(f.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		return 80, 24
	}
	return width, height
}

func styleOf(f *os.File) view.Style {
	if !isTerminal(f) {
		return view.Style{}
	}
	width, _ := sizeOf(f)
	return view.Style{Colour: canRedraw(f) && os.Getenv("NO_COLOR") == "", Width: width}
}

// proseStyle is for text that is only ever read by people, which is wrapped even in a pipe.
func proseStyle(f *os.File) view.Style {
	style := styleOf(f)
	if style.Width == 0 || style.Width > 100 {
		style.Width = 80
	}
	return style
}

// printJSON writes value as one line.
func printJSON[T any](a *app, value T) {
	if err := json.NewEncoder(a.stdout).Encode(value); err != nil {
		a.log.Debugf("print: %v", err) // a closed pipe must not stop a run
	}
}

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

// person returns who answers questions: the operator if standard input is a terminal. Questions go
// to that terminal even when the output is piped. done releases it.
func (a *app) person(d display, stop <-chan struct{}) (_ prompt.Person, done func()) {
	if !isTerminal(a.stdin) {
		return prompt.Nobody{}, func() {}
	}
	out, done := a.stderr, func() {}
	if !isTerminal(out) {
		tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
		if err != nil {
			return prompt.Nobody{}, done
		}
		out, done = tty, func() { _ = tty.Close() } // it holds no buffer
	}
	return impatient{view.NewKeyboard(a.stdin, out, styleOf(out), d.screen), stop}, done
}

// impatient gives up the question that is open at the first Ctrl-C. Later questions, which come
// from always steps, are asked as usual.
type impatient struct {
	prompt.Person
	stop <-chan struct{}
}

func (p impatient) Ask(ctx context.Context, q prompt.Question) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	select {
	case <-p.stop:
	default:
		go func() {
			select {
			case <-p.stop:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return p.Person.Ask(ctx, q)
}
