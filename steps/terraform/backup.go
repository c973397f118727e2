package terraform

import (
	"context"
	"errors"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
)

func backupKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "terraform_backup",
		Summary: "Copy the Terraform state to a private file",
		Details: `The copy is what "state pull" prints, so it is in plain text even if the state is encrypted. It lies on the host of the root module, outside the run's folder, and only its owner can read it. The kinds that write the state make such a backup by themselves.`,
		Example: `step "terraform_backup" "state" {
  root = "homelab"
}`,
	}, stateBackup{})
}

type stateBackup struct{ tf.Args }

type backupOutputs struct {
	Backup string `json:"backup" doc:"The backup's path; empty if the state is empty."`
}

type backupFinding = step.Finding[step.None, backupOutputs]

func (b stateBackup) Inspect(ctx context.Context, r step.Reader) (backupFinding, error) {
	var found backupFinding
	root, err := b.Open(ctx, r)
	if err != nil {
		return found, err
	}
	if _, err = root.Pull(ctx); errors.Is(err, tf.ErrEmptyState) {
		found.Warn("there is nothing to back up: %v", err)
		return found, nil
	}
	found.OneOff = true
	found.Change("back up the state of %s", root)
	return found, err
}

func (b stateBackup) Apply(ctx context.Context, w step.Writer, _ step.None) (backupOutputs, error) {
	root, err := b.Open(ctx, w)
	if err != nil {
		return backupOutputs{}, err
	}
	file, err := root.Backup(ctx, w)
	return backupOutputs{file}, err
}
