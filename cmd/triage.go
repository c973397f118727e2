package cmd

import "github.com/spf13/cobra"

func (a *app) triageCommand() *cobra.Command {
	var flags startFlags
	command := &cobra.Command{
		Use:   "triage",
		Short: "Find out what is wrong, and what to type next",
		Long: `Look for every fault that belay can repair, in all the inventory's clusters,
and change nothing. It ends with what is wrong, causes first, the command that
mends each, and what could not be read.

It is the built-in runbook triage: "belay describe triage" lists its checks and
variables, and "belay show" prints all that they saw. The exit status is 1 if
something is wrong or unknown.`,
		Example: `  belay triage
  belay triage --cluster prod --connect-timeout 5s`,
		Args: arguments(0, 0, ""),
		RunE: func(c *cobra.Command, _ []string) error {
			flags.brief = true
			return ended(a.start(c, &flags, []string{"triage"}, false))
		},
	}
	set := command.Flags()
	flags.addHosts(set)
	flags.addConnection(set)
	flags.addMetrics(set)
	flags.allAtOnce(set)
	return command
}
