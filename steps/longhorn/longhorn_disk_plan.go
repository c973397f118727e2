package longhorn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/longhorn"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// plan proves that no data depends on the stale disks, and says what is to be done.
func (d disk) plan(ctx context.Context, r step.Reader, api kubectl.Client, found *diskFinding) (err error) {
	plan := &found.Plan
	for _, name := range slices.Sorted(maps.Keys(plan.Saved)) {
		if !slices.ContainsFunc(plan.Stale, func(s staleDisk) bool { return s.Name == name }) {
			found.Change("give %s its disk %s back, with the settings that an earlier run saved", plan.Node.Name, name)
		}
	}
	if len(plan.Stale) == 0 {
		return nil
	}
	if plan.Rebuilt, err = d.rebuiltNodes(ctx, r, api, plan.Node.Name); err != nil {
		return err
	}
	s, err := longhorn.Read(ctx, api)
	if err != nil {
		return err
	}
	found.Refusals, found.Risk = endangered(s, plan.Rebuilt), step.Outage
	for _, stale := range plan.Stale {
		found.Change("replace the record of disk %s (%s) on %s, whose UUID %s is gone", stale.Name, stale.Path, plan.Node.Name, stale.UUID)
		// A disk that is not ready lists no replicas, whatever it held.
		for _, replica := range s.Replicas {
			if replica.Spec.DiskID == stale.UUID {
				plan.Replicas = append(plan.Replicas, replica.Name)
				found.Change("delete the record of replica %s, which was on it", replica.Name)
			}
		}
	}
	return nil
}

// rebuiltNodes returns every name that the rebuilt hosts may have in Longhorn. One too many only
// makes the proof stricter. A host that cannot be asked and resembles no Node has none that is
// Ready, so its replicas are not counted either.
func (d disk) rebuiltNodes(ctx context.Context, r step.Reader, api kubectl.Client, subject string) ([]string, error) {
	known, err := kubectl.List[kubectl.Node](ctx, api, kubectl.Nodes, kubectl.Filter{})
	if err != nil {
		return nil, err
	}
	names := []string{subject}
	for _, host := range r.Site().Hosts {
		if !slices.Contains(d.Rebuilt, host.Name) || host.Cluster != r.Host().Cluster || host.Name == r.Host().Name {
			continue
		}
		if own, err := rke2.NodeName(ctx, r.On(host.Name)); err == nil {
			names = append(names, own)
		}
		for _, n := range known {
			if n.Resembles(host) {
				names = append(names, n.Name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// endangered returns a refusal for each volume whose data is not known to be outside the rebuilt nodes.
func endangered(s longhorn.Storage, rebuilt []string) (problems []step.Problem) {
	outside := strings.Join(rebuilt, ", ")
	add := func(v longhorn.Volume, fault, fix string) {
		problems = append(problems, step.Problem{Reason: fmt.Sprintf("volume %s %s", v, fault), Fix: fix})
	}
	for _, v := range s.Volumes {
		switch have, needed := s.Healthy(v, rebuilt), v.Spec.DataLayout.DataChunks; {
		case v.Sharded():
			if have < needed {
				add(v, fmt.Sprintf("needs %d healthy shards, and has %d outside %s", needed, have, outside),
					"Bring back a node or a disk that has one of its shards. kubectl get shards.longhorn.io -A says where they are.")
			}
		case !v.Replicated():
			add(v, unknownLayout(v), "Remove the disk and add it again in Longhorn's own interface.")
		case have == 0 && !s.Blank(v):
			add(v, "has no healthy replica outside "+outside,
				"Bring back a node or a disk that has one. If there is none, restore the volume from a backup and delete this one.")
		}
	}
	return problems
}
