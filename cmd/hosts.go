package cmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/cmd/internal/access"
	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/launch"
)

func (a *app) hostsCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "hosts [HOSTS]",
		Short: "Try the way to each host, and say how to mend what fails",
		Long: `Try every host of the inventory, or the hosts and groups that are named, separated
by commas: does it answer, is its key known, do the login and sudo work, and can
it run jobs, which outlive a lost link.

It changes nothing, and trusts no key. The exit status is 1 if anything fails.`,
		Example: `  belay hosts
  belay hosts proxmox,worker-1 --json`,
		Args: arguments(0, 1, ""),
		RunE: func(c *cobra.Command, args []string) error {
			names := []string{inventory.All}
			if len(args) > 0 {
				names = strings.Split(args[0], ",")
			}
			var probed []launch.Probed
			_, err := a.drive(c.Context(), &flags, func(ctx context.Context, env launch.Env) (_ launch.Result, err error) {
				probed, err = env.Probe(ctx, flags.sources.Inventory, names, flags.control.Parallel, func(text string) { a.warn(errors.New(text)) })
				return launch.Result{}, err
			})
			if err != nil {
				return err
			}
			return a.reportAccess(probed, siteFlags(flags.sources.Inventory, flags.ssh.SSHConfig))
		},
	}
	addInventory(command.Flags(), &flags.sources.Inventory)
	flags.addRoute(command.Flags())
	flags.allAtOnce(command.Flags())
	return command
}

// siteFlags returns the flags with which another command reaches the same hosts, each after a space.
func siteFlags(inventory, sshConfig string) (flags string) {
	if inventory != "" {
		flags += " -i " + step.Quote(inventory)
	}
	if sshConfig != "" {
		flags += " --ssh-config " + step.Quote(sshConfig)
	}
	return flags
}

func (a *app) reportAccess(probed []launch.Probed, flags string) error {
	var reports []access.Report
	for _, host := range probed {
		report := access.Judge(host, flags, a.secrets.Mask)
		if reports = append(reports, report); a.json {
			printJSON(a, report)
		}
	}
	if !a.json {
		fmt.Fprint(a.stdout, access.Table(styleOf(a.stdout), reports))
	}
	if slices.ContainsFunc(reports, func(r access.Report) bool { return len(r.Failures) > 0 }) {
		return exitFailed
	}
	return nil
}
