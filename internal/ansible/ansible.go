// Package ansible reads Ansible's static inventories as ansible-core 2.14 does with its default
// configuration. It executes nothing, renders no template and opens no vault: what would take
// that is returned as a [Gap]. No message of its quotes a value, which may be a secret.
package ansible

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// The groups that every inventory has.
const (
	all       = "all"
	ungrouped = "ungrouped"
)

// Options say what to read. Paths are absolute.
type Options struct {
	// Source is a file, or a folder of them.
	Source string
	// PlaybookDir, if set, is a second folder with group_vars and host_vars, which win.
	PlaybookDir string
	// IgnoreFiles and IgnoreVars are taken not to be there.
	IgnoreFiles, IgnoreVars []string
	// Read returns a file as UTF-8, with LF at the ends of its lines.
	Read func(path string) ([]byte, error)
}

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Gap is something that cannot be read. As an error, it is something that Ansible refuses too.
type Gap struct {
	Place
	Reason string // a clause, in lower case
}

func (g *Gap) Error() string { return g.String() + ": " + g.Reason }

func (p Place) gap(format string, args ...any) *Gap { return &Gap{p, fmt.Sprintf(format, args...)} }

// Var is a variable. With a Gap it has no Value.
type Var struct {
	Place
	Value cty.Value
	Gap   *Gap
}

// Site is what an inventory says.
type Site struct {
	Hosts  []Host   // in the order in which they first stand
	Groups []string // sorted, the empty ones too
	// Gaps are the files that could not be read: vaults, scripts, and the settings of plugins.
	Gaps []*Gap
}

// Host is a host with all that it inherits.
type Host struct {
	Place
	Name   string
	Groups []string // sorted, with their ancestors but without "all"
	Vars   map[string]Var
	// Gaps are those of the site's that may hold variables of this host.
	Gaps []*Gap

	ownGaps []*Gap // those in host_vars
}

// Load reads an inventory. Its error is a [*Gap] if a line is to blame.
func Load(options Options) (*Site, error) {
	r := &reader{Options: options, groups: map[string]*group{}, hosts: map[string]*host{}, folders: map[string]layer{}}
	r.group(all)
	r.group(ungrouped)
	if err := r.readSources(); err != nil {
		return nil, err
	}
	site := &Site{Groups: slices.Sorted(maps.Keys(r.groups))}
	dynamic := slices.Clone(r.gaps)
	for _, h := range r.order {
		resolved, err := r.resolve(h)
		if err != nil {
			return nil, err
		}
		resolved.Gaps = append(resolved.Gaps, dynamic...)
		site.Hosts = append(site.Hosts, resolved)
	}
	site.Gaps = r.gaps
	return site, nil
}

type group struct {
	name     string
	parents  []*group
	vars     map[string]Var
	priority int
	depth    int // zero until it is asked for
}

type host struct {
	Place
	name   string
	groups []*group
	vars   map[string]Var
}

type reader struct {
	Options
	groups  map[string]*group
	hosts   map[string]*host
	order   []*host
	gaps    []*Gap
	folders map[string]layer // by the path of a name in group_vars or host_vars
	varDirs []string
}

func (r *reader) group(name string) *group {
	if r.groups[name] == nil {
		r.groups[name] = &group{name: name, vars: map[string]Var{}, priority: 1}
	}
	return r.groups[name]
}

func (g *group) set(name string, v Var) error {
	if name != "ansible_group_priority" {
		g.vars[name] = v
		return nil
	}
	priority, ok := v.integer()
	if !ok {
		return v.gap("ansible_group_priority must be a whole number")
	}
	g.priority = priority
	return nil
}

func (g *group) adopt(child *group, at Place) error {
	if child.name == all || ancestry(g)[child] {
		return at.gap("the group %q would be inside itself", child.name)
	}
	child.parents = append(child.parents, g)
	return nil
}

// ancestry returns groups and all that they are in.
func ancestry(groups ...*group) map[*group]bool {
	found := map[*group]bool{}
	for queue := slices.Clone(groups); len(queue) > 0; queue = queue[1:] {
		if g := queue[0]; !found[g] {
			found[g], queue = true, append(queue, g.parents...)
		}
	}
	return found
}

// level is the length of the longest way up to "all".
func (g *group) level() int {
	if g.depth == 0 && g.name != all {
		g.depth = 1
		for _, parent := range g.parents {
			g.depth = max(g.depth, parent.level()+1)
		}
	}
	return g.depth
}

// addHosts puts the hosts of a pattern in a group. Only a host's first mention can give its port.
func (r *reader) addHosts(g *group, pattern string, vars map[string]Var, at Place) error {
	names, port, err := expand(pattern)
	if err != nil {
		return at.gap("%v", err)
	}
	for _, name := range names {
		h := r.hosts[name]
		if h == nil {
			h = &host{Place: at, name: name, vars: map[string]Var{}}
			if port != 0 {
				h.vars["ansible_port"] = Var{Place: at, Value: cty.NumberIntVal(int64(port))}
			}
			r.hosts[name], r.order = h, append(r.order, h)
		}
		h.groups = append(h.groups, g)
		maps.Copy(h.vars, vars)
	}
	if len(r.order) > maxHosts {
		return at.gap("%v", errTooMany)
	}
	return nil
}

// resolve lays a host's variables over one another, in Ansible's order of precedence.
func (r *reader) resolve(h *host) (Host, error) {
	member := ancestry(h.groups...)
	delete(member, r.groups[all])
	if delete(member, r.groups[ungrouped]); len(member) == 0 {
		member[r.groups[ungrouped]] = true
	}
	groups := slices.SortedFunc(maps.Keys(member), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.level(), b.level()), cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})

	resolved := Host{Place: h.Place, Name: h.name, Vars: maps.Clone(r.groups[all].vars)}
	for _, g := range groups {
		resolved.Groups = append(resolved.Groups, g.name)
		maps.Copy(resolved.Vars, g.vars)
	}
	if err := r.overlay(&resolved, "group_vars", all); err != nil {
		return Host{}, err
	} else if err := r.overlay(&resolved, "group_vars", resolved.Groups...); err != nil {
		return Host{}, err
	}
	maps.Copy(resolved.Vars, h.vars)
	inherited := len(resolved.Gaps)
	err := r.overlay(&resolved, "host_vars", h.name)
	resolved.ownGaps = resolved.Gaps[inherited:]
	for _, name := range r.IgnoreVars {
		delete(resolved.Vars, name)
	}
	slices.Sort(resolved.Groups)
	return resolved, err
}
