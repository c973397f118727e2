// Package longhorn holds the kinds that check Longhorn's volumes and repair its disk records.
package longhorn

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind { return []step.Kind{diskKind(), healthyKind()} }

const (
	nodes    kubectl.Resource = "nodes.longhorn.io"
	volumes  kubectl.Resource = "volumes.longhorn.io"
	replicas kubectl.Resource = "replicas.longhorn.io"
	engines  kubectl.Resource = "engines.longhorn.io"
)

const notInstalled = "the cluster has no Longhorn"

type node struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct {
		// Disks are kept whole, to be written back with the fields of any version.
		Disks map[string]json.RawMessage
	}
	Status struct {
		Conditions kubectl.Conditions
		DiskStatus map[string]diskStatus
	}
}

type diskStatus struct {
	DiskUUID   string
	Conditions kubectl.Conditions
}

func (n node) ready() kubectl.Condition       { return n.Status.Conditions.Get("Ready") }
func (d diskStatus) ready() kubectl.Condition { return d.Conditions.Get("Ready") }

func (n node) ref() kubectl.Ref {
	return kubectl.Ref{Resource: nodes, Namespace: n.Namespace, Name: n.Name}
}

type volume struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct{ NumberOfReplicas int }
	Status       struct {
		State, Robustness string
		ActualSize        json.Number
		KubernetesStatus  struct{ Namespace, PVCName string }
	}
}

// String adds the claim, by which people know a volume.
func (v volume) String() string {
	if claim := v.Status.KubernetesStatus; claim.PVCName != "" {
		return v.Name + " (" + claim.Namespace + "/" + claim.PVCName + ")"
	}
	return v.Name
}

type replica struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct {
		VolumeName, NodeID, DiskID                       string
		Active                                           bool
		HealthyAt, FailedAt, LastHealthyAt, LastFailedAt string
	}
}

// sound reports whether Longhorn would trust the replica as a volume's last.
func (r replica) sound() bool {
	s := r.Spec
	if !s.Active || r.Deleting() || s.HealthyAt == "" || s.FailedAt != "" {
		return false
	} else if s.LastFailedAt == "" {
		return true
	}
	failed, failedErr := time.Parse(time.RFC3339, s.LastFailedAt)
	healthy, healthyErr := time.Parse(time.RFC3339, s.LastHealthyAt)
	return failedErr == nil && healthyErr == nil && healthy.After(failed)
}

// storage is all of Longhorn's records in a cluster.
type storage struct {
	nodes    []node
	volumes  []volume
	replicas []replica
}

// readStorage fails with [kubectl.ErrNoResource] where there is no Longhorn.
func readStorage(ctx context.Context, api kubectl.Client) (s storage, err error) {
	if s.nodes, err = kubectl.List[node](ctx, api, nodes, kubectl.Filter{}); err != nil {
		return s, err
	}
	if s.volumes, err = kubectl.List[volume](ctx, api, volumes, kubectl.Filter{}); err != nil {
		return s, err
	}
	s.volumes = slices.DeleteFunc(s.volumes, volume.Deleting)
	s.replicas, err = kubectl.List[replica](ctx, api, replicas, kubectl.Filter{})
	return s, err
}

func (s storage) replicasOf(v volume) []replica {
	return slices.DeleteFunc(slices.Clone(s.replicas), func(r replica) bool { return r.Spec.VolumeName != v.Name })
}

// copies counts a volume's sound replicas outside the excluded nodes. A replica's own record is
// not enough: that of a detached volume stays healthy when its disk is wiped.
func (s storage) copies(v volume, excluded []string) int {
	return len(slices.DeleteFunc(s.replicasOf(v), func(r replica) bool {
		return !r.sound() || slices.Contains(excluded, r.Spec.NodeID) || !s.onReadyDisk(r)
	}))
}

func (s storage) onReadyDisk(r replica) bool {
	for _, n := range s.nodes {
		for _, disk := range n.Status.DiskStatus {
			if n.Name == r.Spec.NodeID && disk.DiskUUID == r.Spec.DiskID {
				return n.ready().True() && disk.ready().True()
			}
		}
	}
	return false
}

// blank reports whether a volume has never been attached, so that it has no data, and no
// replica that was ever healthy.
func (s storage) blank(v volume) bool {
	own := s.replicasOf(v)
	used := func(r replica) bool {
		return r.Spec.HealthyAt+r.Spec.FailedAt+r.Spec.LastHealthyAt+r.Spec.LastFailedAt != ""
	}
	empty := v.Status.ActualSize == "" || v.Status.ActualSize == "0"
	return v.Status.State == "detached" && v.Status.Robustness != "faulted" && empty && len(own) > 0 && !slices.ContainsFunc(own, used)
}
