package cmd

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show [RUN]",
		Short: "Show one run in full",
		Long: `Show a run's record: its variables, each step and check with its time and
output, and who answered what. RUN is an id, or its start or its end, and by
default the latest run. A damaged journal is shown as far as it can be read, and
the exit status is then 1.`,
		Args: arguments(0, 1, ""),
		RunE: func(_ *cobra.Command, args []string) error {
			store, err := a.store()
			if err != nil {
				return err
			}
			id, err := chooseRun(store, args)
			if err != nil {
				return err
			}
			return a.show(store, id)
		},
	}
}

// chooseRun returns the run that args name, or else the latest.
func chooseRun(store journal.Store, args []string) (string, error) {
	if len(args) > 0 {
		return store.Find(args[0])
	}
	runs, err := store.List()
	if err != nil {
		return "", err
	} else if len(runs) == 0 {
		return "", errors.New("there are no runs yet")
	}
	return runs[len(runs)-1].ID, nil
}

func (a *app) show(store journal.Store, id string) error {
	printer := view.NewPrinter(a.stdout, styleOf(a.stdout))
	printer.Record = true
	visit := printer.Observe
	if a.json {
		visit = func(e journal.Event) { printJSON(a, e) }
	}
	extent, err := store.Read(id, visit)
	if err != nil {
		return err
	}
	if !a.json {
		printer.Unfinished(store.Summary(id))
	}
	for _, damage := range extent.Damage {
		a.complain(fmt.Errorf("%s: %w", store.Path(id), damage))
	}
	if len(extent.Damage) > 0 {
		return exitFailed
	} else if extent.LastSeq == 0 {
		return fmt.Errorf("%s is empty: the run was killed before it had begun", store.Path(id))
	}
	return nil
}
