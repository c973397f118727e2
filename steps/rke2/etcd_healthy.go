package rke2

import (
	"context"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func healthyKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "etcd_healthy",
		Summary: "Check that an RKE2 cluster's etcd has quorum",
		Details: `Quorum means that a member completes a read which needs one: the member list and the pod's readiness look well without. It asks every server of its subject's cluster, so a server that has founded a cluster of its own is not taken for the real one. A member whose server cannot be logged in to counts as healthy if it answers its peers.`,
		Example: `guard "etcd_healthy" {
  all_healthy = true
}`,
		Group: rke2.Servers,
	}, healthy{})
}

type healthy struct {
	AllHealthy bool   `arg:"all_healthy" doc:"Fail, and do not just warn, when a member is down or still joining."`
	Tolerate   int    `arg:"tolerate" doc:"Fail unless quorum would outlast the loss of this many more members."`
	Survivor   string `arg:"survivor" doc:"A server of the real cluster, where belay cannot tell which that is."`
}

type healthyOutputs struct {
	Quorum    bool     `json:"quorum" doc:"Whether etcd has quorum."`
	Members   int      `json:"members" doc:"How many members vote, dead ones too. 0 if none answered."`
	Healthy   int      `json:"healthy" doc:"How many of them are healthy. 0 with no quorum."`
	Tolerates int      `json:"tolerates" doc:"How many more may be lost before quorum is."`
	Down      []string `json:"down" doc:"The voting members that are not healthy, or with no quorum, that do not answer."`
	Learners  []string `json:"learners" doc:"The members that are still joining."`
}

func (h healthy) Validate() []step.Mistake {
	if h.Tolerate < 0 {
		return []step.Mistake{{Arg: "tolerate", Reason: "Give a number of members, such as 1."}}
	}
	return nil
}

func (h healthy) Inspect(ctx context.Context, r step.Reader) (step.Finding[step.None, healthyOutputs], error) {
	var found step.Finding[step.None, healthyOutputs]
	c, err := readCluster(ctx, r, nil, h.Survivor)
	if err != nil {
		return found, err
	} else if len(c.survivors()) == 0 && len(c.silent) > 0 {
		return found, c.noSurvivor()
	}
	q, err := readQuorum(ctx, r, c)
	if err != nil {
		return found, err
	}
	out := &found.Outputs
	*out = healthyOutputs{Quorum: q.held(), Members: q.voters(), Tolerates: q.tolerates(), Down: q.down(), Learners: q.learners()}
	if len(c.survivors()) == 0 {
		return found, fault.Refuse(&found.Report, c.noSurvivor())
	} else if !q.held() {
		return found, fault.Refuse(&found.Report, q.lost())
	}
	out.Healthy = out.Members - len(out.Down)
	found.Summary = fmt.Sprintf("%d of %d members are healthy; quorum outlasts the loss of %d", out.Healthy, out.Members, out.Tolerates)

	for _, flaw := range []struct {
		what  string
		names []string
	}{{"down", out.Down}, {"still joining", out.Learners}, {"in another cluster", names(c.where(c.disowns))}} {
		if text := flaw.what + ": " + phrase.List(flaw.names); len(flaw.names) > 0 && h.AllHealthy {
			found.Refuse(text, "The runbook recover-cluster brings back servers that were rebuilt, and recover-power-loss those that are stopped.")
		} else if len(flaw.names) > 0 {
			found.Warn("%s", text)
		}
	}
	if out.Tolerates < h.Tolerate {
		found.Refusals = append(found.Refusals, step.Problem{
			Reason:   "etcd has too few members to spare",
			Expected: fmt.Sprintf("quorum after the loss of %d", h.Tolerate), Seen: found.Summary,
		})
	}
	if out.Members == 2 {
		found.Warn("etcd has two members, and loses quorum with either of them: add a third server")
	}
	return found, nil
}
