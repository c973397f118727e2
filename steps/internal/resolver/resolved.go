package resolver

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/ini"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
	"github.com/belay-run/belay/steps/internal/systemd"
)

const resolvedDropIns = "/etc/systemd/resolved.conf.d/"

func resolvedFiles() []string {
	return append(survey.Layers("systemd/resolved.conf"), survey.Layers("systemd/resolved.conf.d/*.conf")...)
}

func resolvedSettings(files survey.Files) ini.Config {
	return ini.Parse(append(files.Layered(survey.Layers("systemd/resolved.conf")...),
		files.Layered(survey.Layers("systemd/resolved.conf.d/*.conf")...)...)...)
}

func readResolved(ctx context.Context, r step.Reader) ([]scope, error) {
	output, err := must.Query(ctx, r, "resolvectl", step.Sh(`resolvectl dns && echo == && resolvectl domain`))
	if err != nil {
		return nil, err
	}
	return parseResolved(output)
}

// A long list goes on in indented lines.
var scopeHeading = regexp.MustCompile(`(?m)^(?:Global|Link (\d+) \((.*)\)):(.*(?:\n[ \t].*)*)`)

func parseResolved(output string) ([]scope, error) {
	servers, domains, _ := strings.Cut(output, "\n==\n")
	var scopes []scope
	for _, m := range scopeHeading.FindAllStringSubmatch(servers, -1) {
		scopes = append(scopes, scope{index: m[1], Name: m[2], Servers: strings.Fields(m[3])})
	}
	if len(scopes) == 0 || scopes[0].index != "" {
		return nil, fmt.Errorf("cannot make sense of what resolvectl printed: %q", output)
	}
	for _, m := range scopeHeading.FindAllStringSubmatch(domains, -1) {
		if i := slices.IndexFunc(scopes, func(s scope) bool { return s.index == m[1] }); i >= 0 {
			scopes[i].Domains = strings.Fields(m[3])
		}
	}
	return scopes, nil
}

var tunnelName = regexp.MustCompile(`^(tailscale|tun|tap|wg|wt|ppp|zt|nebula|cscotun|nordlynx)`)

// planResolved leaves each link, and the global settings, with either the wanted servers or
// none: systemd-resolved asks them all at once, and takes the first answer.
func (h *host) planResolved() {
	h.source(ownerResolved)
	if i := slices.IndexFunc(h.want.Servers, isStub); i >= 0 {
		h.Refuse(h.want.Servers[i]+" is systemd-resolved itself, which cannot be its own upstream", "Name the servers that it should ask.")
	}
	var managed []scope
	var orphaned []string // search domains of links that lose their servers
	for _, link := range h.resolved[1:] {
		switch {
		case link.split():
			if len(link.Servers) > 0 {
				h.Warn("%s keeps its own nameservers (%s), which answer only for its domains", link.Name, spaced(link.Servers))
			}
		case h.networkFile(link) != "":
			managed = append(managed, link)
		default:
			orphaned = union(orphaned, h.planOtherLink(link))
		}
	}
	before := len(h.overrides)
	linksCarry := h.planNetworkd(managed)
	// A link's servers are asked through that link alone, which among several may be the wrong
	// way. Global servers follow the routing table.
	multihomed := len(managed) > 1 && len(h.overrides) > before
	h.planGlobal(h.owner == ownerResolved && (!linksCarry || multihomed), orphaned)
}

// planOtherLink handles a link whose settings came from NetworkManager, ifupdown, dhclient or a
// person. It returns the search domains that need another home.
func (h *host) planOtherLink(link scope) []string {
	after := link
	if len(link.Servers) > 0 && !same(link.Servers, h.want.Servers) {
		if tunnelName.MatchString(link.Name) {
			fix := "Change DNS in the program that runs the tunnel."
			if strings.HasPrefix(link.Name, "tailscale") {
				fix = foreignFixes["tailscale"]
			}
			h.Refuse(fmt.Sprintf("the tunnel %s sends every lookup to %s, and would undo any change", link.Name, spaced(link.Servers)), fix)
			return nil
		}
		after.Servers = nil
	}
	if h.want.Search != nil && len(link.search()) > 0 {
		after.Domains = slices.Concat(*h.want.Search, link.routing())
	}
	if !after.equal(link) {
		h.overrides = append(h.overrides, override{Of: otherLink, Before: link, After: after})
	}
	if len(link.Servers) > 0 && (len(after.Servers) == 0 || h.usesNetworkManager()) {
		return link.search()
	}
	return nil
}

// planGlobal sets the global servers if they are needed, or if there are any. Where
// systemd-resolved is not the owner, it takes them from /etc/resolv.conf unless told otherwise.
func (h *host) planGlobal(needed bool, orphaned []string) {
	live, owns := h.resolved[0], h.owner == ownerResolved
	settings := resolvedSettings(h.Files)
	configured := scope{Servers: settings.List("DNS", "Resolve"), Domains: settings.List("Domains", "Resolve")}
	after, stale := live, false

	if needed || len(configured.Servers) > 0 || owns && len(live.Servers) > 0 {
		after.Servers = h.want.Servers
		stale = h.ensureGlobal("the nameservers", serversDropIn, "DNS", after.Servers)
	}
	switch {
	case h.want.Search != nil && (needed || len(configured.search()) > 0):
		after.Domains = slices.Concat(*h.want.Search, configured.routing())
		stale = h.ensureGlobal("the search domains", searchDropIn, "Domains", after.Domains) || stale
	case h.want.Search == nil && owns && len(orphaned) > 0:
		after.Domains = union(configured.Domains, orphaned)
		stale = h.ensureGlobal("the search domains", searchDropIn, "Domains", after.Domains) || stale
	case h.want.Search != nil && owns && h.conf.Link != "" && !same(live.search(), *h.want.Search):
		after.Domains = configured.Domains
	}
	if stale || !after.equal(live) {
		h.Add(repair.Run("restart systemd-resolved", systemd.Start(systemd.Again, resolvedUnit)))
		h.overrides = append(h.overrides, override{Of: global, Before: live, After: after})
	}
}

func (h *host) ensureGlobal(what, name, key string, values []string) bool {
	return h.ensure(dropIn{
		purpose:  "set " + what,
		path:     resolvedDropIns + name + ".conf",
		content:  "[Resolve]\n" + assignList(key, values),
		settings: resolvedSettings,
		holds:    func(c ini.Config) bool { return same(c.List(key, "Resolve"), values) },
	})
}
