package ceph

import "github.com/belay-run/belay/internal/lab/kernel"

// Install makes a machine a client of the cluster, and the images a part of its observed state.
func (c *Cluster) Install(m *kernel.Machine) {
	m.Observe("ceph", c.Digest)
}
