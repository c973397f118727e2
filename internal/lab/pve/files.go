package pve

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const etc = "/etc/pve/"

// folders holds the files of a node's folder in /etc/pve/nodes, by subfolder and name.
type folders = map[string]map[string]string

// publish brings the guests' files up to date. They are kept apart from the rest of
// the model because the file system reads them while it is locked itself.
func (c *Cluster) publish() {
	all := map[*node]folders{}
	for _, n := range c.nodes {
		all[n] = folders{"qemu-server": {}, "lxc": {}}
	}
	for _, g := range c.guests {
		folder, name := path.Split(configPath(g.node, g.container, g.id))
		all[g.node][path.Base(folder)][name] = g.file()
	}
	c.published.Store(&all)
}

// mountFiles gives a node its /etc/pve, which shows the model and is read-only.
func (c *Cluster) mountFiles(n *node) {
	disk := n.machine.FS
	for _, other := range c.nodes {
		disk.Mount(etc+"nodes/"+other.name, func() folders { return (*c.published.Load())[other] })
	}
	disk.Generate(etc+"storage.cfg", func() string { return read(c, c.storageFile) })
	disk.Generate(etc+".members", func() string { return read(c, func() string { return c.membersFile(n) }) })
	disk.PutLink(etc+"local", "nodes/"+n.name)
	disk.PutLink(etc+"qemu-server", "nodes/"+n.name+"/qemu-server")
	disk.PutLink(etc+"lxc", "nodes/"+n.name+"/lxc")
	disk.Share(etc+"priv/lock", c.locks)
}

// entry is all that storage.cfg says of a storage.
func (s *Storage) entry() config {
	entry := s.settings()
	entry["content"] = strings.Join(s.Content, ",")
	if s.Nodes != nil {
		entry["nodes"] = strings.Join(s.Nodes, ",")
	}
	for key, value := range map[string]string{"namespace": s.Namespace, "username": s.Username, "monhost": strings.Join(s.MonHosts, " ")} {
		if value != "" {
			entry[key] = value
		}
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
