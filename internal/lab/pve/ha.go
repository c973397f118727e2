package pve

import "time"

// haDelay is how long the HA manager takes to act on a request.
const haDelay = 10 * time.Second

func (g *guest) managed() bool { return g.ha != "" && g.ha != "ignored" }

// haSoon has the HA manager act on a guest in its next round, unless it cannot by then.
func (c *Cluster) haSoon(g *guest, act func()) {
	g.node.machine.After(haDelay, func() {
		c.do(func() {
			if c.guests[g.id] == g && g.managed() && g.node.up() && c.quorate() {
				act()
			}
		})
	})
}

// haRequest asks for a guest to be in a state.
func (c *Cluster) haRequest(g *guest, state string) {
	g.ha = state
	c.changed(g.node, "request %s %s", g.sid(), state)
	c.haSoon(g, func() {
		settle := func() { g.haState = pick(g.running == (g.ha == "started"), g.ha, "error") }
		switch {
		case g.running == (g.ha == "started"):
			settle()
		case g.running:
			t, _ := c.shutdown(g, rootUser, shutdownOptions{force: true}) // nothing refuses force
			g.haState = "request_stop"
			t.detach(settle)
		default:
			t, _ := c.start(g, rootUser) // there is quorum
			t.detach(settle)
		}
	})
}

// haMigrate asks for a guest to move. The manager keeps none of the caller's options.
func (c *Cluster) haMigrate(g *guest, target *node) {
	c.changed(g.node, "request %s on %s", g.sid(), target.name)
	c.haSoon(g, func() {
		if !target.up() || g.haState == "migrate" {
			return
		}
		t, err := c.migrate(g, rootUser, MigrateOptions{Target: target.name, Online: true, WithLocalDisks: true, Force: true})
		if err == nil {
			g.haState = "migrate"
			t.detach(func() { c.haSoon(g, func() { g.haState = g.ha }) })
		}
	})
}
