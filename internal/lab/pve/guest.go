package pve

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type guest struct {
	id        int
	node      *node
	container bool
	config    config
	pending   config // an empty value deletes its key
	snapshots []snapshot
	replica   string // the target of its replication job
	// ha is the state that is asked of the HA manager, and haState the one it has reached.
	ha, haState string
	// generated holds the settings that the cloud-init drive was last built from.
	generated config

	running, paused bool
	deaf            bool // it ignores the power button
	pid             int
	since           time.Time
	starts          int
	execs           map[int]*execution // what its agent was asked to run, by process id
}

type snapshot struct {
	name   string
	config config
}

// missingConfig is the error for a guest that is not on the node that was asked.
type missingConfig string

func (m missingConfig) Error() string { return "Configuration file '" + string(m) + "' does not exist" }

func configPath(n *node, container bool, vmid int) string {
	return fmt.Sprintf("nodes/%s/%s/%d.conf", n.name, pick(container, "lxc", "qemu-server"), vmid)
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (c *Cluster) guestOn(n *node, container bool, vmid int) (*guest, error) {
	if g := c.guests[vmid]; g != nil && g.node == n && g.container == container {
		return g, nil
	}
	return nil, missingConfig(configPath(n, container, vmid))
}

func (g *guest) kind() string   { return pick(g.container, "lxc", "qemu") }
func (g *guest) sid() string    { return fmt.Sprint(pick(g.container, "ct:", "vm:"), g.id) }
func (g *guest) status() string { return pick(g.running, "running", "stopped") }

func (g *guest) qmpStatus() string { return pick(g.paused, "paused", g.status()) }

func (g *guest) uptime(now time.Time) time.Duration {
	return pick(g.running, max(0, now.Sub(g.since)), 0)
}

func (g *guest) unlocked() error {
	if lock := g.config["lock"]; lock != "" {
		return die("VM is locked (%s)", lock)
	}
	return nil
}

// wanted is the configuration with its pending changes.
func (g *guest) wanted() config {
	merged := maps.Clone(g.config)
	for key, value := range g.pending {
		if merged[key] = value; value == "" {
			delete(merged, key)
		}
	}
	return merged
}

// file is the text of the guest's configuration file.
func (g *guest) file() string {
	text := g.config.String()
	if len(g.pending) > 0 {
		section := config{}
		for _, key := range slices.Sorted(maps.Keys(g.pending)) {
			if value := g.pending[key]; value != "" {
				section[key] = value
			} else {
				section["delete"] = strings.TrimPrefix(section["delete"]+","+key, ",")
			}
		}
		text += "\n[PENDING]\n" + section.String()
	}
	for _, s := range g.snapshots {
		text += "\n[" + s.name + "]\n" + s.config.String()
	}
	return text
}

// reference is a volume or device that a guest refers to, and how.
type reference struct {
	drive
	current   bool
	snapshots []string
}

func (g *guest) references() []reference {
	var all []reference
	note := func(d drive) *reference {
		i := slices.IndexFunc(all, func(r reference) bool { return r.volume == d.volume })
		if i < 0 {
			i, all = len(all), append(all, reference{drive: d})
		}
		return &all[i]
	}
	for _, d := range g.config.drives() {
		note(d).current = true
	}
	for _, s := range g.snapshots {
		for _, d := range s.config.drives() {
			r := note(d)
			r.snapshots = append(r.snapshots, s.name)
		}
	}
	return slices.DeleteFunc(all, func(r reference) bool { return r.volume == "none" })
}

// random returns bytes that depend only on the guest, on how many had its id before, and on use.
func (c *Cluster) random(g *guest, use string) [20]byte {
	return sha1.Sum(fmt.Append(nil, g.id, c.lives[g.id], use))
}

func (c *Cluster) mac(g *guest, key string) string {
	b := c.random(g, key)
	return fmt.Sprintf("BC:24:11:%02X:%02X:%02X", b[0], b[1], b[2])
}

// newGuest claims an id. The guest exists once it is put in c.guests.
func (c *Cluster) newGuest(vmid int, n *node, container bool) (*guest, error) {
	if other := c.guests[vmid]; other != nil {
		return nil, die("unable to create VM %d - VM %[1]d already exists on node '%s'", vmid, other.node.name)
	}
	if vmid < 100 {
		return nil, badParameter("vmid", "invalid format - value does not look like a valid VM ID")
	}
	c.lives[vmid]++
	g := &guest{id: vmid, node: n, container: container, config: config{}, pending: config{}}
	if b := c.random(g, "uuid"); !container {
		g.config["smbios1"] = fmt.Sprintf("uuid=%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
	}
	return g, nil
}

func (c *Cluster) create(s GuestSpec) (*guest, error) {
	n, err := c.node(s.Node)
	if err != nil {
		return nil, err
	}
	g, err := c.newGuest(s.VMID, n, s.Container)
	if err != nil {
		return nil, err
	}
	before := slices.Clone(c.volumes)
	if err := c.furnish(g, s); err != nil {
		c.volumes = before
		return nil, err
	}
	if s.Template {
		c.makeTemplate(g)
	}
	for _, name := range s.Snapshots {
		then := maps.Clone(g.config)
		maps.DeleteFunc(then, func(key, _ string) bool { return key == "lock" || strings.HasPrefix(key, "unused") })
		then["snaptime"] = fmt.Sprint(1767225600 + 86400*len(g.snapshots))
		g.snapshots, g.config["parent"] = append(g.snapshots, snapshot{name, then}), name
	}
	if s.HA {
		g.ha = pick(s.Stopped, "stopped", "started")
	}
	g.haState, g.replica = g.ha, s.ReplicatedTo
	c.guests[g.id] = g
	c.changed(n, "create guest %d", g.id)
	return g, nil
}

// furnish gives a new guest its configuration and volumes.
func (c *Cluster) furnish(g *guest, s GuestSpec) error {
	name, bridge := cmp.Or(s.Name, fmt.Sprint("guest-", s.VMID)), cmp.Or(s.Bridge, "vmbr0")
	g.config["memory"], g.config["cores"] = fmt.Sprint(cmp.Or(s.MemoryMiB, 2048)), fmt.Sprint(cmp.Or(s.Cores, 2))
	if s.Container {
		g.config["hostname"], g.config["net0"] = name, "name=eth0,bridge="+bridge+",hwaddr="+c.mac(g, "net0")
	} else {
		g.config["name"], g.config["net0"] = name, "virtio="+c.mac(g, "net0")+",bridge="+bridge
	}
	if s.CPU != "" {
		g.config["cpu"] = s.CPU
	}
	for i, d := range pick(s.Disks == nil, []Disk{{}}, s.Disks) {
		key := pick(s.Container, pick(i == 0, "rootfs", fmt.Sprint("mp", i-1)), fmt.Sprint("scsi", i))
		if err := c.attach(g, cmp.Or(d.Key, key), fmt.Sprint(cmp.Or(d.Storage, c.defaultStorage(g.node)), ":", cmp.Or(d.SizeGiB, 32))); err != nil {
			return err
		}
	}
	if s.CloudInit != "" {
		if err := c.attach(g, "ide2", s.CloudInit+":cloudinit"); err != nil {
			return err
		}
	}
	maps.Copy(g.config, s.Config)
	for _, d := range config(s.Config).drives() {
		if _, exists := c.volume(d.volume, g.node); !exists && d.storage() != "" {
			if err := c.addVolume(Volume{d.volume, g.node.name, cmp.Or(d.bytes(), gib)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) defaultStorage(n *node) string {
	for _, s := range c.storages {
		if s.on(n) && !s.Disabled && s.holds("images") {
			return s.ID
		}
	}
	return ""
}

func (c *Cluster) makeTemplate(g *guest) {
	g.config["template"] = "1"
	for _, d := range g.config.drives() {
		v, exists := c.volume(d.volume, g.node)
		if s, _ := c.storage(d.storage()); exists && !d.cdrom() && s.Type != LVM {
			id := strings.Replace(v.ID, fmt.Sprintf("vm-%d-", g.id), fmt.Sprintf("base-%d-", g.id), 1)
			c.drop(v)
			c.keep(s, g.node, id, v.Bytes)
			g.config[d.key] = d.on(id).String()
		}
	}
}
