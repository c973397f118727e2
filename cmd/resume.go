package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/launch"
)

func (a *app) resumeCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "resume [RUN]",
		Short: "Go on with a run that failed, paused or was interrupted",
		Long: `Go on with a run, with its runbook, inventory and variables as they were.
Finished steps are not repeated, and a command that is still running on a host
is picked up. RUN is an id, its start or its end; it may be left out when only
one run is unfinished.`,
		Example: `  belay resume
  belay resume --waive guard.etcd_healthy --reason "etcd is what we are mending"
  belay resume --runbook fixed.hcl`,
		Args: arguments(0, 1, ""),
		RunE: func(c *cobra.Command, args []string) error {
			return ended(a.drive(c.Context(), &flags, func(ctx context.Context, env launch.Env) (launch.Result, error) {
				return env.Resume(ctx, flags.continuation(args))
			}))
		},
	}
	set := command.Flags()
	set.StringVar(&flags.sources.Runbook, "runbook", "", "go on with this edited `RUNBOOK`")
	flags.addApprovals(set)
	flags.addWaivers(set)
	set.StringArrayVar(&flags.outcomes, "outcome", nil, "settle an unknown outcome: `STEP@HOST=done` or =redo")
	flags.addRecordedSources(set)
	flags.addConnection(set)
	flags.addMetrics(set)
	return command
}

func (f *runFlags) continuation(args []string) launch.Continuation {
	req := launch.Continuation{Sources: f.sources, Control: f.control, NewSecrets: f.newSecrets}
	if len(args) > 0 {
		req.Run = args[0]
	}
	return req
}
