package cmd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/belay-run/belay/internal/export"
	"github.com/belay-run/belay/internal/journal"
)

// runOrExport is the help on what [app.openRun] takes.
const runOrExport = "RUN is an id, its start or its end, or an export; by default the latest run."

// openRun returns the run or the export that the first of args names, or else the latest run.
func (a *app) openRun(args []string) (journal.Record, error) {
	if len(args) > 0 && a.isExport(args[0]) {
		return export.Open(args[0])
	}
	store, id, err := a.storedRun(args)
	if err != nil {
		return nil, err
	}
	return store.Record(id), nil
}

// isExport reports whether ref is a path and not an id. A stray file cannot stand in for a run.
func (a *app) isExport(ref string) bool {
	if strings.ContainsAny(ref, "./") {
		return true
	} else if _, err := os.Stat(ref); err != nil {
		return false
	}
	_, _, err := a.storedRun([]string{ref})
	return err != nil
}

// storedRun returns the run on this machine that the first of args names, or else the latest.
func (a *app) storedRun(args []string) (store journal.Store, id string, err error) {
	if store, err = a.store(); err == nil {
		id, err = chooseRun(store, args)
	}
	return store, id, err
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

// nameRun says enough of a run for the operator to see whether it is the one that was meant.
func nameRun(run journal.Summary) string {
	if run.Mode == "" {
		return fmt.Sprintf("run %s (%s)", run.ID, run.Status)
	}
	return fmt.Sprintf("%s %s (%s, %s)", run.Mode, run.ID, run.Runbook, run.Status)
}
