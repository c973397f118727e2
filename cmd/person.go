package cmd

import (
	"context"
	"os"

	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/view"
)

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
