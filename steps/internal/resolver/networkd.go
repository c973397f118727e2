package resolver

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/steps/internal/ini"
	"github.com/belay-run/belay/steps/internal/survey"
)

// linkStates is where systemd-networkd says, by link index, which file configures a link.
const linkStates = "/run/systemd/netif/links/*"

func networkdFiles() []string {
	return append(survey.Layers("systemd/network/*.network"), survey.Layers("systemd/network/*.network.d/*.conf")...)
}

// networkFile returns the name of the file by which systemd-networkd manages a link, or "".
func (h *host) networkFile(link scope) string {
	state := h.Files[path.Join(path.Dir(linkStates), link.index)]
	if file := ini.Parse(state).Value("NETWORK_FILE", ""); file != "" {
		return path.Base(strings.Trim(file, `"`))
	}
	return ""
}

// network is a .network file with the links that it configures.
type network struct {
	name  string
	links []scope
	main  []survey.File // the file itself, as it will be; empty if it is gone

	servers []string  // what the links are to have
	domains *[]string // nil if they stay
	// advertised is set if a link has servers that seem to come from an IPv6 router.
	advertised bool
	// leasedDomains is set if a link has search domains that no file names. Ubuntu's
	// systemd-networkd takes those of a lease unless told not to.
	leasedDomains bool
}

func (n *network) settings(files survey.Files) ini.Config {
	return ini.Parse(slices.Concat(n.main, files.Layered(survey.Layers("systemd/network/"+n.name+".d/*.conf")...))...)
}

func (n *network) serversHold(c ini.Config) bool {
	return same(union(nil, c.List("DNS", "Network")), n.servers) &&
		(!usesDHCP(c, "ipv4") || ini.False(c.Value("UseDNS", "DHCP", "DHCPv4"))) &&
		(!usesDHCP(c, "ipv6") && !n.advertised || ini.False(c.Value("UseDNS", "DHCP", "DHCPv6"))) &&
		(!n.advertised || ini.False(c.Value("UseDNS", "IPv6AcceptRA")))
}

func (n *network) domainsHold(c ini.Config) bool {
	if n.domains == nil {
		return true
	}
	searched := func(sections ...string) bool {
		value := c.Value("UseDomains", sections...)
		if value == "" {
			return n.leasedDomains && slices.Contains(sections, "DHCP")
		}
		return value != "route" && !ini.False(value)
	}
	return same(scope{Domains: union(nil, c.List("Domains", "Network"))}.search(), scope{Domains: *n.domains}.search()) &&
		(!usesDHCP(c, "ipv4") || !searched("Network", "DHCP", "DHCPv4")) &&
		(!usesDHCP(c, "ipv6") || !searched("Network", "DHCP", "DHCPv6")) && !searched("IPv6AcceptRA")
}

func usesDHCP(c ini.Config, family string) bool {
	value := c.Value("DHCP", "Network")
	if strings.HasPrefix(value, "ipv") {
		return value == family
	}
	return value != "" && value != "none" && !ini.False(value)
}

// planNetworkd reports whether any link will carry the wanted servers.
func (h *host) planNetworkd(links []scope) bool {
	byFile := map[string][]scope{}
	for _, link := range links {
		byFile[h.networkFile(link)] = append(byFile[h.networkFile(link)], link)
	}
	var networks []*network
	for _, name := range slices.Sorted(maps.Keys(byFile)) {
		networks = append(networks, h.newNetwork(name, byFile[name]))
	}
	// What systemd-networkd has loaded is at best what the files say now.
	var stale []*network
	for _, n := range networks {
		if c := n.settings(h.Files); !n.serversHold(c) || !n.domainsHold(c) {
			stale = append(stale, n)
		}
	}
	h.planNetplan(networks)
	for _, n := range networks {
		h.source("systemd-networkd")
		h.planNetwork(n, slices.Contains(stale, n))
	}
	return slices.ContainsFunc(networks, func(n *network) bool { return len(n.servers) > 0 })
}

// newNetwork gives the wanted settings to links that have any, and none to the rest.
func (h *host) newNetwork(name string, links []scope) *network {
	n := &network{name: name, links: links, main: h.Files.Layered(survey.Layers("systemd/network/" + name)...)}
	settings := n.settings(h.Files)
	static := scope{Servers: settings.List("DNS", "Network"), Domains: settings.List("Domains", "Network")}
	all := static
	for _, link := range links {
		all.Servers, all.Domains = union(all.Servers, link.Servers), union(all.Domains, link.Domains)
	}
	if len(all.Servers) > 0 && len(n.main) > 0 {
		n.servers = h.want.Servers
	}
	n.advertised = slices.ContainsFunc(all.Servers, func(server string) bool {
		return isIPv6(server) && !contains(static.Servers, server) && !contains(h.want.Servers, server)
	})
	if h.want.Search != nil {
		n.leasedDomains = slices.ContainsFunc(all.search(), func(domain string) bool {
			return !contains(static.Domains, domain) && !contains(*h.want.Search, domain)
		})
		domains := static.routing()
		if len(n.main) > 0 && len(n.servers)+len(all.search()) > 0 {
			domains = slices.Concat(*h.want.Search, domains)
		}
		n.domains = &domains
	}
	return n
}

// planNetwork does not have systemd-networkd reload its files, which would reconfigure the
// links. The run-time setting stands in until the next boot, and outlasts a new lease.
func (h *host) planNetwork(n *network, stale bool) {
	folder := "/etc/systemd/network/" + n.name + ".d/"
	ignore := func(key string) string {
		return "\n[DHCPv4]\n" + key + "=no\n\n[DHCPv6]\n" + key + "=no\n\n[IPv6AcceptRA]\n" + key + "=no\n"
	}
	h.ensure(dropIn{
		purpose: "set the nameservers", path: folder + serversDropIn + ".conf",
		content:  "[Network]\n" + assignList("DNS", n.servers) + ignore("UseDNS"),
		settings: n.settings, holds: n.serversHold,
	})
	if n.domains != nil {
		h.ensure(dropIn{
			purpose: "set the search domains", path: folder + searchDropIn + ".conf",
			content:  "[Network]\n" + assignList("Domains", *n.domains) + ignore("UseDomains"),
			settings: n.settings, holds: n.domainsHold,
		})
	}
	for _, link := range n.links {
		after := scope{Name: link.Name, Servers: n.servers, Domains: link.Domains}
		if n.domains != nil {
			after.Domains = *n.domains
		}
		if stale || !after.equal(link) {
			h.overrides = append(h.overrides, override{Of: networkdLink, Before: link, After: after, PinDomains: n.domains != nil})
		}
	}
}
