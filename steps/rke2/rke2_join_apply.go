package rke2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

func (j join) Apply(ctx context.Context, w step.Writer, plan joinPlan) (joinOutputs, error) {
	api := kubectl.On(w.On(plan.API))
	switch {
	case plan.Rancher:
		return plan.joinOutputs, j.throughRancher(ctx, w, plan)
	case !plan.Start:
		return plan.joinOutputs, plan.mark(ctx, w, api)
	case plan.Role == agent || !plan.Configure || plan.Source == "":
		return plan.joinOutputs, j.enter(ctx, w, api, plan)
	}
	if err := takeTurn(ctx, w, api, plan.Node, 2*j.Within); err != nil {
		return plan.joinOutputs, err
	}
	err := j.awaitLearners(ctx, w, plan)
	if err == nil {
		err = j.enter(ctx, w, api, plan)
	}
	// After any other error this Apply may be entered again, and the turn is still needed.
	if _, final := errors.AsType[*step.Problem](err); err == nil || final && !errors.Is(err, step.ErrUnreachable) {
		err = errors.Join(err, endTurn(ctx, w, api, plan.Node))
	}
	return plan.joinOutputs, err
}

// awaitLearners waits for a server that is joining by other means than belay, or that belay has
// stopped waiting for. One that has not started is left to RKE2: it may be this very server.
func (j join) awaitLearners(ctx context.Context, w step.Writer, plan joinPlan) error {
	source, err := readMachine(ctx, w.On(plan.Source), server)
	if err != nil {
		return err
	}
	var view etcd.View
	other := func(m etcd.Member) bool { return m.Learner && m.Name != "" && m.Node() != plan.Node }
	free, err := w.Poll(ctx, pollEvery, j.Within, func() (_ bool, err error) {
		view, err = source.etcd().Look(ctx)
		return !slices.ContainsFunc(view.Members, other), err
	})
	if err != nil || free {
		return err
	}
	return &step.Problem{
		Reason: fmt.Sprintf("the etcd member %s has not finished joining, and servers join one at a time", view.Members[slices.IndexFunc(view.Members, other)]),
		Fix:    "Look at the journal of " + server.unit() + " on that server.",
	}
}

// enter configures and starts the node, and follows it until it is a live member.
func (j join) enter(ctx context.Context, w step.Writer, api kubectl.Client, plan joinPlan) error {
	if plan.Configure {
		if err := j.configure(ctx, w, plan); err != nil {
			return err
		}
	}
	// Only now, so that a server which reboots in between has a cluster to join.
	if plan.Aside != "" {
		if err := stopAll(ctx, w, "stop RKE2 and its containers"); err != nil {
			return err
		}
		if _, err := moveAside(ctx, w, "move the old data aside", plan.Aside); err != nil {
			return err
		}
	}
	v, err := launch(ctx, w, plan.Role, plan.Configure && plan.Source != "")
	if err != nil {
		return err
	}
	v.api = &api
	// Taints go on before the node is Ready, and so before it is given pods.
	err = v.await(ctx, "register its Node", j.Within, func() (bool, error) {
		node, err := kubectl.Get[kubectl.Node](ctx, api, kubectl.NodeRef(plan.Node))
		return node != nil, err
	})
	if err == nil {
		err = plan.mark(ctx, w, api)
	}
	if err == nil {
		err = v.await(ctx, "become a Ready member", j.Within, func() (bool, error) { return j.arrived(ctx, w, api, plan) })
	}
	return v.giveUp(ctx, err)
}

func (j join) configure(ctx context.Context, w step.Writer, plan joinPlan) error {
	self, err := readMachine(ctx, w, plan.Role)
	if err != nil {
		return err
	}
	var source *machine
	if plan.Source != "" {
		if source, err = readMachine(ctx, w.On(plan.Source), server); err != nil {
			return err
		} else if source.Token == "" {
			return &step.Problem{Reason: plan.Source + " no longer has the cluster's token"}
		}
	}
	wanted, _ := j.settings(self, source, plan)
	return wanted.write(ctx, w)
}

// arrived asks the cheap question first.
func (j join) arrived(ctx context.Context, r step.Reader, api kubectl.Client, plan joinPlan) (bool, error) {
	if node, err := kubectl.Get[kubectl.Node](ctx, api, kubectl.NodeRef(plan.Node)); node == nil || !node.Ready() {
		return false, err
	}
	s, err := j.assess(ctx, r)
	return err == nil && s.live(), err
}

// mark gives the Node its labels and taints.
func (plan joinPlan) mark(ctx context.Context, w step.Writer, api kubectl.Client) error {
	if plan.Marks.String() != "" {
		if err := plan.Marks.restore(ctx, w, api, plan.Node); err != nil {
			return err
		}
	}
	if !plan.Saved {
		return nil
	}
	return api.Delete(ctx, w, "delete the saved labels and taints", marksRef(plan.Node))
}

const rancherInstructions = `Rancher provisioned this cluster, and it alone may add members. In Rancher, under Cluster Management:
1. If the cluster still lists a machine for %[1]s, delete it, and wait until it has gone.
2. Under Registration, choose the roles that %[1]s had (%[3]s), and copy the command.
3. Run that command on %[2]s.`

func (j join) throughRancher(ctx context.Context, w step.Writer, plan joinPlan) error {
	roles := map[role]string{server: "etcd, Control Plane or both", agent: "Worker"}[plan.Role]
	done, err := w.Ask(ctx, "register it in Rancher", fmt.Sprintf(rancherInstructions, plan.Node, w.Host().Name, roles))
	if err != nil {
		return err
	} else if !done {
		return &step.Problem{Reason: "the operator did not confirm that it is registered"}
	}
	var s *standing
	live, err := w.Poll(ctx, 10*time.Second, j.Within, func() (_ bool, err error) {
		s, err = j.assess(ctx, w)
		return err == nil && s.live(), err
	})
	if err != nil {
		return err
	} else if !live {
		return &step.Problem{
			Reason: fmt.Sprintf("%s did not become a Ready member within %s", w.Host().Name, j.Within),
			Fix:    "Look at the cluster's provisioning log in Rancher, and on the node at journalctl -u rancher-system-agent",
		}
	}
	if plan.Marks, plan.Saved, err = loadMarks(ctx, s.api, s.NodeName); err != nil {
		return err
	}
	plan.Node = s.NodeName
	plan.Marks.label(j.Labels)
	return plan.mark(ctx, w, s.api)
}
