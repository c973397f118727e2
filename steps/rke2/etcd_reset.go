package rke2

import (
	"context"
	"fmt"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/valid"
)

func resetKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "etcd_reset",
		Summary: "Give etcd its quorum back by making one survivor its only member",
		Details: `For when too many members are gone for good. What the subject had not received is lost. It stops every server, keeps a copy of the subject's data, resets the membership, and has each other server that was a member join afresh, with its old data moved aside. Nothing is deleted. It does nothing while etcd has quorum.

It needs --approve etcd_reset:HOST. Servers that were rebuilt then need rke2_forget and rke2_join.`,
		Example: `step "etcd_reset" "reset" {
  on   = "cp-1"
  gone = ["cp-2"]
}`,
	}, reset{Within: startPatience})
}

type reset struct {
	Gone   []string      `arg:"gone" doc:"Servers that do not answer and will not come back with their data."`
	Within time.Duration `arg:"within" doc:"How long the reset, and then each server's start, may take."`
}

func (e reset) Validate() []step.Mistake {
	var found valid.Mistakes
	found.Wait("within", e.Within)
	return found
}

func (e reset) Inspect(ctx context.Context, r step.Reader) (step.Finding[revival, revivalOutputs], error) {
	found := step.Finding[revival, revivalOutputs]{Outputs: revivalOutputs{Rejoined: []string{}}}
	self, err := readMachine(ctx, r, server)
	if err != nil {
		return found, err
	}
	c, err := readCluster(ctx, r, self, "")
	if err != nil {
		return found, err
	}
	q, err := readQuorum(ctx, r, c)
	switch {
	case err != nil:
		return found, err
	case q.held():
		found.Summary = "etcd has quorum, and needs no reset"
		return found, nil
	case len(c.survivors()) == 0:
		return found, fault.Refuse(&found.Report, c.noSurvivor())
	case !self.EtcdData || c.disowns(self):
		found.Refuse(self.name+" does not hold the cluster's data", "Reset on a server that does: "+phrase.List(names(c.survivors())))
		return found, nil
	}
	if self.JustReset {
		found.Refuse(self.name+" has not been started since its last reset, and RKE2 refuses a second",
			"Start it with rke2_start. To reset it again all the same, remove "+self.DataDir()+"/server/db/reset-flag")
	}
	if holders := names(c.survivors()); len(holders) > 1 {
		found.Warn("%s all have their data: starting them may bring quorum back, with nothing lost", phrase.List(holders))
	}
	if err := (settings{}).refuseUnmet(ctx, &found.Report, self, nil); err != nil {
		return found, err
	}
	found.Plan = planRevival(&found.Report, self, c, e.Gone, fmt.Sprintf("keep a copy of the etcd data of %s, and make it the only member", self.name))
	return found, nil
}

func (e reset) Apply(ctx context.Context, w step.Writer, plan revival) (revivalOutputs, error) {
	kept, err := plan.stop(ctx, w)
	if err != nil {
		return revivalOutputs{}, err
	}
	return plan.reset(ctx, w, e.Within, kept)
}
