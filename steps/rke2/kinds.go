// Package rke2 holds the kinds that bring nodes into an RKE2 cluster and look after its etcd.
package rke2

import (
	"context"
	"errors"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{
		forgetKind(), installKind(), joinKind(), nodeKind(), startKind(),
		backupKind(), healthyKind(), resetKind(), restartKind(), restoreKind(), snapshotKind(),
	}
}

const (
	pollEvery = 2 * time.Second
	// startPatience allows for a node that pulls its images over a slow line.
	startPatience = 15 * time.Minute
)

// repeat makes a write that does no harm when it is made twice, and requires that it succeeds.
func repeat(ctx context.Context, w step.Writer, name string, command step.Command) (step.Result, error) {
	command.Repeatable = true
	return once(ctx, w, name, command)
}

// once makes a write, and requires that it succeeds.
func once(ctx context.Context, w step.Writer, name string, command step.Command) (step.Result, error) {
	result, err := w.Run(ctx, name, command)
	if err == nil {
		err = result.Err(`"` + name + `"`)
	}
	return result, err
}

// refuse turns a [*step.Problem] into a refusal, and returns any other error as it is.
func refuse(report *step.Report, err error) error {
	if problem, ok := errors.AsType[*step.Problem](err); ok && !errors.Is(err, step.ErrTimeout) {
		report.Refusals = append(report.Refusals, *problem)
		return nil
	}
	return err
}

func checkPatience(patience time.Duration) []step.Mistake {
	if patience < time.Second {
		return []step.Mistake{{Arg: "within", Reason: `Give a time of a second or more, such as "15m".`}}
	}
	return nil
}
