// Package must runs commands for which any exit status but 0 is a failure. The error is then a
// [*step.Problem] that carries the output.
package must

import (
	"context"

	"github.com/belay-run/belay/engine/step"
)

// Query returns what a command printed, less the white space around it. what names it in an error.
func Query(ctx context.Context, r step.Reader, what string, c step.Command) (string, error) {
	result, err := r.Query(ctx, c)
	if err != nil {
		return "", err
	}
	return result.Text(), result.Err(what)
}

// Run makes the write called name, which goes on from "the command to".
func Run(ctx context.Context, w step.Writer, name string, c step.Command) (step.Result, error) {
	result, err := w.Run(ctx, name, c)
	if err != nil {
		return result, err
	}
	return result, result.Err("the command to " + name)
}

// Ensure is [Run] for a write that does no harm when it is made twice, and so is made again if its
// outcome is lost.
func Ensure(ctx context.Context, w step.Writer, name string, c step.Command) (step.Result, error) {
	c.Repeatable = true
	return Run(ctx, w, name, c)
}
