package rke2

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func forgetKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "rke2_forget",
		Summary: "Remove what the cluster remembers of a node that was rebuilt",
		Details: `It removes the Node, the password secret and the etcd member, each only on proof that the machine which now has the name does not own it. It refuses while the Node is Ready or the member answers, and when etcd has no quorum. It also refuses if the machine lacks a user, kernel parameter or file that the cluster's settings need. The Node's labels, taints, cordon and role wait for rke2_join in the ConfigMap kube-system/belay-node-NAME.

Of a member whose password is not the one on record, it removes only the secret. On a cluster that Rancher provisioned it does nothing else.`,
		Example: `step "rke2_forget" "old" {
  on = "worker-1"
}`,
	}, forget{})
}

type forget struct {
	Role     string `arg:"role" oneof:"server agent" doc:"By default from the node's group in the inventory."`
	Survivor string `arg:"survivor" doc:"A server of the real cluster, where belay cannot tell which that is."`
}

type forgetOutputs struct {
	Node    string   `json:"node" doc:"The name of its Node."`
	Removed []string `json:"removed" doc:"What was removed."`
}

type forgetPlan struct {
	remains
	NodeName string `json:"node_name"`
	Marks    marks  `json:"marks"`
	Stop     string `json:"stop,omitempty"`   // the unit that is trying to join
	Member   role   `json:"member,omitempty"` // set if the node stays, and only its Secret goes

	API     string `json:"api"`
	Etcd    string `json:"etcd"`
	EtcdDir string `json:"etcd_dir"`
}

// readyLingers is how long a Node may stay Ready after its kubelet has fallen silent. That is most
// of a minute, but if the leading controller manager went with it, counted from the election of the next.
const readyLingers = 3 * time.Minute

func (f forget) Inspect(ctx context.Context, r step.Reader) (step.Finding[forgetPlan, forgetOutputs], error) {
	var found step.Finding[forgetPlan, forgetOutputs]
	s, err := assess(ctx, r, f.Role, f.Survivor)
	if err != nil {
		return found, err
	}
	found.Outputs = forgetOutputs{Node: s.NodeName, Removed: []string{}}
	if stale, err := s.stalePassword(); err != nil {
		return found, err
	} else if stale {
		found.Summary = s.NodeName + " is a member, and the cluster has another password on record for it"
		found.Plan = forgetPlan{remains: remains{Secret: true}, NodeName: s.NodeName, API: s.api.Host(), Member: s.role}
		found.Change("remove the Secret %s, for RKE2 to record the password when the node next starts", rke2.PasswordSecret(s.NodeName))
		return found, nil
	}
	switch {
	case s.rancher():
		found.Summary = "Rancher decides who is a member"
		return found, nil
	case s.unheard != nil:
		return found, fault.Refuse(&found.Report, s.unheard)
	case s.live():
		found.Summary = s.NodeName + " is a live member"
		return found, nil
	}
	left, err := s.remains()
	stale := left.describe(s.NodeName)
	if found.Summary = "the cluster has nothing stale of " + s.NodeName; err != nil || len(stale) == 0 {
		return found, err
	}
	if err := requireDead(ctx, &found.Report, s, left); err != nil || len(found.Refusals) > 0 {
		return found, err
	}

	witness := s.quorum.healthy[0]
	// Once it is forgotten, a node that cannot join leaves the cluster worse off.
	wanted, _ := settingsFor(s.machine, witness, nil)
	if err := wanted.refuseUnmet(ctx, &found.Report, s.machine, witness); err != nil || len(found.Refusals) > 0 {
		return found, err
	}
	plan := forgetPlan{remains: left, NodeName: s.NodeName, API: s.api.Host(), Etcd: witness.name, EtcdDir: witness.DataDir()}
	// Left running, it would join as soon as the way is clear, with whatever version it has.
	if started(s.unit) && !s.foreign() {
		plan.Stop = s.role.unit()
		found.Change("stop %s, which the cluster turns away", plan.Stop)
	}
	if left.NodeUID != "" {
		if plan.Marks, _, err = loadMarks(ctx, s.api, s.NodeName); err != nil {
			return found, err
		}
		if plan.Marks.add(s.node); plan.Marks.String() != "" {
			found.Change("save for rke2_join: %s", plan.Marks)
		}
		if len(plan.Marks.Role) > 0 {
			found.Change("save its role for rke2_join: %s", phrase.List(plan.Marks.Role))
		}
	}
	for _, thing := range stale {
		found.Change("remove %s", thing)
	}
	found.Summary, found.Plan, found.Risk = "the cluster remembers an earlier "+s.NodeName, plan, step.Outage
	return found, nil
}

// requireDead refuses if what is not the subject's belongs to another machine that is alive.
func requireDead(ctx context.Context, report *step.Report, s *standing, left remains) error {
	const fix = "Two machines have one name. Shut the old one down, or give this one another hostname or node-name."
	for _, m := range s.quorum.members {
		if m.up && slices.ContainsFunc(left.Members, func(stale etcd.Member) bool { return stale.ID == m.ID }) {
			report.Refuse(fmt.Sprintf("the etcd member %s is alive at %s", m, m.Address()), fix)
			return nil
		}
	}
	if left.NodeUID == "" || !s.ready() {
		return nil
	}
	dead, err := s.r.Poll(ctx, 5*time.Second, readyLingers, func() (bool, error) {
		node, err := kubectl.Get[kubectl.Node](ctx, s.api, kubectl.NodeRef(s.NodeName))
		return node == nil || !node.Ready(), err
	})
	if err == nil && !dead {
		report.Refuse(fmt.Sprintf("the Node %s is Ready, and it is not %s that keeps it so", s.NodeName, s.name),
			fix+" If the old one went only just now, the cluster takes a minute or two to notice.")
	}
	return err
}

func (forget) Apply(ctx context.Context, w step.Writer, plan forgetPlan) (forgetOutputs, error) {
	outputs := forgetOutputs{Node: plan.NodeName, Removed: plan.describe(plan.NodeName)}
	api, peers := kubectl.On(w.On(plan.API)), etcd.On(w.On(plan.Etcd), plan.EtcdDir)
	if plan.Member != "" {
		self, err := readMachine(ctx, w, plan.Member)
		if err != nil {
			return outputs, err
		}
		return outputs, dropStalePassword(ctx, w, "delete the password secret", api, self)
	}
	if err := plan.stillHolds(ctx, api, peers); err != nil {
		return outputs, err
	}
	if plan.Stop != "" {
		if _, err := must.Ensure(ctx, w, "stop "+plan.Stop, step.Exec("systemctl", "stop", plan.Stop)); err != nil {
			return outputs, err
		}
	}
	if plan.Marks.String() != "" || len(plan.Marks.Role) > 0 {
		if err := plan.Marks.save(ctx, w, api, plan.NodeName); err != nil {
			return outputs, err
		}
	}
	if plan.NodeUID != "" {
		if err := api.Delete(ctx, w, "delete the Node", kubectl.NodeRef(plan.NodeName)); err != nil {
			return outputs, err
		}
	}
	// RKE2 is meant to remove these two with the Node, and there are cases in which it does not.
	for _, m := range plan.Members {
		if err := peers.Remove(ctx, w, m); err != nil {
			return outputs, err
		}
	}
	if plan.Secret {
		if err := api.Delete(ctx, w, "delete the password secret", secretRef(plan.NodeName)); err != nil {
			return outputs, err
		}
	}
	if plan.NodeUID == "" {
		return outputs, nil
	}
	gone, err := w.Poll(ctx, pollEvery, 3*time.Minute, func() (bool, error) {
		node, err := kubectl.Get[kubectl.Node](ctx, api, kubectl.NodeRef(plan.NodeName))
		return node == nil || node.UID != plan.NodeUID, err
	})
	if err == nil && !gone {
		err = &step.Problem{Reason: "the Node " + plan.NodeName + " does not go", Fix: "Look at its finalizers: kubectl get node " + step.Quote(plan.NodeName) + " -o yaml"}
	}
	return outputs, err
}

// stillHolds keeps a run that is resumed days later from acting on old proof.
func (plan forgetPlan) stillHolds(ctx context.Context, api kubectl.Client, peers etcd.Client) error {
	back := &step.Problem{
		Reason: plan.NodeName + " has come back since it was found stale",
		Fix:    "Resume the run: the step will begin afresh from what it finds.",
	}
	node, err := kubectl.Get[kubectl.Node](ctx, api, kubectl.NodeRef(plan.NodeName))
	if err != nil {
		return err
	} else if (plan.NodeUID != "" || plan.Secret) && node != nil && (node.UID != plan.NodeUID || node.Ready()) {
		return back
	}
	if len(plan.Members) == 0 {
		return nil
	}
	view, err := peers.Look(ctx)
	if err != nil {
		return err
	}
	for _, m := range view.Members {
		if m.Node() != plan.NodeName {
			continue
		}
		if alive, err := peers.Reaches(ctx, m); err != nil {
			return err
		} else if alive {
			return back
		}
	}
	return nil
}
