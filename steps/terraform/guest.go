package terraform

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/valid"
)

func guestKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "terraform_guest",
		Summary: "Find out whether Terraform manages a Proxmox guest, and where",
		Details: `It looks through the state of every terraform block of the inventory, unless it is given one root. It holds whether the guest is managed or not. A state that is empty or cannot be read is an error, because it may be the very one that has the guest.`,
		Example: `step "terraform_guest" "owner" {
  vmid = 201
}`,
	}, guestLookup{})
}

type guestLookup struct {
	tf.Args
	VMID int `arg:"vmid,required" doc:"The guest's id."`
}

type guestOutputs struct {
	Managed bool   `json:"managed" doc:"Whether a state has the guest. If not, the other outputs are empty."`
	Address string `json:"address" doc:"Its address."`
	Root    string `json:"root" doc:"The name of the terraform block; empty for a dir that has none."`
	Dir     string `json:"dir" doc:"The root module's folder, on its host."`
	Node    string `json:"node" doc:"The node that the state has it on."`
}

type guestFinding = step.Finding[step.None, guestOutputs]

func (g guestLookup) Validate() []step.Mistake {
	found := valid.Mistakes(g.Args.Validate())
	found.VMID("vmid", g.VMID)
	return found
}

func (g guestLookup) Inspect(ctx context.Context, r step.Reader) (guestFinding, error) {
	var found guestFinding
	roots, err := g.OpenAll(ctx, r)
	if err != nil {
		return found, err
	} else if len(roots) == 0 {
		found.Summary = "belay knows of no Terraform: the inventory has no terraform block"
		return found, nil
	}
	var empty error
	for _, root := range roots {
		state, err := root.Pull(ctx)
		if errors.Is(err, tf.ErrEmptyState) {
			empty = errors.Join(empty, err)
			continue
		} else if err != nil {
			return found, err
		}
		switch guest, ok, err := state.Guest(g.VMID); {
		case err != nil:
			return found, fmt.Errorf("in %s, %w", root, err)
		case ok && found.Outputs.Managed:
			return found, &step.Problem{
				Reason: fmt.Sprintf("%s, and so does %s, as %s", found.Summary, root, guest.Address), Fix: "Say which one is meant with root.",
			}
		case ok:
			found.Outputs = guestOutputs{true, guest.Address.String(), root.Name, root.Dir, guest.Node}
			found.Summary = fmt.Sprintf("%s manages guest %d as %s", root, g.VMID, guest.Address)
		}
	}
	for i := 0; i < len(roots) && !found.Outputs.Managed; i++ {
		if err := g.inAnotherWorkspace(ctx, roots[i]); err != nil {
			return found, err
		}
	}
	switch {
	case empty != nil && !found.Outputs.Managed:
		return found, fmt.Errorf("cannot tell whether guest %d is managed: %w", g.VMID, empty)
	case empty != nil:
		found.Warn("%v", empty)
	case !found.Outputs.Managed:
		found.Summary = fmt.Sprintf("Terraform does not manage guest %d", g.VMID)
	}
	return found, nil
}

// inAnotherWorkspace keeps a guest from passing for unmanaged because the wrong workspace is selected.
func (g guestLookup) inAnotherWorkspace(ctx context.Context, root tf.Root) error {
	others, err := root.OtherWorkspaces(ctx)
	for i := 0; i < len(others) && err == nil; i++ {
		other := root
		other.Workspace = others[i]
		var state *tf.State
		var has bool
		if state, err = other.Pull(ctx); err == nil {
			_, has, err = state.Guest(g.VMID)
		}
		if has {
			return &step.Problem{
				Reason: fmt.Sprintf("%s manages guest %d in its workspace %s, which is not the one in use", root, g.VMID, others[i]),
				Fix:    "Start again with workspace set to " + others[i] + ".",
			}
		}
	}
	return err
}
