package resolver

import (
	"maps"
	"path"

	"github.com/belay-run/belay/steps/internal/ini"
	"github.com/belay-run/belay/steps/internal/survey"
)

// Servers and search domains have a drop-in each, so that a run which names no domains keeps
// those of an earlier run. The names sort after the usual numbered ones, and so override them.
const (
	serversDropIn = "zz-belay-dns"
	searchDropIn  = "zz-belay-search"
	banner        = "# Written by belay's dns step.\n"
)

// dropIn is a file that overrides some of a program's settings.
type dropIn struct {
	purpose string
	path    string
	content string
	// settings reads all of the program's files, and holds says whether they are as wanted.
	settings func(survey.Files) ini.Config
	holds    func(ini.Config) bool
}

// ensure plans the drop-in unless the settings hold without it, and reports whether it did.
func (h *host) ensure(d dropIn) bool {
	if d.holds(d.settings(h.Files)) {
		return false
	}
	content := []byte(banner + d.content)
	after := maps.Clone(h.Files)
	after[d.path] = survey.File{Path: d.path, Regular: true, Content: content}
	if !d.holds(d.settings(after)) {
		h.Refuse("cannot "+d.purpose+": a file that sorts after "+path.Base(d.path)+" would override it",
			"Take the DNS settings out of that file. Look in "+path.Dir(d.path)+", and in its namesakes under /run and /usr/lib.")
		return false
	}
	return h.Put(d.purpose+" in "+d.path, d.path, content)
}

// assignList returns the lines that give a systemd list these values and no others.
func assignList(key string, values []string) string {
	if len(values) == 0 {
		return key + "=\n"
	}
	return key + "=\n" + key + "=" + spaced(values) + "\n"
}
