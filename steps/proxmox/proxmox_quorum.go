package proxmox

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

func quorumKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "proxmox_quorum",
		Summary: "Check that a Proxmox cluster has quorum",
		Details: `It gives the view of one node: by default the first that answers, with quorum or without. With on = "proxmox" it asks each, which shows a split. A node that is in no cluster has quorum; one that has a corosync.conf and no running corosync has none.`,
		Example: `check "proxmox_quorum" "cluster" {
  all_online = true
}`,
		Group: pve.Group, Serves: pve.Answers,
	}, quorum{})
}

type quorum struct {
	AllOnline bool `arg:"all_online" doc:"Fail, and do not just warn, when a node is offline."`
}

type quorumOutputs struct {
	Cluster string   `json:"cluster" doc:"The cluster's name. Empty for a node that stands alone."`
	Node    string   `json:"node" doc:"The node that was asked, by its name in Proxmox."`
	Quorum  bool     `json:"quorum" doc:"Whether it has quorum."`
	Online  []string `json:"online" doc:"The nodes that it sees."`
	Offline []string `json:"offline" doc:"The nodes that it does not see."`
}

func (q quorum) Inspect(ctx context.Context, r step.Reader) (step.Finding[step.None, quorumOutputs], error) {
	var found step.Finding[step.None, quorumOutputs]
	api := pve.On(r)
	cluster, err := api.Cluster(ctx)
	if err != nil {
		return found, err
	}
	online, offline := cluster.Names(true), cluster.Names(false)
	found.Outputs = quorumOutputs{Cluster: cluster.Name, Node: cluster.Local(), Quorum: cluster.Quorate, Online: online, Offline: offline}
	found.Summary = fmt.Sprintf("%d of %d nodes are online", len(online), len(cluster.Nodes))
	switch {
	case !cluster.Quorate:
		found.Refusals = append(found.Refusals, cluster.NoQuorum())
	case cluster.Name == "":
		found.Summary = cluster.Local() + " stands alone"
	case len(offline) > 0:
		q.explain(ctx, api, cluster, &found.Report)
	}
	return found, ctx.Err()
}

// explain reports the nodes that are offline, each with its own reason if it can be asked for one.
func (q quorum) explain(ctx context.Context, api pve.Client, cluster pve.Cluster, report *step.Report) {
	var problems []step.Problem
	unexplained := slices.DeleteFunc(cluster.Names(false), func(node string) bool {
		problem, known := api.WhyOffline(ctx, cluster, node)
		if known {
			problems = append(problems, problem)
		}
		return known
	})
	if len(unexplained) > 0 {
		problems = append(problems, step.Problem{Reason: "offline: " + phrase.List(unexplained), Fix: "Look at the cluster's links: corosync-cfgtool -s"})
	}
	if q.AllOnline {
		report.Refusals = problems
		return
	}
	for _, problem := range problems {
		report.Warn("%s", problem.Reason)
	}
}
