package resolver

import (
	"regexp"
	"slices"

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
)

// planDhclient uses hooks, which are read at every renewal. dhclient reads dhclient.conf only when
// it starts, so neither a change there nor its rollback would take effect.
func (h *host) planDhclient(interfaces []survey.File) {
	configured := h.Files[dhclientConf].Exists() && slices.ContainsFunc(interfaces, func(f survey.File) bool { return dhcpStanza.Match(f.Content) })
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
}
