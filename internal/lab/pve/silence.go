package pve

import (
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/lab/kernel"
)

const (
	// statusPatience is how long Proxmox asks Ceph's monitors for the use of one pool.
	statusPatience = 5 * time.Second
	// rbdPatience is how long the rbd program tries to reach them. Proxmox sets no limit of its own.
	rbdPatience = 300 * time.Second
)

// HangStorage has each listing of a storage's volumes wait, on every node, until release is called. That is
// what Ceph does when its monitors answer and its disks do not. The clock does not jump over the wait.
func (c *Cluster) HangStorage(id string) (release func()) {
	released := make(chan struct{})
	c.do(func() { c.hung[id] = released })
	return func() { close(released) }
}

// askEveryStorage takes the time that the status of any storage does: Proxmox asks them all, in turn.
func (c *call) askEveryStorage(n *node) {
	for _, s := range c.storages {
		_, disabled := c.enabled(s.ID, n)
		if content := c.options["content"]; s.Type == RBD && disabled == nil && !c.ceph.Reachable() && (content == "" || s.holds(content)) {
			c.delay += statusPatience
			fmt.Fprintln(&c.err, "got timeout")
		}
	}
}

// askForVolumes takes the time that listing a storage does.
func (c *call) askForVolumes(s *Storage) error {
	if released := c.hung[s.ID]; released != nil {
		c.then = func(p *kernel.Proc) error {
			select {
			case <-released:
			case <-p.Ctx.Done():
			}
			return nil
		}
	}
	if s.Type == RBD && !c.ceph.Reachable() {
		c.delay += rbdPatience
		return dieWith(etimedout, "rbd error: rbd: listing images failed: (110) Connection timed out")
	}
	return nil
}
