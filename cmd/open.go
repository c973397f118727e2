package cmd

import "github.com/belay-run/belay/internal/journal"

// openRun returns the run that the first of args names, or else the latest.
func (a *app) openRun(args []string) (journal.Record, error) {
	store, err := a.store()
	if err != nil {
		return nil, err
	}
	id, err := chooseRun(store, args)
	return store.Record(id), err
}
