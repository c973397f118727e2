package cmd

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/view"
)

func (a *app) validateCommand() *cobra.Command {
	var sources launch.Sources
	command := &cobra.Command{
		Use:   "validate RUNBOOK...",
		Short: "Find the mistakes in runbooks, without connecting",
		Long: `Check runbooks, and the inventory if there is one. A variable that is given no
value is checked by its type alone.`,
		Args: arguments(1, math.MaxInt, whichRunbook),
		RunE: func(_ *cobra.Command, args []string) error {
			var verdict error
			for _, sources.Runbook = range args {
				err := a.env().Validate(sources)
				if err != nil {
					verdict = exitUsage
				}
				switch {
				case a.json:
					printJSON(a, a.validation(sources.Runbook, err))
				case err != nil:
					a.complain(err)
				default:
					fmt.Fprintf(a.stdout, "%s is valid\n", view.Harmless(sources.Runbook))
				}
			}
			return verdict
		},
	}
	addSources(command.Flags(), &sources)
	return command
}

type validation struct {
	Runbook  string    `json:"runbook"`
	Valid    bool      `json:"valid"`
	Mistakes []mistake `json:"mistakes,omitempty"`
}

type mistake struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Summary string `json:"summary"`
	Detail  string `json:"detail,omitempty"`
}

func (a *app) validation(runbook string, err error) validation {
	result := validation{Runbook: runbook, Valid: err == nil}
	if input, ok := errors.AsType[*launch.InputError](err); ok {
		for _, diag := range input.Mistakes {
			m := mistake{Summary: a.secrets.Mask(diag.Summary), Detail: a.secrets.Mask(diag.Detail)}
			if at := diag.Subject; at != nil {
				m.File, m.Line, m.Column = view.Relative(a.dir, at.Filename), at.Start.Line, at.Start.Column
			}
			result.Mistakes = append(result.Mistakes, m)
		}
	}
	return result
}
