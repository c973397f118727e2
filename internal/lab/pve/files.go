package pve

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const etc = "/etc/pve/"

// publish brings each node's /etc/pve up to date. The files mirror the model, and are read-only.
func (c *Cluster) publish() {
	shared := map[string]string{"storage.cfg": c.storageFile()}
	for _, g := range c.guests {
		shared[configPath(g.node, g.container, g.id)] = g.file()
	}
	for _, n := range c.nodes {
		files, disk := maps.Clone(shared), n.machine.FS
		files[".members"] = c.membersFile(n)
		for _, other := range c.nodes {
			disk.PutDir(etc + "nodes/" + other.name + "/qemu-server")
			disk.PutDir(etc + "nodes/" + other.name + "/lxc")
		}
		for _, name := range slices.Sorted(maps.Keys(n.files)) {
			if text, stays := files[name]; !stays || text != n.files[name] {
				disk.Drop(etc + name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if text, was := n.files[name]; !was || text != files[name] {
				disk.Generate(etc+name, func() string { return files[name] })
			}
		}
		n.files = files
	}
}

// entry is all that storage.cfg says of a storage.
func (s *Storage) entry() config {
	entry := s.settings()
	entry["content"] = strings.Join(s.Content, ",")
	if s.Nodes != nil {
		entry["nodes"] = strings.Join(s.Nodes, ",")
	}
	return entry
}

func (c *Cluster) storageFile() string {
	var text strings.Builder
	for _, s := range c.storages {
		fmt.Fprintf(&text, "%s: %s\n%s", s.Type, s.ID, pick(s.Disabled, "\tdisable\n", ""))
		entry := s.entry()
		for _, key := range slices.Sorted(maps.Keys(entry)) {
			fmt.Fprintf(&text, "\t%s %s\n", key, entry[key])
		}
		text.WriteString("\n")
	}
	return text.String()
}

func bit(on bool) int { return pick(on, 1, 0) }

func (c *Cluster) membersFile(n *node) string {
	if c.standalone() {
		return fmt.Sprintf("{\n\"nodename\": %q,\n\"version\": 0\n}\n", n.name)
	}
	var rows []string
	for _, other := range c.nodes {
		rows = append(rows, fmt.Sprintf(`  %q: { "id": %d, "online": %d, "ip": %q}`, other.name, other.number, bit(c.sees(n, other)), other.machine.Address))
	}
	return fmt.Sprintf(`{
"nodename": %q,
"version": %d,
"cluster": { "name": %q, "version": %[2]d, "nodes": %[2]d, "quorate": %[4]d },
"nodelist": {
%s
  }
}
`, n.name, len(c.nodes), c.name, bit(c.quorate()), strings.Join(rows, ",\n"))
}

// describe returns the part of a node's state that its files do not show.
func (c *Cluster) describe(n *node) string {
	var text strings.Builder
	for _, g := range c.guestsOn(n) {
		fmt.Fprintf(&text, "guest %d %s ha=%q replica=%q cloud-init=%q\n", g.id, g.qmpStatus(), g.ha, g.replica, g.generated.String())
	}
	for _, id := range slices.Sorted(maps.Keys(n.strays)) {
		fmt.Fprintf(&text, "stray %d\n", id)
	}
	for _, v := range c.volumes {
		if v.Node == "" || v.Node == n.name {
			fmt.Fprintf(&text, "volume %s %d\n", v.ID, v.Bytes)
		}
	}
	return text.String()
}

func (c *Cluster) install(n *node) {
	disk := n.machine.FS
	disk.PutLink(etc+"local", "nodes/"+n.name)
	disk.PutLink(etc+"qemu-server", "nodes/"+n.name+"/qemu-server")
	disk.PutLink(etc+"lxc", "nodes/"+n.name+"/lxc")
	disk.PutDir(etc + "priv/lock")
}
