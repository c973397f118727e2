package cmd

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

func (a *app) runsCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "runs",
		Short: "List the runs, the latest last",
		Long: `List the runs, the latest last. An id begins with the time, in UTC, at which its
run started. A terminal shows only the last 20.`,
		Args: arguments(0, 0, ""),
		RunE: func(*cobra.Command, []string) error {
			store, err := a.store()
			if err != nil {
				return err
			}
			runs, err := store.List()
			switch {
			case err != nil:
				return err
			case a.json:
				for _, run := range runs {
					printJSON(a, run)
				}
			case len(runs) == 0:
				fmt.Fprintln(a.stderr, "There are no runs yet.")
			default:
				return a.printRuns(runs, all || !isTerminal(a.stdout))
			}
			return nil
		},
	}
	command.Flags().BoolVar(&all, "all", false, "list them all on a terminal too")
	return command
}

func (a *app) printRuns(runs []journal.Summary, all bool) error {
	const recent = 20
	if older := len(runs) - recent; older > 0 && !all {
		fmt.Fprintf(a.stdout, "(--all lists %d older ones too)\n", older)
		runs = runs[older:]
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTATUS\tTOOK\tWHAT")
	for _, run := range runs {
		what := strings.Join(strings.Fields(view.Harmless(string(run.Mode)+" "+run.Runbook)), " ")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", view.Harmless(run.ID), view.Harmless(string(run.Status)), view.Elapsed(run.Last.Sub(run.Started)), what)
	}
	return table.Flush()
}
