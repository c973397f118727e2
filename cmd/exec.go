package cmd

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/launch"
)

func (a *app) execCommand() *cobra.Command {
	var flags runFlags
	var req launch.AdHoc
	var sudo, stream bool
	command := &cobra.Command{
		Use:   "exec HOSTS -- COMMAND",
		Short: "Run one command on hosts, on the record",
		Long: `Run a command on hosts and groups, which are separated by commas. Hosts that
answer alike are shown together. One word is a POSIX script; several are a
program and its arguments, with no shell syntax. It has no standard input.

It is a run like any other: it locks each host, outlives a lost connection, and
can be resumed, shown and replayed. The exit status is 1 if it fails anywhere.`,
		Example: `  belay exec agents --read-only -- uname -r
  belay exec servers --batch 1 -- 'journalctl --vacuum-size=200M && df -h /'`,
		Args: func(c *cobra.Command, args []string) error {
			if c.ArgsLenAtDash() != 1 || len(args) < 2 || strings.Trim(args[0], ", ") == "" || strings.TrimSpace(args[1]) == "" {
				return usageError(c, errors.New("name the hosts in one word, then --, then the command"))
			} else if c.Flags().Changed("cluster") && req.Cluster == "" {
				return errEmptyCluster
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error {
			req.Hosts, req.Words = strings.Split(args[0], ","), args[1:]
			if c.Flags().Changed("sudo") {
				req.Sudo = &sudo
			}
			count, err := a.countHosts(flags.sources.Inventory, req.Hosts)
			if err != nil {
				return err
			}
			flags.grouped = !stream && count != 1
			return ended(a.drive(c.Context(), &flags, func(ctx context.Context, env launch.Env) (launch.Result, error) {
				req.Sources, req.Control = flags.sources, flags.control
				return env.Exec(ctx, req)
			}))
		},
	}
	set := command.Flags()
	addInventory(set, &flags.sources.Inventory)
	addCluster(set, &req.Cluster)
	set.BoolVar(&req.ReadOnly, "read-only", false, "promise that it changes nothing: it is quicker, and needs no lock")
	set.BoolVar(&sudo, "sudo", false, "use sudo, or with =false do not, whatever the inventory says")
	set.IntVar(&req.Batch, "batch", 0, "take `N` hosts at a time, and stop after a batch that fails")
	set.Var((*positiveDuration)(&req.Timeout), "timeout", "kill it after this `DURATION`")
	set.BoolVar(&stream, "stream", false, "show each host's output as it comes, as for a single host")
	flags.addLockWait(set)
	flags.addConnection(set)
	return command
}

// countHosts refuses a mistyped name, which the run would report at a line of a runbook that nobody wrote.
func (a *app) countHosts(inventory string, names []string) (int, error) {
	inv, diags := a.env().Loader().Inventory(inventory) // the run reports its mistakes
	if inv == nil {
		return 0, nil
	}
	hosts, unknown := inv.Expand(names)
	if len(unknown) > 0 && inv.Path != "" && !diags.HasErrors() {
		return 0, launch.UnknownHost(inv, unknown[0])
	}
	return len(hosts), nil
}
