package pve

import (
	"maps"
	"time"
)

const (
	statsInterval = 10 * time.Second
	statsLifetime = 5 * time.Minute
)

// guestStats and nodeStats are what pvestatd last broadcast.
type guestStats struct {
	at     time.Time
	status string
	config config
	uptime time.Duration
}

type nodeStats struct {
	at       time.Time
	usedMiB  int
	storages map[string]int64 // the bytes in use on each that answered
}

func (c *Cluster) sample(at time.Time) {
	c.sampled = at
	for _, n := range c.nodes {
		if !n.up() {
			continue
		}
		n.stats = nodeStats{at, c.usedMiB(n), map[string]int64{}}
		for _, s := range c.storages {
			if _, err := c.activate(s.ID, n); err == nil {
				n.stats.storages[s.ID] = c.usedBytes(s, n)
			}
		}
	}
	for id, g := range c.guests {
		if g.node.up() {
			c.stats[id] = guestStats{at, g.qmpStatus(), maps.Clone(g.config), g.uptime(at)}
		}
	}
}

func (c *Cluster) fresh(at time.Time) bool { return c.clock.Now().Sub(at) < statsLifetime }
