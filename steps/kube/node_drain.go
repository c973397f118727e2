package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

func drainKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "node_drain",
		Summary: "Cordon a node and evict its pods",
		Details: `The subject is the node, and may be down: a server of its cluster does the work. Static pods and those of DaemonSets stay. A pod with no controller, or with an emptyDir volume other than huge pages, is refused before anything changes, unless force or delete_emptydir_data allows it. Disruption budgets are always honoured. If the time runs out the step names each pod that is left and the budget or Longhorn volume that holds it, and lifts the cordon if it set it.

belay rollback lifts the cordon if this step set it. Pods do not move back.`,
		Example: `step "node_drain" "empty" {
  on                   = "worker-1"
  delete_emptydir_data = true
}`,
	}, drain{Within: 5 * time.Minute})
}

type drain struct {
	Node     string        `arg:"node" doc:"The Node's name. By default the host's node-name, or else its hostname."`
	Within   time.Duration `arg:"within" doc:"How long the pods have to leave."`
	Force    bool          `arg:"force" doc:"Also delete pods that have no controller. Nothing makes them again."`
	EmptyDir bool          `arg:"delete_emptydir_data" doc:"Also evict pods that have emptyDir volumes, whose content is lost."`
}

type drainOutputs struct {
	Node    string   `json:"node" doc:"The Node's name."`
	Evicted []string `json:"evicted" doc:"The pods that had to leave, as namespace/name."`
}

type drainPlan struct {
	Cordon cordonPlan `json:"cordon"`
	Pods   []string   `json:"pods"`
	Down   bool       `json:"down,omitempty"`
	// HugePages says that a pod has an emptyDir that holds no data, which kubectl refuses like any other.
	HugePages bool `json:"huge_pages,omitempty"`
}

func (d drain) Validate() []step.Mistake {
	found := checkName("node", d.Node)
	found.Wait("within", d.Within) // to kubectl, no time is for ever
	return found
}

// tenants returns the pods that a drain has yet to remove from a node.
func tenants(ctx context.Context, api kubectl.Client, node *kubectl.Node) ([]pod, error) {
	pods, err := podsOn(ctx, api, node.Name)
	return slices.DeleteFunc(pods, func(p pod) bool {
		_, static := p.Annotations["kubernetes.io/config.mirror"]
		// Only its kubelet can finish a pod's deletion.
		abandoned := p.Deleting() && !node.Ready()
		return static || p.Controller() == "DaemonSet" || p.finished() || abandoned
	}), err
}

// drained reports whether no pods are left but those that ignore a cordon, and so may come back
// as often as they are evicted.
func drained(tenants []pod) bool {
	return !slices.ContainsFunc(tenants, func(p pod) bool {
		return p.Deleting() || p.Controller() == "" || !slices.ContainsFunc(p.Spec.Tolerations, func(t toleration) bool {
			return (t.Key == "node.kubernetes.io/unschedulable" || t.Key == "" && t.Operator == "Exists") && (t.Effect == "" || t.Effect == "NoSchedule")
		})
	})
}

func (d drain) Inspect(ctx context.Context, r step.Reader) (step.Finding[drainPlan, drainOutputs], error) {
	var found step.Finding[drainPlan, drainOutputs]
	api, subject, err := findNode(ctx, r, d.Node)
	if err != nil || !subject.RequireOwn(ctx, r, &found.Report) {
		return found, err
	}
	node := subject.Node
	pods, err := tenants(ctx, api, node)
	if err != nil {
		return found, err
	}
	found.Outputs = drainOutputs{Node: node.Name, Evicted: []string{}}
	if node.Spec.Unschedulable && drained(pods) {
		if found.Summary = node.Name + " is drained"; len(pods) > 0 {
			found.Warn("these pods tolerate the cordon, and are on %s all the same: %s", node.Name, strings.Join(paths(pods), ", "))
		}
		return found, nil
	}

	now := cordonOf(node)
	found.Plan = drainPlan{Cordon: cordonPlan{Server: api.Host(), Node: node.Name, From: now, To: now}, Pods: paths(pods), Down: !node.Ready()}
	if !now.Set {
		found.Change("cordon %s", node.Name)
		found.Plan.Cordon.To = cordon{Set: true, Marked: true}
	}
	if len(pods) == 0 {
		return found, nil
	}
	found.Risk = step.Outage
	found.Plan.HugePages = slices.ContainsFunc(pods, func(p pod) bool { return slices.ContainsFunc(p.Spec.Volumes, podVolume.hugePages) })
	// The pods are no part of the change, or each one that came or went would void its approval.
	found.Change("evict the pods on %s", node.Name)
	found.Warn("these pods will stop: %s", strings.Join(found.Plan.Pods, ", "))
	if found.Plan.Down {
		found.Warn("%s is not Ready, so its pods stay Terminating until it is back or its Node is deleted", node.Name)
	}
	budgets, err := kubectl.List[budget](ctx, api, kubectl.Budgets, kubectl.Filter{})
	for _, p := range pods {
		d.weigh(&found.Report, p, budgets)
	}
	return found, err
}

// weigh reports what stands against evicting a pod. A budget only warns, because Longhorn lifts
// its own once the node is cordoned and the volumes have left.
func (d drain) weigh(report *step.Report, p pod, budgets []budget) {
	if p.Controller() == "" {
		if d.Force {
			report.Change("delete pod %s for good, as it has no controller", p.Path())
		} else {
			report.Refuse("pod "+p.Path()+" has no controller, so nothing would make it again", "Move it yourself, or set force = true to delete it.")
		}
	}
	d.keepEmptyDirs(report, p)
	if why := held(p, budgets); why != "" {
		report.Warn("pod %s may hold the drain up: %s", p.Path(), why)
	}
}

func (d drain) keepEmptyDirs(report *step.Report, p pod) {
	if !d.EmptyDir && slices.ContainsFunc(p.Spec.Volumes, func(v podVolume) bool { return v.EmptyDir != nil && !v.hugePages() }) {
		report.Refuse("pod "+p.Path()+" has an emptyDir volume, whose content would be lost", "If that is scratch space, set delete_emptydir_data = true.")
	}
}

func (drain) Undo(plan drainPlan) (step.Task, error) {
	if plan.Cordon.From.Set {
		return step.Task{}, fmt.Errorf("%s was cordoned already, and evicted pods cannot be put back", plan.Cordon.Node)
	}
	return step.NewTask(uncordon{Node: plan.Cordon.Node}), nil
}
