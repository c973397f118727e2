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
	if !c.quorate(g.node) {
		return exitError{die("unable to open file '/etc/pve/%s.tmp.4711' - Permission denied", configPath(g.node, g.container, g.id)), enoent}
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
	case !c.quorate(g.node):
		return c.writable(g)
	}
	if err := c.grow(v, bytes); err != nil {
		return err
	}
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
