package kube

import (
	"context"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/must"
)

func readyKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "node_ready",
		Summary: "Check that a host's Kubernetes Node is Ready",
		Details: `The subject is the node, and may be down: a server of its cluster is asked. Kubernetes goes on calling a node Ready for most of a minute after it has gone, so where the host answers, the Node must also have reported since the host last booted. A cordon, or pressure on memory or disk, is a warning.`,
		Example: `step "node_ready" "back" {
  on     = "worker-1"
  within = "5m"
}`,
	}, nodeReady{})
}

type nodeReady struct {
	Node   string        `arg:"node" doc:"The Node's name. By default the host's node-name, or else its hostname."`
	Within time.Duration `arg:"within" doc:"How long to wait for it, as a step. A check has wait."`
}

type nodeOutputs struct {
	Node     string   `json:"node" doc:"The Node's name."`
	Version  string   `json:"version" doc:"Its kubelet's version."`
	Cordoned bool     `json:"cordoned" doc:"Whether it is cordoned."`
	Pressure []string `json:"pressure" doc:"Which of MemoryPressure, DiskPressure, PIDPressure and NetworkUnavailable a Ready node has."`
}

type readyFinding = step.Finding[step.None, nodeOutputs]

func (n nodeReady) Validate() []step.Mistake { return checkName("node", n.Node) }

func (n nodeReady) Inspect(ctx context.Context, r step.Reader) (readyFinding, error) {
	return kubectl.Await(ctx, r, n.Within, n.look)
}

func (n nodeReady) look(ctx context.Context, r step.Reader) (readyFinding, error) {
	var found readyFinding
	_, subject, err := findNode(ctx, r, n.Node)
	if found.Outputs.Node = subject.Name; err != nil || !subject.Require(&found.Report) {
		return found, err
	}
	node := subject.Node
	found.Outputs.Version, found.Outputs.Cordoned = node.Status.NodeInfo.KubeletVersion, node.Spec.Unschedulable
	const fix = "On the host, read journalctl -u rke2-server -u rke2-agent, and /var/lib/rancher/rke2/agent/logs/kubelet.log."
	if !node.Ready() {
		found.Refuse(node.Name+" is not Ready"+explained(node.Status.Conditions.Get("Ready")), fix)
		return found, nil
	}

	boot, silent := "", subject.Silent
	if silent == nil {
		boot, silent = must.Query(ctx, r, "reading the boot id", step.Exec("cat", "/proc/sys/kernel/random/boot_id"))
	}
	switch reported := node.Status.NodeInfo.BootID; {
	case silent != nil:
		found.Warn("the host could not confirm it, so this may be out of date: %v", silent)
	case reported != "" && reported != boot:
		found.Refuse(node.Name+" was Ready before the host last booted, and has not reported since", fix)
		return found, nil
	}
	found.Summary = node.Name + " is Ready"
	if node.Spec.Unschedulable {
		found.Warn("%s is cordoned", node.Name)
	}
	for _, trouble := range []string{"MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"} {
		if c := node.Status.Conditions.Get(trouble); c.True() {
			found.Outputs.Pressure = append(found.Outputs.Pressure, trouble)
			found.Warn("%s has %s%s", node.Name, trouble, explained(c))
		}
	}
	return found, nil
}

// findNode returns the subject's Node, and a server that does not depend on it if there is one.
func findNode(ctx context.Context, r step.Reader, name string) (kubectl.Client, kubectl.Subject, error) {
	api, err := kubectl.Prefer(ctx, r)
	if err != nil {
		return api, kubectl.Subject{}, err
	}
	subject, err := api.Find(ctx, r, name)
	return api, subject, err
}
