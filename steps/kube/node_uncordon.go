package kube

import (
	"context"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

func uncordonKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "node_uncordon",
		Summary: "Let pods onto a node again after node_drain",
		Details: `node_drain marks the cordon that it sets with the annotation ` + kubectl.CordonMark + `. A cordon without that mark is somebody's decision, and is left with a warning unless force is set.

belay rollback cordons the node again, and evicts nothing.`,
		Example: `step "node_uncordon" "back" {
  on     = "worker-1"
  always = true
}`,
	}, uncordon{})
}

// cordon is whether a Node is cordoned, and whether by belay.
type cordon struct {
	Set    bool `json:"set,omitempty"`
	Marked bool `json:"marked,omitempty"`
}

func cordonOf(node *kubectl.Node) cordon {
	return cordon{Set: node.Spec.Unschedulable, Marked: node.Annotations[kubectl.CordonMark] != ""}
}

// cordonPlan takes a Node from one cordon to another.
type cordonPlan struct {
	Server string `json:"server"`
	Node   string `json:"node"`
	From   cordon `json:"from"`
	To     cordon `json:"to"`
}

// apply changes the cordon and its mark in one write, so that no interruption parts them.
func (p cordonPlan) apply(ctx context.Context, w step.Writer) error {
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Unschedulable *bool `json:"unschedulable"`
		} `json:"spec"`
	}
	name := "uncordon " + p.Node
	if p.To.Set {
		name, patch.Spec.Unschedulable = "cordon "+p.Node, new(true)
	}
	patch.Metadata.Annotations = map[string]*string{kubectl.CordonMark: nil}
	if p.To.Marked {
		patch.Metadata.Annotations[kubectl.CordonMark] = new("true")
	}
	return kubectl.On(w.On(p.Server)).Patch(ctx, w, name, kubectl.NodeRef(p.Node), patch)
}

type uncordon struct {
	Node  string `arg:"node" doc:"The Node's name. By default the host's node-name, or else its hostname."`
	Force bool   `arg:"force" doc:"Lift a cordon that belay did not set, too."`
}

type uncordonOutputs struct {
	Node     string `json:"node" doc:"The Node's name."`
	Cordoned bool   `json:"cordoned" doc:"Whether it was left cordoned."`
}

func (u uncordon) Validate() []step.Mistake { return checkName("node", u.Node) }

func (u uncordon) Inspect(ctx context.Context, r step.Reader) (step.Finding[cordonPlan, uncordonOutputs], error) {
	var found step.Finding[cordonPlan, uncordonOutputs]
	api, subject, err := findNode(ctx, r, u.Node)
	if err != nil || !subject.Require(&found.Report) {
		return found, err
	}
	now := cordonOf(subject.Node)
	if now.Set && now.Marked {
		// The mark outlives a cordon that is lifted by hand, and says nothing of a later one.
		theirs, err := api.SetByOthers(ctx, kubectl.NodeRef(subject.Name), "unschedulable")
		if now.Marked = !theirs; err != nil {
			return found, err
		}
	}
	found.Plan = cordonPlan{Server: api.Host(), Node: subject.Name, From: now}
	found.Outputs = uncordonOutputs{Node: subject.Name, Cordoned: now.Set}
	switch {
	case now.Set && (now.Marked || u.Force):
		found.Change("uncordon %s", subject.Name)
	case now.Set:
		found.Summary = subject.Name + " stays cordoned"
		found.Warn("belay did not cordon %s, and leaves it so; force = true lifts the cordon", subject.Name)
	case now.Marked:
		found.Change("take belay's mark off %s, which somebody has uncordoned", subject.Name)
	default:
		found.Summary = subject.Name + " takes pods"
	}
	return found, nil
}

func (uncordon) Apply(ctx context.Context, w step.Writer, plan cordonPlan) (uncordonOutputs, error) {
	return uncordonOutputs{Node: plan.Node}, plan.apply(ctx, w)
}

func (uncordon) Undo(plan cordonPlan) (step.Task, error) {
	return step.NewTask(recordon{node: plan.Node, was: plan.From}), nil
}

// recordon puts back a cordon that was lifted.
type recordon struct {
	node string
	was  cordon
}

func (c recordon) Inspect(ctx context.Context, r step.Reader) (step.Finding[cordonPlan, step.None], error) {
	var found step.Finding[cordonPlan, step.None]
	api, subject, err := findNode(ctx, r, c.node)
	if err != nil || !subject.Require(&found.Report) {
		return found, err
	}
	if c.was.Set && !subject.Node.Spec.Unschedulable {
		found.Change("cordon %s", c.node)
		found.Plan = cordonPlan{Server: api.Host(), Node: c.node, To: c.was}
	}
	return found, nil
}

func (recordon) Apply(ctx context.Context, w step.Writer, plan cordonPlan) (step.None, error) {
	return step.None{}, plan.apply(ctx, w)
}
