// Package pve models a Proxmox VE cluster: its nodes, storages, guests, tasks and HA
// manager, and the programs that work on them. It follows the source of PVE 7 to 9.
//
// A Cluster is safe for concurrent use. Its own methods examine it or cause faults;
// those of API change it as a client of the Proxmox API does.
package pve

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/lab/ceph"
	"github.com/belay-run/belay/internal/lab/kernel"
)

const (
	mib = int64(1) << 20
	gib = int64(1) << 30

	rootUser      = "root@pam"
	nodeOwnMiB    = 2048
	statsInterval = 10 * time.Second
	statsLifetime = 5 * time.Minute
)

// Cluster is a Proxmox VE cluster.
type Cluster struct {
	name      string
	clock     *kernel.Clock
	published atomic.Pointer[map[*node]folders]
	locks     *lockFolder
	ceph      *ceph.Cluster

	mu       sync.Mutex
	nodes    []*node
	storages []*Storage
	volumes  []Volume          // but those that Ceph holds
	watchers map[client]func() // what ends each
	guests   map[int]*guest
	tasks    []*task
	bodies   map[int]Body // the guests that are hosts of the lab
	lives    map[int]int  // how many guests have had each id
	stats    map[int]guestStats
	sampled  time.Time
	split    bool // no node hears another
	faults   map[Phase]bool
	hooks    map[Phase]func()
	dirty    bool     // published is behind
	effects  []func() // what must happen once mu is released
}

type node struct {
	NodeSpec
	name    string
	number  int
	machine *kernel.Machine
	power   context.Context // nil while the node is down
	// strays are the QEMU processes of guests whose configuration is elsewhere.
	strays  map[int]*guest
	broken  map[string]bool // storages that do not answer
	stats   nodeStats
	lastPID int
}

// failure is an error in Proxmox's own words.
type failure string

func (f failure) Error() string { return string(f) }

func die(format string, a ...any) error { return failure(fmt.Sprintf(format, a...)) }

// New returns a cluster with no nodes. Join and Embody come next, and then Populate.
func New(clock *kernel.Clock) *Cluster {
	return &Cluster{
		clock: clock, locks: &lockFolder{clock: clock, entries: map[string]*cfsLock{}}, ceph: ceph.New(clock), watchers: map[client]func(){},
		guests: map[int]*guest{}, bodies: map[int]Body{}, lives: map[int]int{},
		stats: map[int]guestStats{}, sampled: clock.Now(), faults: map[Phase]bool{}, hooks: map[Phase]func(){},
	}
}

// Join makes a node of a machine that has not booted yet.
func (c *Cluster) Join(m *kernel.Machine, spec NodeSpec) error {
	spec.Version, spec.MemoryMiB, spec.CPUs = cmp.Or(spec.Version, 8), cmp.Or(spec.MemoryMiB, 65536), cmp.Or(spec.CPUs, 16)
	if spec.Version < 7 || spec.Version > 9 {
		return fmt.Errorf("there is no model of Proxmox VE %d", spec.Version)
	}
	spec.CPUModel = cmp.Or(spec.CPUModel, "Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz")
	if spec.CPUFlags == nil {
		spec.CPUFlags = strings.Fields("fpu cx8 cmov mmx fxsr sse sse2 syscall lm pni ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c lahf_lm abm bmi1 avx2 bmi2")
	}
	if spec.Bridges == nil {
		spec.Bridges = []string{"vmbr0"}
	}
	n := &node{NodeSpec: spec, name: m.Name, machine: m, strays: map[int]*guest{}, broken: map[string]bool{}, lastPID: 4000}
	c.do(func() {
		c.nodes = append(c.nodes, n)
		n.number = len(c.nodes)
	})
	m.OnPowerOn(func() { c.do(func() { c.nodeUp(n) }) })
	m.Observe("proxmox", func() string { return read(c, func() string { return c.describe(n) }) })
	c.install(n)
	c.ceph.Install(m)
	return nil
}

// Body is the machine inside a guest.
type Body struct {
	// Machine returns the present one.
	Machine func() *kernel.Machine
	// Erase replaces it with one that is empty and off.
	Erase func()
}

func (b Body) boot()     { b.Machine().Boot() }
func (b Body) powerOff() { b.Machine().PowerOff() }

// Embody makes a machine the guest with an id: it is on while that guest runs, and is erased
// when that guest is destroyed.
func (c *Cluster) Embody(vmid int, b Body) error {
	return read(c, func() error {
		if other, taken := c.bodies[vmid]; taken {
			return fmt.Errorf("%s is guest %d already", other.Machine().Name, vmid)
		}
		c.bodies[vmid] = b
		return nil
	})
}

// Populate gives the cluster its storages and guests, once the machines have booted.
// It leaves no tasks.
func (c *Cluster) Populate(spec Spec) error {
	return read(c, func() error {
		c.name = cmp.Or(spec.Name, "lab")
		c.publish()
		c.takeHALocks()
		for _, n := range c.nodes {
			c.mountFiles(n)
		}
		if err := c.addStorages(spec.Storages); err != nil {
			return err
		}
		for _, v := range spec.Volumes {
			if err := c.addVolume(v); err != nil {
				return err
			}
		}
		for _, s := range spec.Guests {
			g, err := c.create(s)
			if err != nil {
				return fmt.Errorf("guest %d: %w", s.VMID, err)
			}
			if !s.Stopped && !s.Template {
				pending := g.pending
				g.pending = nil
				c.launch(g)
				g.pending = pending
			}
		}
		c.effects = nil // the machines are on already
		for vmid, b := range c.bodies {
			if g := c.guests[vmid]; g == nil {
				return fmt.Errorf("host %s is guest %d, which does not exist", b.Machine().Name, vmid)
			} else if !g.running {
				c.effects = append(c.effects, b.powerOff)
			}
		}
		c.sample(c.clock.Now())
		return nil
	})
}

// do runs work with the cluster locked and up to date.
func (c *Cluster) do(work func()) {
	c.mu.Lock()
	c.catchUp()
	work()
	c.locks.readOnly.Store(!c.quorate())
	if c.dirty {
		c.publish()
		c.watch()
	}
	effects := c.effects
	c.effects, c.dirty = nil, false
	c.mu.Unlock()
	for _, effect := range effects {
		effect()
	}
}

func read[T any](c *Cluster, work func() T) (result T) {
	c.do(func() { result = work() })
	return result
}

// Settle returns once a node's loss of power has had its consequences, which
// otherwise follow a moment later.
func (c *Cluster) Settle() { c.do(func() {}) }

// catchUp takes the statistics that fell due since the cluster was last looked at,
// and then notices the nodes that went down.
func (c *Cluster) catchUp() {
	if since := c.clock.Now().Sub(c.sampled); since >= statsInterval {
		c.sample(c.sampled.Add(since.Truncate(statsInterval)))
	}
	for _, n := range c.nodes {
		if n.up() && n.power.Err() != nil {
			c.nodeDown(n)
		}
	}
}

func (c *Cluster) nodeUp(n *node) {
	n.power, _ = n.machine.Power()
	context.AfterFunc(n.power, c.Settle)
	for _, g := range c.guestsOn(n) {
		if (g.config["onboot"] == "1" || g.ha == "started") && c.quorate() && c.startable(g) == nil {
			c.launch(g)
		}
	}
}

func (c *Cluster) nodeDown(n *node) {
	n.power = nil
	clear(n.strays)
	for _, g := range c.guestsOn(n) {
		c.halt(g)
	}
	for _, t := range c.tasks {
		if t.node == n {
			t.end(errVanished)
		}
	}
}

// changed logs a change on a node.
func (c *Cluster) changed(n *node, format string, a ...any) {
	c.dirty = true
	n.machine.Changed(fmt.Sprintf(format, a...))
}

func (n *node) up() bool { return n.power != nil }

func (c *Cluster) node(name string) (*node, error) {
	for _, n := range c.nodes {
		if n.name == name {
			return n, nil
		}
	}
	return nil, die("no such cluster node '%s'", name)
}

// sees reports whether one node counts another as online.
func (c *Cluster) sees(n, other *node) bool { return n == other || other.up() && !c.split }

func (c *Cluster) standalone() bool { return len(c.nodes) == 1 }

func (c *Cluster) votes() int {
	if c.split {
		return 1
	}
	return len(slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.up() }))
}

func (c *Cluster) quorate() bool { return 2*c.votes() > len(c.nodes) }

func (c *Cluster) needQuorum() error {
	if !c.quorate() {
		return die("cluster not ready - no quorum?")
	}
	return nil
}

func (c *Cluster) allGuests() []*guest {
	return slices.SortedFunc(maps.Values(c.guests), func(a, b *guest) int { return a.id - b.id })
}

func (c *Cluster) guestsOn(n *node) []*guest {
	return slices.DeleteFunc(c.allGuests(), func(g *guest) bool { return g.node != n })
}

// usedMiB is the memory that a node and its QEMU processes want, which may be more than it has.
func (c *Cluster) usedMiB(n *node) int {
	used := nodeOwnMiB
	for _, g := range c.guests {
		if g.node == n && g.running || n.strays[g.id] != nil {
			used += g.config.memoryMiB()
		}
	}
	return used
}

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
