package node

import (
	"context"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/swap"
)

func swapOffKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "swap_off",
		Summary: "Turn swap off, now and after a reboot",
		Details: `Comments out the swap lines of /etc/fstab and keeps every other byte. Masks swap units, swap partitions that systemd finds by itself, zram-generator's devices, zramswap, zram-config and dphys-swapfile. Takes swapon out of rc.local and crontabs. Then runs swapoff. No file or partition is deleted.

It refuses when the swapped pages would not fit in the available memory with a margin (a tenth of all memory, at most 1 GiB), and when something that it cannot safely edit turns swap on at boot. Swap in cloud-init's data earns a warning.

As a check, it holds when swap is off and would stay off.`,
		Example: `step "swap_off" "swap" {
  on = "agents"
}`,
	}, swapOff{})
}

type swapOff struct{}

func (swapOff) Inspect(ctx context.Context, r step.Reader) (step.Finding[swap.Plan, swap.Outputs], error) {
	return swap.Inspect(ctx, r)
}

func (swapOff) Apply(ctx context.Context, w step.Writer, plan swap.Plan) (swap.Outputs, error) {
	return plan.Apply(ctx, w)
}

func (swapOff) Undo(plan swap.Plan) (step.Task, error) { return plan.Undo(), nil }
