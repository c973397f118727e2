package vfs

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// Cred is who a process runs as. The zero value is root.
type Cred struct {
	UID, GID int
	Groups   []int
}

// InGroup reports whether gid is the primary group or a supplementary one.
func (c Cred) InGroup(gid int) bool { return c.GID == gid || slices.Contains(c.Groups, gid) }

// View is the file system as one process sees it.
type View struct {
	fs *FS
	Cred
	Dir   string
	Umask Perm
	// Ctx ends with the process. Every call fails from then on, so that a
	// killed program changes nothing more.
	Ctx context.Context
}

// place is where a path leads. Its node is nil if only the last name is missing.
type place struct {
	parent, node *node
	path         string
}

const maxLinks = 40

func (v View) may(n *node, want Perm) bool {
	switch {
	case v.UID == 0:
		return want&Execute == 0 || n.Type == Directory || n.Perm&0o111 != 0
	case v.UID == n.UID:
		return n.Perm>>6&want == want
	case v.InGroup(n.GID):
		return n.Perm>>3&want == want
	}
	return n.Perm&want == want
}

// entries returns a folder's children, those of its table included.
func (n *node) entries() map[string]*node {
	if n.keeper != nil {
		return n.kept()
	}
	if n.table == nil {
		return n.children
	}
	all := maps.Clone(n.children)
	for name, files := range n.table() {
		dir := &node{Info: Info{Type: Directory, Perm: 0o555, Immutable: true}, children: map[string]*node{}}
		for file, text := range files {
			dir.children[file] = &node{Info: Info{Type: Regular, Perm: 0o444}, generate: func() string { return text }}
		}
		all[name] = dir
	}
	return all
}

func (n *node) child(name string) *node {
	if child := n.children[name]; child != nil {
		return child
	}
	return n.entries()[name]
}

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

// locate walks a path. The caller holds the lock.
func (v View) locate(name string, follow bool) (place, error) {
	switch {
	case v.Ctx.Err() != nil:
		return place{}, v.Ctx.Err()
	case name == "":
		return place{}, ENOENT
	case name[0] != '/':
		name = v.Dir + "/" + name
	}
	if strings.HasSuffix(name, "/") {
		at, err := v.walk(split(name), true)
		if err == nil && at.node != nil && at.node.Type != Directory {
			err = ENOTDIR
		}
		return at, err
	}
	return v.walk(split(name), follow)
}

func (v View) walk(rest []string, follow bool) (place, error) {
	trail := []place{{parent: v.fs.root, node: v.fs.root, path: "/"}}
	for links := 0; len(rest) > 0; {
		here, name := trail[len(trail)-1], rest[0]
		rest = rest[1:]
		switch {
		case here.node == nil:
			return place{}, ENOENT
		case here.node.Type != Directory:
			return place{}, ENOTDIR
		case !v.may(here.node, Execute):
			return place{}, EACCES
		case name == ".":
			continue
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		next := here.node.child(name)
		if next == nil || next.Type != Symlink || !follow && len(rest) == 0 {
			trail = append(trail, place{here.node, next, path.Join(here.path, name)})
			continue
		}
		if links++; links > maxLinks {
			return place{}, ELOOP
		}
		if path.IsAbs(next.Target) {
			trail = trail[:1]
		}
		rest = append(split(next.Target), rest...)
	}
	return trail[len(trail)-1], nil
}

// find is locate for a file that must exist.
func (v View) find(name string, follow bool) (place, error) {
	at, err := v.locate(name, follow)
	if err == nil && at.node == nil {
		err = ENOENT
	}
	return at, err
}

func (n *node) info(name string) Info {
	info := n.Info
	info.Name = name
	return info
}

// Describe is Stat if follow is set, and otherwise Lstat.
func (v View) Describe(name string, follow bool) (Info, error) {
	v.fs.mu.Lock()
	defer v.fs.mu.Unlock()
	at, err := v.find(name, follow)
	if err != nil {
		return Info{}, err
	}
	return at.node.info(path.Base(name)), nil
}

// Stat describes the file that name leads to.
func (v View) Stat(name string) (Info, error) { return v.Describe(name, true) }

// Lstat is like Stat, but describes a symbolic link itself.
func (v View) Lstat(name string) (Info, error) { return v.Describe(name, false) }

// IsDir reports whether name leads to a folder.
func (v View) IsDir(name string) bool {
	info, _ := v.Stat(name)
	return info.Type == Directory
}

// Resolve returns name as an absolute path without links. Its last part need not exist.
func (v View) Resolve(name string) (string, error) {
	v.fs.mu.Lock()
	defer v.fs.mu.Unlock()
	at, err := v.locate(name, true)
	return at.path, err
}

// Abs returns name as an absolute path, without looking at any file.
func (v View) Abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(v.Dir, name)
}

// Access fails unless the file exists and grants every wanted permission.
func (v View) Access(name string, want Perm) error {
	v.fs.mu.Lock()
	defer v.fs.mu.Unlock()
	at, err := v.find(name, true)
	if err != nil {
		return err
	}
	return v.access(at.node, want)
}

func (v View) access(n *node, want Perm) error {
	switch {
	case want&Write != 0 && n.Immutable:
		return EPERM
	case want&Write != 0 && n.generate != nil, !v.may(n, want):
		return EACCES
	}
	return nil
}

// ReadDir describes the files in a folder, sorted by name.
func (v View) ReadDir(name string) ([]Info, error) {
	v.fs.mu.Lock()
	defer v.fs.mu.Unlock()
	at, err := v.find(name, true)
	switch {
	case err != nil:
		return nil, err
	case at.node.Type != Directory:
		return nil, ENOTDIR
	case !v.may(at.node, Read):
		return nil, EACCES
	}
	entries := at.node.entries()
	var infos []Info
	for _, child := range slices.Sorted(maps.Keys(entries)) {
		infos = append(infos, entries[child].info(child))
	}
	return infos, nil
}

// Walk visits name and all below it, parents first, without following links. It
// enters a folder only if visit returns true.
func (v View) Walk(name string, visit func(name string, info Info) bool) error {
	info, err := v.Lstat(name)
	if err != nil || !visit(name, info) || info.Type != Directory {
		return err
	}
	entries, err := v.ReadDir(name)
	for _, e := range entries {
		if failed := v.Walk(strings.TrimSuffix(name, "/")+"/"+e.Name, visit); err == nil {
			err = failed
		}
	}
	return err
}
