package resolver

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
)

// Two programs are called resolvconf. Both merge records, which other programs hand them at run
// time, with settings of their own: Debian's has the files base, head and tail, and openresolv
// has resolvconf.conf.
const (
	resolvconfParts = "/etc/resolvconf/resolv.conf.d/"
	openresolvConf  = "/etc/resolvconf.conf"
)

var (
	resolvconfProgram = []string{"/sbin/resolvconf", "/usr/sbin/resolvconf"}
	resolvconfFiles   = []string{resolvconfParts + "*", openresolvConf}
	resolvconfRecords = []string{"/run/resolvconf/interface/*", "/run/resolvconf/interfaces/*", "/run/resolvconf/keys/*"}

	// knownRecord matches the records of ifupdown, dhclient and NetworkManager.
	knownRecord = regexp.MustCompile(`\.(inet6?|dhclient6?)$|^NetworkManager$`)

	openresolvOff     = regexp.MustCompile(`(?im)^\s*(resolvconf|libc)=["']?no\b`)
	openresolvServers = regexp.MustCompile(`^\s*(name_servers(_append)?|(ap|pre)pend_nameservers)=`)
	openresolvSearch  = regexp.MustCompile(`^\s*(search_domains(_append)?|(ap|pre)pend_search)=`)
)

func (h *host) usesResolvconf() bool {
	// systemd-resolved installs resolvectl under the same name.
	installed := slices.ContainsFunc(h.Files.Match(resolvconfProgram...), func(f survey.File) bool {
		return f.Regular && path.Base(f.Link) != "resolvectl"
	})
	conf := h.Files[openresolvConf]
	return installed && (strings.Contains(h.linkTarget(), "/run/resolvconf/") || conf.Regular && !openresolvOff.Match(conf.Content))
}

// planResolvconf sets the servers in resolvconf's own settings too, as records come and go.
func (h *host) planResolvconf() {
	orphaned := h.planRecords()
	before := len(h.Actions)
	if conf := h.Files[openresolvConf]; conf.Regular {
		h.Rewrite("edit "+openresolvConf, conf, withOpenresolvDNS(conf.Content, h.want, orphaned))
	} else {
		h.planResolvconfParts(orphaned)
	}
	if len(h.Actions) > before || !h.merged(parseResolvConf(h.conf.Content)) {
		h.Add(repair.Run("have resolvconf rewrite "+resolvConf, step.Exec("resolvconf", "-u")))
	}
}

func (h *host) planResolvconfParts(orphaned []string) {
	const basePath = resolvconfParts + "base"
	base, search := h.Files[basePath].Content, h.want.Search
	if search == nil && len(orphaned) > 0 {
		search = new(union(parseResolvConf(base).Domains, orphaned))
	}
	h.Put("edit "+basePath, basePath, withSearch(withServers(base, h.want.Servers), search))
	for _, f := range h.Files.Match(resolvconfParts+"head", resolvconfParts+"tail") {
		content := withServers(f.Content, nil)
		if h.want.Search != nil {
			content = withSearch(content, new([]string))
		}
		h.Rewrite("edit "+f.Path, f, content)
	}
}

// withOpenresolvDNS edits resolvconf.conf(5), which is a shell script.
func withOpenresolvDNS(conf []byte, want Want, orphaned []string) []byte {
	assign := func(name string, values []string) string { return name + "=" + step.Quote(spaced(values)) + "\n" }
	lines := replaceLines(splitLines(conf), openresolvServers.MatchString, assign("name_servers", want.Servers))
	switch {
	case want.Search != nil:
		lines = replaceLines(lines, openresolvSearch.MatchString, assign("search_domains", *want.Search))
	case len(orphaned) > 0 && !slices.ContainsFunc(lines, openresolvSearch.MatchString):
		lines = replaceLines(lines, openresolvSearch.MatchString, assign("search_domains", orphaned))
	}
	return joinLines(lines)
}

// merged reports whether /etc/resolv.conf is what resolvconf makes of the wanted settings.
// It may stop after three servers, and drop others in favour of one on loopback.
func (h *host) merged(live scope) bool {
	servers := h.want.Servers
	if h.want.Search != nil && !same(live.search(), *h.want.Search) {
		return false
	}
	if slices.ContainsFunc(servers, isLoopback) {
		return len(live.Servers) > 0 && len(union(servers, live.Servers)) == len(servers)
	}
	return same(live.Servers, servers) || same(live.Servers, servers[:min(len(servers), glibcMaxServers)])
}

// planRecords returns the search domains of a record that will not be back after a reboot.
func (h *host) planRecords() []string {
	var kept []string
	for _, f := range h.Files.Match(resolvconfRecords...) {
		before := readRecord(f)
		if before.Name == ownerNetworkManager {
			kept = before.Domains
		}
		content := f.Content
		if len(before.Servers) > 0 {
			content = withServers(content, h.want.Servers)
		}
		if len(before.Domains) > 0 && h.want.Search != nil {
			content = withSearch(withSearch(content, new([]string)), h.want.Search)
		}
		after := readRecord(survey.File{Path: f.Path, Content: content})
		switch {
		case after.equal(before):
		case !knownRecord.MatchString(before.Name):
			h.Refuse(fmt.Sprintf("resolvconf has a record %s (nameservers %s, search %s) from a program that belay does not know",
				before.Name, listed(before.Servers), listed(before.Domains)),
				"Change DNS in that program. If the record is left over: "+step.Quote("resolvconf", "-d", before.Name))
		default:
			h.overrides = append(h.overrides, override{Of: record, Before: before, After: after, OldText: f.Content, NewText: content})
		}
	}
	return kept
}

// readRecord differs from glibc in that resolvconf adds domain and search lines up.
func readRecord(f survey.File) scope {
	s := scope{Name: path.Base(f.Path), Servers: parseResolvConf(f.Content).Servers}
	for _, line := range splitLines(f.Content) {
		s.Domains = union(s.Domains, parseResolvConf([]byte(line)).Domains)
	}
	return s
}
