package node

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/resolver"
	"github.com/belay-run/belay/steps/internal/valid"
)

func dnsKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "dns",
		Summary: "Set a host's nameservers so that they last",
		Details: `Finds what owns /etc/resolv.conf (systemd-resolved with systemd-networkd or netplan, NetworkManager, resolvconf with ifupdown, dhclient, cloud-init, or nothing) and makes the change there, so that it survives a reboot and a new DHCP lease. Other servers are removed, those of single links too. Other options stay. No network interface is reconfigured, so the connection is never at risk.

It refuses when a file is immutable, or when the owner is a program that it does not know, such as Tailscale. A loopback address, or more than three servers, earns a warning.

As a check, it holds when exactly these servers are in use and would stay so, and a name resolves.`,
		Example: `step "dns" "resolvers" {
  on          = "agents"
  nameservers = ["192.0.2.53", "192.0.2.54"]
  probe       = "get.rke2.io"
}`,
	}, dns{Verify: true})
}

type dns struct {
	Nameservers []string  `arg:"nameservers,required" doc:"IPv4 or IPv6 addresses, in the order in which to ask them."`
	Search      *[]string `arg:"search" doc:"Search domains. Left out, they stay as they are; [] removes them all."`
	Probe       string    `arg:"probe" doc:"A name that must resolve afterwards, or everything is put back and the step fails. Left out, or if it is in /etc/hosts, one of these must: a name in the inventory's addresses, a search domain, a package mirror, get.rke2.io."`
	Verify      bool      `arg:"verify" doc:"With false and no probe, nothing is looked up, so that servers can be set before they answer."`
}

const maxDomainLength = 253

var domainName = regexp.MustCompile(`^\w[\w-]{0,62}(\.\w[\w-]{0,62})*\.?$`)

func checkDomainName(arg, name string) []step.Mistake {
	if _, err := netip.ParseAddr(name); err == nil || len(name) > maxDomainLength || !domainName.MatchString(name) {
		return []step.Mistake{{Arg: arg, Reason: fmt.Sprintf("%q is not a domain name. Write one such as lab.example.com.", name)}}
	}
	return nil
}

func (d dns) Validate() []step.Mistake {
	var found valid.Mistakes
	if len(d.Nameservers) == 0 {
		found.Add("nameservers", "Give at least one address.")
	}
	var seen []netip.Addr
	for _, server := range d.Nameservers {
		address, err := netip.ParseAddr(server)
		switch {
		case err != nil || address.Zone() != "" || address.Is4In6():
			found.Add("nameservers", "%q is not a plain IP address. Write one such as 192.0.2.53 or 2001:db8::53, with no port or interface.", server)
		case address.IsUnspecified() || address.IsMulticast():
			found.Add("nameservers", "%s is not the address of one machine. Write that of a DNS server.", server)
		case slices.Contains(seen, address):
			found.Add("nameservers", "%s is given twice. Remove one.", server)
		}
		seen = append(seen, address)
	}

	if d.Search != nil {
		var domains []string
		for _, domain := range *d.Search {
			found = append(found, checkDomainName("search", domain)...)
			domain = strings.ToLower(strings.TrimSuffix(domain, "."))
			if slices.Contains(domains, domain) {
				found.Add("search", "%s is given twice. Remove one.", domain)
			}
			domains = append(domains, domain)
		}
	}
	if d.Probe != "" {
		found = append(found, checkDomainName("probe", d.Probe)...)
	}
	return found
}

func (d dns) Inspect(ctx context.Context, r step.Reader) (step.Finding[resolver.Plan, resolver.Outputs], error) {
	return resolver.Inspect(ctx, r, resolver.Want{Servers: d.Nameservers, Search: d.Search, Probe: d.Probe, Verify: d.Verify || d.Probe != ""})
}

func (dns) Apply(ctx context.Context, w step.Writer, plan resolver.Plan) (resolver.Outputs, error) {
	return plan.Apply(ctx, w)
}

func (dns) Undo(plan resolver.Plan) (step.Task, error) { return plan.Undo(), nil }
