package vfs

import "time"

// Keeper holds a folder that several machines share, as a cluster file system does. Its entries
// are empty files and empty folders, and cannot be renamed. It must not use the file system.
type Keeper interface {
	Entries() []Info
	Make(name string, t Type) error
	Remove(name string) error
	Touch(name string, when time.Time) error
}

// Share hands the content of dir to a keeper.
func (f *FS) Share(dir string, keeper Keeper) {
	f.PutDir(dir)
	f.alter(dir, func(n *node) { n.keeper = keeper })
}

func (n *node) kept() map[string]*node {
	all := map[string]*node{}
	for _, info := range n.keeper.Entries() {
		all[info.Name] = &node{Info: info, children: map[string]*node{}}
	}
	return all
}

// delegated logs a change that was asked of a keeper. A refused request counts too, as it may
// have had an effect.
func (f *FS) delegated(what string, err error) error {
	f.changed(what)
	return err
}
