package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/view"
)

type pruneFlags struct {
	olderThan                 moment
	dryRun, yes, leaveOnHosts bool
	hosts                     runFlags
}

func (a *app) pruneCommand() *cobra.Command {
	var flags pruneFlags
	command := &cobra.Command{
		Use:   "prune --older-than WHEN",
		Short: "Remove old runs that are finished, and their backups",
		Long: `Remove the finished runs whose last event is older than WHEN, with their notes and
their backups, on this machine and on hosts. They can then no longer be rolled
back. A run that is unfinished, running or unreadable stays, and so does one that
an unfinished run needs, or whose backups are on a host that cannot be reached.

If a backup would go, belay asks first.`,
		Example: `  belay runs prune --older-than 90d --dry-run
  belay runs prune --older-than 2026-01-01 --yes`,
		Args: arguments(0, 0, ""),
		RunE: func(c *cobra.Command, _ []string) error {
			switch when := flags.olderThan; {
			case !when.given():
				return usageError(c, errors.New("say how old, such as --older-than 90d"))
			case strings.HasSuffix(when.text, "m"):
				return fmt.Errorf("--older-than %s would be minutes, not months; write days or hours, such as 180d or 12h", when.text)
			case when.from.After(time.Now()):
				return fmt.Errorf("--older-than %s is in the future", when.text)
			}
			return a.prune(c.Context(), &flags)
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.Var(&flags.olderThan, "older-than", "only runs that ended before `WHEN`: an age such as 90d or 12w, or a date in UTC")
	set.BoolVar(&flags.dryRun, "dry-run", false, "say what would go, and remove nothing")
	set.BoolVarP(&flags.yes, "yes", "y", false, "delete backups without asking")
	set.BoolVar(&flags.leaveOnHosts, "leave-on-hosts", false, "connect to no host, and only name the backups that stay there")
	addInventory(set, &flags.hosts.sources.Inventory)
	set.StringVar(&flags.hosts.ssh.SSHConfig, "ssh-config", "", "read this `FILE` and not the one that each run did")
	flags.hosts.control.Parallel = 1
	return command
}

// pruned is what prune prints of each run with --json.
type pruned struct {
	journal.Old
	Removed bool `json:"removed"`
}

func (a *app) prune(ctx context.Context, flags *pruneFlags) error {
	store, err := a.store()
	if err != nil {
		return err
	}
	old, err := store.OlderThan(flags.olderThan.from)
	if err != nil {
		return err
	}
	if !a.json {
		fmt.Fprint(a.stdout, styleOf(a.stdout).Pruning(old, flags.leaveOnHosts))
	}
	going, backups := 0, 0
	for _, run := range old {
		if run.Stays == "" {
			going, backups = going+1, backups+flags.backups(run)
		}
	}
	var outcome error
	if backups > 0 && !flags.yes && !flags.dryRun {
		outcome = a.confirmPrune(ctx, fmt.Sprintf("Delete %s and %s for good?", view.Count(going, "run"), view.Count(backups, "backup")))
	}
	act := outcome == nil && !flags.dryRun
	var failures map[string]error
	if act {
		if failures, err = a.removeRuns(ctx, flags, old); err != nil {
			return err
		}
	}
	for _, run := range old {
		if err := failures[run.ID]; err != nil {
			a.complain(fmt.Errorf("run %s was not removed: %w", run.ID, err))
			run.Stays, going, backups, outcome = a.secrets.Mask(err.Error()), going-1, backups-flags.backups(run), exitFailed
		}
		if a.json {
			printJSON(a, pruned{run, act && run.Stays == ""})
		}
	}
	switch what := view.Count(going, "run") + " and " + view.Count(backups, "backup"); {
	case a.json:
	case len(old) == 0:
		fmt.Fprintln(a.stdout, "No run is that old.")
	case flags.dryRun:
		fmt.Fprintf(a.stdout, "%s would go. This was a dry run: nothing was removed.\n", what)
	case act:
		fmt.Fprintf(a.stdout, "Removed %s.\n", what)
	}
	return outcome
}

// backups counts those that go with a run. A folder on a host is one.
func (f *pruneFlags) backups(run journal.Old) int {
	if f.leaveOnHosts {
		return len(run.Backups)
	}
	return len(run.Backups) + len(run.Elsewhere)
}

// removeRuns removes those that may go, and returns by id why some did not.
func (a *app) removeRuns(ctx context.Context, flags *pruneFlags, old []journal.Old) (map[string]error, error) {
	failures := map[string]error{}
	_, err := a.drive(ctx, &flags.hosts, func(ctx context.Context, env launch.Env) (launch.Result, error) {
		pruner := env.Pruner(flags.hosts.sources.Inventory)
		defer pruner.Close()
		for _, run := range old {
			select {
			case <-env.Stop:
				return launch.Result{}, exitInterrupted
			default:
			}
			if flags.leaveOnHosts {
				run.Elsewhere = nil
			}
			if run.Stays != "" {
				continue
			} else if err := pruner.Remove(ctx, run); errors.Is(err, step.ErrUnreachable) {
				failures[run.ID] = fmt.Errorf("%w; if the host is gone for good, add --leave-on-hosts", err)
			} else {
				failures[run.ID] = err
			}
		}
		return launch.Result{}, nil
	})
	return failures, err
}

// confirmPrune returns nil if the operator agrees, and otherwise the exit status.
func (a *app) confirmPrune(ctx context.Context, question string) error {
	person, done := a.person(display{screen: view.NewScreen(a.stdout, nil)}, nil)
	defer done()
	answer, err := person.Ask(ctx, prompt.Question{Text: question, Choices: []string{prompt.Yes, prompt.No}, Spelled: true})
	switch {
	case errors.Is(err, prompt.ErrNobody):
		fmt.Fprintln(a.stderr, "Nothing was removed: backups would go, and there is no terminal to ask at. To delete them, add --yes.")
		return exitPaused
	case err == nil && answer != prompt.Yes:
		fmt.Fprintln(a.stderr, "Nothing was removed.")
		return exitFailed
	}
	return err
}
