package rke2

import (
	"context"

	"github.com/belay-run/belay/engine/step"
)

func nodeKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "rke2_node",
		Summary: "Tell what has become of an RKE2 node",
		Details: `It holds whatever it finds, and works when no server answers: a runbook acts on its outputs. An empty survivor means that the cluster is lost only if unread is empty too.`,
		Example: `check "rke2_node" "nodes" {
  on = ["servers", "agents"]
}`,
	}, nodeFacts{})
}

type nodeFacts struct {
	Role     string `arg:"role" oneof:"server agent" doc:"By default from the node's group in the inventory."`
	Survivor string `arg:"survivor" doc:"A server of the real cluster, where belay cannot tell which that is."`
}

type nodeOutputs struct {
	Role          role     `json:"role" doc:"server or agent."`
	Node          string   `json:"node" doc:"The name of its Node."`
	Installed     bool     `json:"installed" doc:"Whether it has RKE2's binary and unit."`
	Version       string   `json:"version" doc:"The version of that binary, or empty."`
	Running       bool     `json:"running" doc:"Whether its unit has finished starting."`
	Joined        bool     `json:"joined" doc:"Whether it is a live member, with its present identity. False if the cluster cannot be asked."`
	Recreated     bool     `json:"recreated" doc:"Whether it has no identity of its own, or one that the cluster rejects."`
	Removed       bool     `json:"removed" doc:"Whether it is a server that still has the data of a member which etcd has removed."`
	StalePassword bool     `json:"stale_password" doc:"Whether it is a member with another password than the one on record. Such an agent is rejected at its next start."`
	Known         bool     `json:"known" doc:"Whether the cluster has a Node or a password under its name. False if the cluster cannot be asked."`
	HasEtcdData   bool     `json:"has_etcd_data" doc:"Whether it has etcd data, of whichever cluster."`
	Rancher       bool     `json:"rancher" doc:"Whether Rancher provisioned it, or one of the servers."`
	Survivor      string   `json:"survivor" doc:"A server that holds the cluster's data, a healthy one if there is any. Empty if none that answered does."`
	Unread        []string `json:"unread" doc:"The servers that could not be asked."`
	Quorum        bool     `json:"quorum" doc:"Whether the cluster's etcd has quorum."`
}

func (n nodeFacts) Inspect(ctx context.Context, r step.Reader) (step.Finding[step.None, nodeOutputs], error) {
	var found step.Finding[step.None, nodeOutputs]
	s, err := assess(ctx, r, n.Role, n.Survivor)
	if err != nil {
		return found, err
	}
	left, err := s.remains()
	if err != nil {
		return found, err
	}
	stale, err := s.stalePassword()
	if err != nil {
		found.Warn("its password cannot be checked: %v", err)
	}
	recreated := true
	switch {
	case s.live():
		found.Summary, recreated = "it is a live member", false
	case !s.JoinedBefore():
		found.Summary = "it has never joined a cluster"
	case s.foreign():
		found.Summary = "it is in another cluster"
	case s.expelled():
		found.Summary = "etcd has removed its member"
	case left.Secret:
		found.Summary = "the cluster rejects its password"
	case s.unheard != nil:
		found.Summary, recreated = "it has joined before, and "+s.unheard.Error(), false
	default:
		found.Summary, recreated = "it has joined before, and is down", false
	}
	if stale {
		found.Summary += "; the cluster has another password on record for it"
	}
	found.Outputs = nodeOutputs{
		Role: s.role, Node: s.NodeName, Installed: s.installed(), Version: s.Version, Running: s.unit.Running(),
		Joined: s.live(), Recreated: recreated, Known: s.node != nil || s.secret != nil, HasEtcdData: s.EtcdData, Rancher: s.rancher(),
		Unread: s.cluster.silent, Quorum: s.quorum.held(), Removed: s.expelled(), StalePassword: stale,
	}
	if survivors := append(names(s.quorum.healthy), names(s.cluster.survivors())...); len(survivors) > 0 {
		found.Outputs.Survivor = survivors[0]
	}
	return found, nil
}
