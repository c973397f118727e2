package cmd

import "github.com/spf13/cobra"

func (a *app) planCommand() *cobra.Command {
	var flags startFlags
	var detailed bool
	command := &cobra.Command{
		Use:   "plan RUNBOOK",
		Short: "Show what a runbook would change, and change nothing",
		Long: `Inspect the hosts and show what a run would change, with diffs. Checks and
read_only commands run; nothing else does. Where the answer depends on an
earlier change, the plan says that it cannot know yet.`,
		Example: "  belay plan fix-dns --var hosts=agents --var nameservers=192.0.2.53",
		Args:    runbookOrFrom,
		RunE: func(c *cobra.Command, args []string) error {
			result, err := a.start(c, &flags, args, true)
			if err = ended(result, err); err == nil && detailed && result.Changes {
				return exitChanges
			}
			return err
		},
	}
	flags.addSubjects(command.Flags())
	command.Flags().BoolVar(&detailed, "detailed-exitcode", false, "exit with 3 if something would change")
	flags.addWaivers(command.Flags())
	flags.addConnection(command.Flags())
	return command
}
