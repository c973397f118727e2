// Package basic holds the kinds that make sense on any host: commands, files, services,
// packages, reboots, network checks and steps that a person does.
package basic

import (
	"context"
	"fmt"

	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{
		assertKind(), commandKind(), fetchKind(), fileKind(), httpKind(),
		manualKind(), packageKind(), rebootKind(), serviceKind(), tcpKind(),
	}
}

// mistakes gathers what a Validate method finds.
type mistakes []step.Mistake

func (m *mistakes) add(arg, format string, args ...any) {
	*m = append(*m, step.Mistake{Arg: arg, Reason: fmt.Sprintf(format, args...)})
}

// query returns what a command that must succeed printed. what names it in an error.
func query(ctx context.Context, r step.Reader, what string, c step.Command) (string, error) {
	result, err := r.Query(ctx, c)
	if err != nil {
		return "", err
	}
	return result.Text(), result.Err(what)
}

// runRepeatable makes a write that must succeed and does no harm when made twice.
func runRepeatable(ctx context.Context, w step.Writer, name string, c step.Command) error {
	c.Repeatable = true
	result, err := w.Run(ctx, name, c)
	if err != nil {
		return err
	}
	return result.Err("the command to " + name)
}

const useSudo = "Set sudo = true on the step or the host."

// requireRoot adds a refusal unless the step runs as root. doing is "rebooting" or the like.
func requireRoot(ctx context.Context, r step.Reader, report *step.Report, doing string) error {
	uid, err := query(ctx, r, "id", step.Exec("id", "-u"))
	if err == nil && uid != "0" {
		report.Refuse(doing+" needs root", useSudo)
	}
	return err
}
