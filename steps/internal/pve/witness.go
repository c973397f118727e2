package pve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Confirmed is [Client.Quorate] for whatever decides that something may be destroyed. It does not
// take one node's word: each other host of [Group] that counts this node as a member must be in
// the same cluster, and list the same guests on the same nodes.
func (c Client) Confirmed(ctx context.Context) (Cluster, error) {
	cluster, err := c.Quorate(ctx)
	if err != nil {
		return cluster, err
	}
	self, _ := cluster.Node(cluster.Local())
	for _, host := range c.r.Site().Group(Group) {
		if host.Name == c.Host() {
			continue
		}
		witness := On(c.r.On(host.Name))
		theirs, err := witness.Cluster(ctx)
		member, knows := theirs.Node(self.Name)
		switch {
		case err != nil && slices.ContainsFunc(cluster.Nodes, func(n Node) bool { return bool(n.Online) && resembles(host, n) }):
			return cluster, fmt.Errorf("%s cannot be asked to confirm what %s says: %w", host.Name, c.Host(), err)
		case err != nil, !knows, theirs.Local() == self.Name, differs(member.IP, self.IP):
			// It is of another cluster, or is offline, which the caller sees for itself.
		case theirs.Quorate && !bool(member.Online):
			return cluster, &step.Problem{
				Reason: fmt.Sprintf("%s says that it stands alone or has quorum, but %s counts it as an offline member of the cluster %s, so its /etc/pve may be stale", c.Host(), host.Name, theirs.Name),
				Fix:    "Compare `pvecm status` on both. If the node has left that cluster for good, there: pvecm delnode " + step.Quote(self.Name),
			}
		case theirs.Same(cluster) && cluster.Online(theirs.Local()):
			if err := c.compareGuests(ctx, witness, cluster); err != nil {
				return cluster, err
			}
		}
	}
	return cluster, ctx.Err()
}

// differs reports whether two addresses are both known, and not the same.
func differs(a, b string) bool { return a != "" && b != "" && a != b }

// compareGuests allows a moment for a guest that is made or moved between the two reads.
func (c Client) compareGuests(ctx context.Context, witness Client, cluster Cluster) error {
	same, err := c.r.Poll(ctx, time.Second, 5*time.Second, func() (bool, error) {
		ours, err := c.Locations(ctx, cluster)
		if err != nil {
			return false, err
		}
		theirs, err := witness.Locations(ctx, cluster)
		return slices.Equal(ours, theirs), err
	})
	if err == nil && !same {
		err = &step.Problem{
			Reason: fmt.Sprintf("%s and %s list different guests, so /etc/pve is stale on one of them", c.Host(), witness.Host()),
			Fix:    "Compare /etc/pve/.vmlist on both, and look there: journalctl -u pve-cluster -u corosync",
		}
	}
	return err
}

// WhyOffline asks a node that the cluster does not see for its own view. It returns false if the
// node does not answer, or has nothing to add.
func (c Client) WhyOffline(ctx context.Context, cluster Cluster, name string) (step.Problem, bool) {
	node, _ := cluster.Node(name)
	for _, host := range c.r.Site().Group(Group) {
		if !resembles(host, node) {
			continue
		}
		if theirs, err := On(c.r.On(host.Name)).Cluster(ctx); err == nil && theirs.NoCorosync && theirs.Name == cluster.Name && theirs.Local() == name {
			return theirs.NoQuorum(), true
		}
	}
	return step.Problem{}, false
}
