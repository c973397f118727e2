package initsys

import (
	"path"
	"strings"

	"github.com/belay-run/belay/internal/lab/kernel"
)

func (s *System) installScripts() {
	m := s.Machine
	m.Install(kernel.Program{Path: "/usr/sbin/update-rc.d", Flags: "f", Run: s.updateRC})
	m.SetInit(func(p *kernel.Proc) {
		p.Run("swapon", "-a")
		for _, link := range m.FS.List("/etc/rc2.d", "S*") {
			p.Run(link, "start")
		}
		p.Run("/etc/rc.local")
	})
}

// linkScript has a script started ("S") or not ("K") in the usual run levels, or
// with no letter removes its links.
func (s *System) linkScript(name, letter string) {
	files := s.Machine.FS
	for _, level := range "2345" {
		dir := "/etc/rc" + string(level) + ".d"
		for _, link := range files.List(dir, "[SK][0-9][0-9]*") {
			if path.Base(link)[3:] == name {
				files.Drop(link)
			}
		}
		if letter != "" {
			files.PutLink(dir+"/"+letter+"01"+name, "../init.d/"+name)
		}
	}
}

func (s *System) updateRC(p *kernel.Proc, o kernel.Options) int {
	name, rest := o.Verb("")
	letter, ok := map[string]string{"defaults": "S", "enable": "S", "disable": "K", "remove": ""}[strings.Join(rest, " ")]
	switch {
	case !ok:
		return p.Errorf(1, "usage: update-rc.d [-f] <basename> remove|defaults|disable|enable")
	case p.UID != 0:
		return p.Failf(1, "error: Permission denied")
	case letter != "" && !s.Machine.FS.Exists("/etc/init.d/"+name):
		return p.Failf(1, "error: cannot find a LSB script for %s", name)
	}
	s.linkScript(name, letter)
	return 0
}
