package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/view"
)

// status is an exit status. As an error, it says that all there is to say has been printed.
type status int

const (
	exitFailed      status = 1
	exitUsage       status = 2
	exitChanges     status = 3
	exitPaused      status = 4
	exitInterrupted status = 130
)

func (s status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// ended returns the error that stands for how a run ended.
func ended(result launch.Result, err error) error {
	switch {
	case err != nil:
		return err
	case result.Status == journal.RunDone:
		return nil
	case result.Status == journal.RunPaused:
		return exitPaused
	case result.Status == journal.RunInterrupted:
		return exitInterrupted
	}
	return exitFailed
}

// exit reports a command's error and returns its exit status. Whatever a run meets is on its
// record and comes here as a status, so any other error means that nothing ran.
func (a *app) exit(err error) int {
	if err == nil {
		return 0
	} else if s, ok := errors.AsType[status](err); ok {
		return int(s)
	} else if errors.Is(err, context.Canceled) {
		return int(exitInterrupted)
	}
	a.complain(err)
	return int(exitUsage)
}

// complain prints an error.
func (a *app) complain(err error) {
	style := styleOf(a.stderr)
	input, ok := errors.AsType[*launch.InputError](err)
	if !ok {
		fmt.Fprint(a.stderr, style.Wrap(style.Paint(view.Red, "error: "), a.secrets.Mask(err.Error())))
		return
	}
	// Masked before it is wrapped, which could break a secret in two.
	for _, mistake := range input.Mistakes {
		mistake.Summary, mistake.Detail = a.secrets.Mask(mistake.Summary), a.secrets.Mask(mistake.Detail)
	}
	line := func(path string, number int) string { return a.secrets.Mask(input.Line(path, number)) }
	fmt.Fprint(a.stderr, style.Mistakes(input.Mistakes, line, a.dir))
}

// warn prints an error that has no effect on the exit status, if there is one.
func (a *app) warn(err error) {
	if style := styleOf(a.stderr); err != nil {
		fmt.Fprint(a.stderr, style.Wrap(style.Paint(view.Yellow, "warning: "), a.secrets.Mask(err.Error())))
	}
}
