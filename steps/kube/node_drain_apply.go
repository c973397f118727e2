package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/longhorn"
)

func (d drain) Apply(ctx context.Context, w step.Writer, plan drainPlan) (drainOutputs, error) {
	outputs := drainOutputs{Node: plan.Cordon.Node, Evicted: plan.Pods}
	if !plan.Cordon.From.Set {
		if err := plan.Cordon.apply(ctx, w); err != nil {
			return outputs, err
		}
	}
	problem, err := d.evict(ctx, w, plan)
	if problem == nil {
		return outputs, err
	}
	return outputs, giveUp(ctx, w, plan.Cordon, *problem)
}

// evict returns a problem if the drain has ended and failed. After an error it may still be running.
func (d drain) evict(ctx context.Context, w step.Writer, plan drainPlan) (*step.Problem, error) {
	name := plan.Cordon.Node
	if plan.HugePages && !d.EmptyDir {
		// kubectl will spare no emptyDir, and a pod may have come between the inspection and the cordon.
		_, pods, err := tenantsOf(ctx, w, name)
		if err != nil {
			return nil, err
		}
		var late step.Report
		for _, p := range pods {
			d.keepEmptyDirs(&late, p)
		}
		if len(late.Refusals) > 0 {
			return &step.Problem{Reason: name + " was not drained", Output: fault.Of(late).Error(), Fix: late.Refusals[0].Fix}, nil
		}
	}
	// It runs even where the plan has no pods, since one may have come before the cordon.
	result, err := w.To(plan.Cordon.Server).Run(ctx, "drain "+name, d.command(plan))
	if err != nil || result.ExitCode == 0 {
		return nil, err
	}
	return d.blocked(ctx, w, name, result), nil
}

func (d drain) command(plan drainPlan) step.Command {
	args := []string{"drain", plan.Cordon.Node, "--ignore-daemonsets", "--timeout=" + d.Within.String()}
	if d.Force {
		args = append(args, "--force")
	}
	if d.EmptyDir || plan.HugePages {
		args = append(args, "--delete-emptydir-data")
	}
	if plan.Down {
		args = append(args, "--skip-wait-for-delete-timeout=1")
	}
	command := kubectl.Command(args...)
	command.Timeout += d.Within
	command.Show, command.Repeatable = true, true
	return command
}

// giveUp lifts the cordon if the step set it, so that the pods that did leave have a node to go back to.
func giveUp(ctx context.Context, w step.Writer, set cordonPlan, problem step.Problem) error {
	if set.From.Set {
		problem.Reason += ", and stays cordoned as it was before"
		return &problem
	}
	if err := (cordonPlan{Server: set.Server, Node: set.Node}).apply(ctx, w); err != nil {
		problem.Reason += ", and may still be cordoned: " + fault.Brief(err)
		problem.Fix += " belay rollback lifts the cordon."
		return fault.Caused(problem, err)
	}
	problem.Reason += ", and is uncordoned again"
	return &problem
}

func tenantsOf(ctx context.Context, r step.Reader, name string) (kubectl.Client, []pod, error) {
	api, subject, err := findNode(ctx, r, name)
	if err != nil {
		return api, nil, err
	} else if subject.Node == nil {
		return api, nil, errors.New("the cluster has no Node named " + name)
	}
	pods, err := tenants(ctx, api, subject.Node)
	return api, pods, err
}

// blocked explains a kubectl drain that failed. It returns nil if the node is drained all the
// same, as when it went down while its pods were stopping.
func (d drain) blocked(ctx context.Context, r step.Reader, name string, result step.Result) *step.Problem {
	problem := &step.Problem{Reason: fmt.Sprintf("%s was not drained within %s", name, d.Within)}
	stderr := strings.TrimSpace(string(result.Stderr))
	api, pods, err := tenantsOf(ctx, r, name)
	if err != nil {
		problem.Output, problem.Fix = stderr, "Run the step again once the pods can be listed: "+fault.Brief(err)
		return problem
	} else if drained(pods) {
		return nil
	}
	budgets, _ := kubectl.List[budget](ctx, api, kubectl.Budgets, kubectl.Filter{}) // without them, kubectl's output explains
	problem.Fix = "Give what a budget protects another ready replica, or allow more time with within."
	var left []string
	var byLonghorn bool
	for _, p := range pods {
		why := held(p, budgets)
		switch {
		case p.Deleting():
			why = "it was evicted, and has not stopped yet"
		case why == "":
			why, problem.Output = "it was not evicted", stderr
		case p.Controller() == "InstanceManager":
			byLonghorn = true
		}
		left = append(left, fmt.Sprintf("pod %s: %s", p.Path(), why))
	}
	if byLonghorn {
		volumes, err := holdingVolumes(ctx, api, name)
		if left = append(left, volumes...); err != nil {
			left = append(left, "Longhorn's volumes could not be read: "+fault.Brief(err))
		}
		problem.Fix += " Longhorn keeps its instance manager until each volume is detached from the node and has a healthy replica on one that is not cordoned; see also its setting node-drain-policy."
	}
	problem.Expected, problem.Seen = "no pods but static ones and those of DaemonSets", strings.Join(left, "\n")
	return problem
}

// holdingVolumes describes the volumes for which Longhorn keeps its instance manager on a cordoned node.
func holdingVolumes(ctx context.Context, api kubectl.Client, name string) (lines []string, err error) {
	s, err := longhorn.Read(ctx, api)
	if err != nil {
		return nil, err
	}
	nodes, err := kubectl.List[kubectl.Node](ctx, api, kubectl.Nodes, kubectl.Filter{})
	var cordoned []string
	for _, n := range nodes {
		if n.Spec.Unschedulable {
			cordoned = append(cordoned, n.Name)
		}
	}
	for _, v := range s.Volumes {
		if v.Status.CurrentNodeID == name {
			lines = append(lines, fmt.Sprintf("volume %s is attached to %s", v, name))
		}
		if s.LastReplicaOn(v, name, cordoned) {
			lines = append(lines, fmt.Sprintf("volume %s has its last healthy replica on %s", v, name))
		}
	}
	return lines, err
}
