package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/launch"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "rollback RUN",
		Short: "Undo what a run changed",
		Long: `Show what would be undone and what cannot be, ask, and then undo the changes of
a run, the last first. Nothing that has changed since is overwritten. A rollback
is a run of its own, and can be resumed.`,
		Args: arguments(1, 1, "say which run; `belay runs` lists them"),
		RunE: func(c *cobra.Command, args []string) error {
			return ended(a.drive(c.Context(), &flags, func(ctx context.Context, env launch.Env) (launch.Result, error) {
				return env.Rollback(ctx, flags.continuation(args))
			}))
		},
	}
	flags.addApprovals(command.Flags())
	flags.addSkips(command.Flags())
	flags.addRecordedSources(command.Flags())
	flags.addConnection(command.Flags())
	return command
}
