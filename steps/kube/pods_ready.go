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

func podsKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "pods_ready",
		Summary: "Check that pods are ready, and say why each one is not",
		Details: `Pods that have completed or are being deleted do not count. A failed pod that has a controller, which makes another, is a warning. The subject may be an agent: a server of its cluster is asked.`,
		Example: `step "pods_ready" "dns" {
  namespace = "kube-system"
  selector  = "k8s-app=kube-dns"
  within    = "3m"
}`,
		Group: kubectl.Group, Serves: kubectl.Serves,
	}, podsReady{})
}

type podsReady struct {
	Namespace string        `arg:"namespace" doc:"Only the pods of this namespace."`
	Selector  string        `arg:"selector" doc:"Only the pods with these labels, as kubectl's --selector takes them."`
	OnNode    bool          `arg:"on_node" doc:"Only the pods on the subject's Node."`
	AtLeast   *int          `arg:"at_least" doc:"How many pods there must be. By default 1 with a namespace or a selector, so that a misspelling does not pass, and otherwise 0."`
	Within    time.Duration `arg:"within" doc:"How long to wait for them, as a step. A check has wait."`
}

type podsOutputs struct {
	Ready    int      `json:"ready" doc:"How many pods are ready."`
	NotReady []string `json:"not_ready" doc:"The others, as namespace/name."`
	NFSFails []string `json:"nfs_fails" doc:"The Nodes on which one of those cannot mount an NFS volume."`
}

type podsFinding = step.Finding[step.None, podsOutputs]

func (p podsReady) Validate() []step.Mistake { return checkName("namespace", p.Namespace) }

func (p podsReady) atLeast() int {
	if p.AtLeast != nil {
		return *p.AtLeast
	} else if p.Namespace != "" || p.Selector != "" {
		return 1
	}
	return 0
}

func (p podsReady) Inspect(ctx context.Context, r step.Reader) (podsFinding, error) {
	return kubectl.Await(ctx, r, p.Within, p.look)
}

func (p podsReady) look(ctx context.Context, r step.Reader) (podsFinding, error) {
	found := podsFinding{Outputs: podsOutputs{NotReady: []string{}}}
	api, err := kubectl.Any(ctx, r)
	if err != nil {
		return found, err
	}
	filter := kubectl.Filter{Namespace: p.Namespace, Labels: p.Selector}
	if p.OnNode {
		subject, err := api.Find(ctx, r, "")
		if err != nil || !subject.Require(&found.Report) {
			return found, err
		}
		filter.Fields = "spec.nodeName=" + subject.Name
	}
	pods, err := kubectl.List[pod](ctx, api, kubectl.Pods, filter)
	if err != nil {
		return found, err
	}

	var unready, failed []pod
	for _, pod := range pods {
		switch {
		case pod.Deleting() || pod.Status.Phase == "Succeeded":
		case pod.finished() && pod.Controller() != "":
			failed = append(failed, pod)
		case pod.Status.Conditions.Get("Ready").True():
			found.Outputs.Ready++
		default:
			unready = append(unready, pod)
		}
	}
	total := found.Outputs.Ready + len(unready)
	found.Summary, found.Outputs.NotReady = fmt.Sprintf("%d of %d pods are ready", found.Outputs.Ready, total), paths(unready)
	if len(failed) > 0 {
		found.Warn("failed, and left to their controllers: %s", strings.Join(paths(failed), ", "))
	}
	if total < p.atLeast() {
		found.Refusals = append(found.Refusals, step.Problem{
			Reason: "too few pods match", Expected: fmt.Sprint("at least ", p.atLeast()), Seen: fmt.Sprint(total),
			Fix: "Check the namespace and the selector, or set at_least.",
		})
	}
	if len(unready) > 0 {
		r.Progress("pods ready", float64(found.Outputs.Ready)/float64(total))
		seen := listWarnings(ctx, api, p.Namespace)
		for _, pod := range unready {
			found.Refusals = append(found.Refusals, notReady(pod, seen))
			if failedNFSMount(pod.trouble(seen)) && !slices.Contains(found.Outputs.NFSFails, pod.Spec.NodeName) {
				found.Outputs.NFSFails = append(found.Outputs.NFSFails, pod.Spec.NodeName)
			}
		}
	}
	return found, nil
}

func notReady(p pod, seen warnings) step.Problem {
	name, trouble := p.Path(), p.trouble(seen)
	if p.Spec.NodeName != "" {
		name += " on " + p.Spec.NodeName
	}
	problem := step.Problem{Reason: fmt.Sprintf("pod %s is not ready: %s", name, trouble)}
	if strings.Contains(trouble, "helper program") {
		problem.Fix = "Whatever mount says, no option is wrong: the node lacks the client package. For NFS, nfs_options installs it."
	}
	return problem
}
