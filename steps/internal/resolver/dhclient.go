package resolver

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/survey"
)

const (
	dhclientConf  = "/etc/dhcp/dhclient.conf"
	dhclientHooks = "/etc/dhcp/dhclient-enter-hooks.d/"
)

var (
	dhclientTraces = []string{"/run/dhclient*.pid", "/var/lib/dhcp/dhclient*.leases"}

	dhcpStanza = regexp.MustCompile(`(?m)^\s*iface\s+\S+\s+inet6?\s+dhcp\b`)
	// Only a statement with a line to itself, so that replacing the line takes nothing else.
	serversStatement = regexp.MustCompile(`^\s*(supersede|prepend|append|default)\s+domain-name-servers\s[^;{}]*;\s*(#.*)?\s*$`)
)

// planDhclient makes the change twice. dhclient.conf is where people look, but a dhclient that
// is running has read it already; a hook is read at every renewal.
func (h *host) planDhclient(interfaces []survey.File) {
	conf := h.Files[dhclientConf]
	configured := conf.Regular && slices.ContainsFunc(interfaces, func(f survey.File) bool { return dhcpStanza.Match(f.Content) })
	if !configured && len(h.Files.Match(dhclientTraces...)) == 0 {
		return
	}
	if h.owner == ownerFile {
		h.owner = ownerDhclient
	}
	h.source(ownerDhclient)

	servers := step.Quote(spaced(h.want.Servers))
	hook := banner + "new_domain_name_servers=" + servers + "\nnew_dhcp6_name_servers=" + servers + "\n"
	if h.owner != ownerResolvconf {
		hook += "make_resolv_conf() { :; }\n"
	}
	if h.Put("keep DHCP from changing the nameservers, in "+dhclientHooks+serversDropIn, dhclientHooks+serversDropIn, []byte(hook)) {
		h.regenerated = true
	}
	if h.want.Search != nil {
		domains := step.Quote(spaced(*h.want.Search))
		hook := banner + "new_domain_name=\nnew_domain_search=" + domains + "\nnew_dhcp6_domain_search=" + domains + "\n"
		h.Put("keep DHCP from changing the search domains, in "+dhclientHooks+searchDropIn, dhclientHooks+searchDropIn, []byte(hook))
	}
	if conf.Regular {
		h.Rewrite("edit "+dhclientConf, conf, withSupersede(conf.Content, h.want.Servers))
	}
}

// withSupersede replaces the statements about nameservers by one for all interfaces.
func withSupersede(conf []byte, servers []string) []byte {
	var statement []string
	if v4 := slices.DeleteFunc(slices.Clone(servers), isIPv6); len(v4) > 0 {
		statement = []string{"supersede domain-name-servers " + strings.Join(v4, ", ") + ";\n"}
	}
	lines := splitLines(conf)
	others := slices.DeleteFunc(slices.Clone(lines), serversStatement.MatchString)
	if len(lines)-len(others) == 1 && len(statement) == 1 && slices.Contains(lines, statement[0]) {
		return conf
	}
	return joinLines(replaceLines(others, serversStatement.MatchString, statement...))
}
