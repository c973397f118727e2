package terraform

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
)

func forgetKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "terraform_forget",
		Summary: "Remove one instance from the Terraform state, and leave the object alone",
		Details: `It backs the state up and runs "state rm". An address that would take more than one instance is refused. If the instance is still configured, the next plan creates it again.

Forgetting and importing is no way to record that a guest has moved: use terraform_placement.`,
		Example: `step "terraform_forget" "old" {
  address = "openstack_compute_instance_v2.worker[2]"
}`,
	}, stateForget{})
}

type stateForget struct {
	tf.Args
	Address string `arg:"address,required" doc:"The instance, with its key if it has one."`
}

// stateOutputs are those of a kind that changes one instance of the state.
type stateOutputs struct {
	Backup string `json:"backup" doc:"The backup of the state; empty if nothing was changed, or there was no state."`
}

type stateFinding = step.Finding[step.None, stateOutputs]

func (f stateForget) Validate() []step.Mistake {
	return append(checkInstance("address", f.Address), f.Args.Validate()...)
}

// openAt returns the root, and the instance in it that a step names.
func openAt(ctx context.Context, r step.Reader, args tf.Args, text string) (tf.Root, tf.Address, error) {
	address, err := tf.ParseAddress(text)
	if err != nil {
		return tf.Root{}, address, err
	}
	root, err := args.Open(ctx, r)
	return root, address, err
}

func (f stateForget) Inspect(ctx context.Context, r step.Reader) (stateFinding, error) {
	var found stateFinding
	root, address, err := openAt(ctx, r, f.Args, f.Address)
	if err != nil {
		return found, err
	}
	state, err := root.Pull(ctx)
	if errors.Is(err, tf.ErrEmptied) {
		state = &tf.State{}
	} else if err != nil {
		return found, err
	}
	if found.Refusals = takesOthers(state, address); len(found.Refusals) > 0 {
		return found, nil
	}
	for _, instance := range state.Instances {
		if !instance.Address.Equal(address) {
			continue
		}
		found.Change("remove %s from the state of %s", instance.Label(), root)
		if guest, ok := tf.AsGuest(instance); ok {
			found.Warn("if guest %d is still configured, the next apply creates it again; to record a move, use terraform_placement", guest.VMID)
		}
	}
	if found.Risk = step.Outage; found.Satisfied() {
		found.Summary = fmt.Sprintf("the state of %s has no %s", root, address)
	}
	return found, nil
}

// takesOthers objects to an address without a key whose resource has keyed instances, all of which
// state rm would take.
func takesOthers(state *tf.State, address tf.Address) []step.Problem {
	for _, instance := range state.Instances {
		if address.Contains(instance.Address) && !address.Equal(instance.Address) {
			return []step.Problem{{
				Reason: address.String() + " means every instance of that resource",
				Fix:    "Name one with its key, such as " + instance.Address.String(),
			}}
		}
	}
	return nil
}

func (f stateForget) Apply(ctx context.Context, w step.Writer, _ step.None) (stateOutputs, error) {
	root, address, err := openAt(ctx, w, f.Args, f.Address)
	if err != nil {
		return stateOutputs{}, err
	}
	backup, err := root.Backup(ctx, w)
	if err != nil {
		return stateOutputs{}, err
	}
	state, err := root.ReadBackup(ctx, backup)
	if err != nil {
		return stateOutputs{}, err
	} else if objections := takesOthers(state, address); len(objections) > 0 {
		return stateOutputs{}, &objections[0]
	}
	return stateOutputs{backup}, root.Forget(ctx, w, address, backup)
}
