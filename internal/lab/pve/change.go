package pve

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parameterError is a request that the API's schema refuses.
type parameterError struct{ name, problem string }

func badParameter(name, problem string) error { return parameterError{name, problem} }

func (e parameterError) Error() string {
	return "400 Parameter verification failed.\n" + e.name + ": " + e.problem
}

var (
	dnsName    = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)
	listMarks  = regexp.MustCompile(`[\s,;]+`)
	macAddress = regexp.MustCompile(`([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}`)
)

func splitList(list string) []string { return strings.Fields(listMarks.ReplaceAllString(list, " ")) }

func checkSetting(key, value string) error {
	_, notNumber := strconv.ParseUint(value, 10, 32)
	switch {
	case !knownKey(key):
		return badParameter(key, "property is not defined in schema and the schema does not allow additional properties")
	case value == "":
	case key != "description" && strings.Contains(value, "\n"):
		return badParameter(key, "property contains a line feed")
	case numberKey.MatchString(key) && notNumber != nil:
		return badParameter(key, fmt.Sprintf("type check ('integer') failed - got '%s'", value))
	case key == "memory" && (config{key: value}).memoryMiB() < 16:
		return badParameter(key, "value must have a minimum value of 16")
	case key == "name" && !dnsName.MatchString(value):
		return badParameter(key, "invalid format - value does not look like a valid DNS name")
	case key == "nameserver":
		for _, server := range splitList(value) {
			if _, err := netip.ParseAddr(server); err != nil && !dnsName.MatchString(server) {
				return badParameter(key, "invalid format - value does not look like a valid address: "+server)
			}
		}
	}
	return nil
}

// writable fails as a write to /etc/pve does without quorum.
func (c *Cluster) writable(g *guest) error {
	if !c.quorate() {
		return die("unable to open file '/etc/pve/%s.tmp.%d' - Permission denied", configPath(g.node, g.container, g.id), g.node.lastPID)
	}
	return nil
}

// configure changes settings. An empty value deletes one.
func (c *Cluster) configure(g *guest, changes config, skipLock bool) error {
	keys := slices.Sorted(maps.Keys(changes))
	for _, key := range keys {
		if err := checkSetting(key, changes[key]); err != nil {
			return err
		}
	}
	if err := cmp.Or(pick(skipLock, nil, g.unlocked()), c.writable(g)); err != nil {
		return err
	}
	c.changed(g.node, "configure guest %d", g.id)
	for _, key := range keys {
		switch value := changes[key]; {
		case driveKey.MatchString(key):
			if err := c.attach(g, key, value); err != nil {
				return err
			}
		case g.running && !g.container && coldKey.MatchString(key) && value != g.config[key]:
			g.pending[key] = value
		case value == "":
			delete(g.pending, key)
			delete(g.config, key)
		default:
			delete(g.pending, key)
			g.config[key] = c.normalize(g, key, value)
		}
	}
	return nil
}

func (c *Cluster) normalize(g *guest, key, value string) string {
	switch {
	case key == "tags":
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(splitList(value)))), ";")
	case netKey.MatchString(key) && !g.container && !macAddress.MatchString(value):
		model, rest, _ := strings.Cut(strings.TrimPrefix(value, "model="), ",")
		return strings.TrimSuffix(model+"="+c.mac(g, key+value)+","+rest, ",")
	}
	return value
}

// attach sets a drive, or deletes it. "STORAGE:GIB" and "STORAGE:cloudinit" make new volumes.
func (c *Cluster) attach(g *guest, key, value string) (err error) {
	d := parseDrive(key, value)
	_, name, _ := strings.Cut(d.volume, ":")
	switch bytes, isSize := parseSize(name + "G"); {
	case isSize:
		d = d.sized(bytes)
		d.volume, err = c.allocate(d.storage(), g.node, g.id, "", bytes)
	case name == "cloudinit":
		d.options = []string{"media=cdrom"}
		d.volume, err = c.allocate(d.storage(), g.node, g.id, cloudInitName(g.id), cloudInitBytes)
	case d.storage() != "":
		v, exists := c.volume(d.volume, g.node)
		if !exists {
			return die("volume '%s' does not exist", d.volume)
		}
		d = d.sized(v.Bytes)
	}
	if err != nil {
		return err
	}
	old := parseDrive(key, g.config[key])
	maps.DeleteFunc(g.config, func(k, v string) bool { return k == key || strings.HasPrefix(k, "unused") && v == d.volume })
	if value != "" {
		g.config[key] = d.String()
	}
	switch {
	case old.volume == d.volume || (Volume{ID: old.volume}).owner() != g.id:
	case old.unused() || old.cloudInit():
		return c.free(old.volume, g.node)
	default:
		i := 0
		for g.config[fmt.Sprint("unused", i)] != "" {
			i++
		}
		g.config[fmt.Sprint("unused", i)] = old.volume
	}
	return nil
}

// regenerate rebuilds the cloud-init drive, if there is one.
func (g *guest) regenerate() {
	if slices.ContainsFunc(g.config.drives(), drive.cloudInit) {
		g.generated = config{}
		for _, key := range g.config.keys(cloudInitKey) {
			g.generated[key] = g.config[key]
		}
	}
}

func (c *Cluster) resize(g *guest, key, size string) error {
	amount, relative := strings.CutPrefix(size, "+")
	bytes, _ := parseSize(amount)
	d := parseDrive(key, g.config[key])
	v, exists := c.volume(d.volume, g.node)
	if relative {
		bytes += v.Bytes
	}
	s, err := c.activate(d.storage(), g.node)
	switch {
	case g.unlocked() != nil:
		return g.unlocked()
	case g.config[key] == "":
		return die("disk '%s' does not exist", key)
	case d.cdrom():
		return die("you can't resize a cdrom")
	case err != nil:
		return err
	case !exists:
		return die("Could not determine current size of volume '%s'", d.volume)
	case bytes < v.Bytes:
		return die("shrinking disks is not supported")
	case bytes == v.Bytes:
		return nil
	case c.usedBytes(s, g.node)+bytes-v.Bytes > s.bytes():
		return die("error resizing volume '%s': No space left on device", d.volume)
	case !c.quorate():
		return c.writable(g)
	}
	c.volumes[slices.Index(c.volumes, v)].Bytes = bytes
	g.config[key] = d.sized(bytes).String()
	c.changed(g.node, "resize %s", d.volume)
	return nil
}

// moveDisk copies a disk to another storage of the node, and removes the original.
func (c *Cluster) moveDisk(g *guest, key, storage string) error {
	d := parseDrive(key, g.config[key])
	v, exists := c.volume(d.volume, g.node)
	switch err := cmp.Or(g.unlocked(), c.writable(g)); {
	case err != nil:
		return err
	case !exists:
		return die("disk '%s' does not exist", key)
	case d.storage() == storage:
		return die("you can't move to the same storage with same format")
	}
	id, err := c.allocate(storage, g.node, g.id, pick(d.cloudInit(), cloudInitName(g.id), ""), v.Bytes)
	if err != nil {
		return err
	}
	g.config[key] = d.on(id).String()
	return c.free(v.ID, g.node)
}

// CloneOptions says how to copy a guest.
type CloneOptions struct {
	VMID    int
	Name    string
	Target  string // another node, which needs the source on shared storage
	Storage string // for a full clone
	Full    bool   // a guest that is no template is always copied in full
}

func (c *Cluster) clonable(source *guest, target *node, o CloneOptions) error {
	if !o.Full && o.Storage != "" {
		return die("parameter 'storage' not allowed for linked clones")
	}
	if o.Storage != "" {
		s, err := c.enabled(o.Storage, target)
		if err != nil {
			return err
		}
		if target != source.node && !s.shared() {
			return die("can't clone to non-shared storage '%s'", o.Storage)
		}
	}
	for _, d := range source.config.drives() {
		if s, err := c.storage(d.storage()); err == nil && target != source.node && !s.shared() {
			return die("can't clone VM to node '%s' (VM uses local storage)", target.name)
		}
	}
	return cmp.Or(c.needQuorum(), source.unlocked(), checkSetting("name", o.Name))
}

func (c *Cluster) clone(source *guest, user string, o CloneOptions) (*task, error) {
	o.Full = o.Full || !source.config.template()
	target, err := c.node(cmp.Or(o.Target, source.node.name))
	if err != nil {
		return nil, err
	}
	if err := c.clonable(source, target, o); err != nil {
		return nil, err
	}
	if c.guests[o.VMID] != nil {
		return nil, die("unable to create VM %d: config file already exists", o.VMID)
	}
	g, err := c.newGuest(o.VMID, source.node, source.container)
	if err != nil {
		return nil, err
	}
	final := maps.Clone(source.config)
	maps.DeleteFunc(final, func(key, _ string) bool {
		return key == "template" || key == "parent" || strings.HasPrefix(key, "unused")
	})
	maps.Copy(final, g.config)
	final[pick(g.container, "hostname", "name")] = cmp.Or(o.Name, "Copy-of-VM-"+source.config.name())
	for _, key := range final.keys(netKey) {
		final[key] = macAddress.ReplaceAllString(final[key], c.mac(g, key))
	}
	g.config, c.guests[g.id] = config{"lock": "clone"}, g
	c.changed(g.node, "create guest %d", g.id)

	return c.work(source, "qmclone", user, func(t *task) error {
		var made []string
		var copied int64
		for _, d := range final.drives() {
			if d.storage() == "" || d.cdrom() && !d.cloudInit() {
				continue
			}
			id, err := c.cloneDrive(t, g, d, o)
			if err != nil {
				for _, id := range made {
					_ = c.free(id, g.node) // it was made a moment ago
				}
				c.forget(g)
				return die("clone failed: %v", err)
			}
			made, final[d.key], copied = append(made, id), d.on(id).String(), copied+pick(o.Full, d.bytes(), 0)
		}
		return t.then(time.Second+transferTime(copied, linkSpeed), func() error {
			g.config, g.node = final, target
			c.changed(target, "configure guest %d", g.id)
			return nil
		})
	}), nil
}

func (c *Cluster) cloneDrive(t *task, g *guest, d drive, o CloneOptions) (id string, err error) {
	full := o.Full || d.cloudInit()
	t.say("create %s clone of drive %s (%s)", pick(full, "full", "linked"), d.key, d.volume)
	s, err := c.activate(d.storage(), g.node)
	v, exists := c.volume(d.volume, g.node)
	switch {
	case err != nil:
		return "", err
	case !exists:
		return "", die("volume '%s' does not exist", d.volume)
	case !full && s.Type == LVM:
		return "", die("Linked clone feature is not supported for drive '%s'", d.key)
	case full || s.Type == LVMThin: // a thin snapshot does not name its base
		return c.allocate(cmp.Or(o.Storage, s.ID), g.node, g.id, pick(d.cloudInit(), cloudInitName(g.id), ""), v.Bytes)
	}
	id = d.volume + "/" + strings.TrimPrefix(s.volumeID(g.id, c.freeName(s, g.node, g.id)), s.ID+":")
	c.keep(s, g.node, id, v.Bytes)
	return id, nil
}

func (c *Cluster) forget(g *guest) {
	delete(c.guests, g.id)
	delete(c.stats, g.id)
	c.changed(g.node, "destroy guest %d", g.id)
}

type destroyOptions struct{ purge, skipLock, unreferenced bool }

func (c *Cluster) destroy(g *guest, user string, o destroyOptions) (*task, error) {
	switch {
	case g.config["protection"] == "1":
		return nil, die("can't remove VM %d - protection mode enabled", g.id)
	case g.ha != "" && !o.purge:
		return nil, die("unable to remove VM %d - used in HA resources and purge parameter not set.", g.id)
	case g.replica != "" && !o.purge:
		return nil, die("There is a replication job '%d-0' for guest '%[1]d' - Please remove that first.", g.id)
	case g.running:
		return nil, die("VM %d is running - destroy failed", g.id)
	}
	return c.work(g, "qmdestroy", user, func(t *task) error {
		if err := cmp.Or(pick(o.skipLock, nil, g.unlocked()), c.writable(g)); err != nil {
			return err
		}
		owned := slices.DeleteFunc(g.references(), func(r reference) bool { return Volume{ID: r.volume}.owner() != g.id })
		for _, r := range owned {
			if v, _ := c.volume(r.volume, g.node); c.hasClones(v) {
				return die("base volume '%s' is still in use by linked cloned", r.volume)
			}
		}
		for _, r := range owned {
			if err := c.free(r.volume, g.node); err != nil {
				t.say("%sCould not remove disk '%s', check manually: %v", pick(g.node.Version >= 9, "WARN: ", ""), r.volume, err)
				t.warnings += pick(g.node.Version >= 9, 1, 0)
			}
		}
		if o.unreferenced {
			if err := c.freeNamedFor(g); err != nil {
				return err
			}
		}
		c.forget(g)
		return nil
	}), nil
}

// namedFor lists the volumes that bear a guest's id on the storages of its node.
func (c *Cluster) namedFor(g *guest) (all []Volume, err error) {
	for _, s := range c.storages {
		if s.Disabled || !s.on(g.node) || !s.holds("images") {
			continue
		}
		if _, err := c.activate(s.ID, g.node); err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(c.volumesOn(s, g.node), func(v Volume) bool { return v.owner() != g.id })...)
	}
	return all, nil
}

func (c *Cluster) freeNamedFor(g *guest) error {
	volumes, err := c.namedFor(g)
	for _, v := range volumes {
		err = cmp.Or(err, c.free(v.ID, g.node))
	}
	return err
}
