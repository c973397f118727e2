// Package resolver finds out where a host's DNS settings come from, and plans to change them
// there. It never reconfigures a network interface, as that could cut the connection: files
// make the change last, and a run-time setting makes it take effect.
package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
	"github.com/belay-run/belay/steps/internal/systemd"
)

// Want is the settings that a host is to have. The caller has validated them.
type Want struct {
	Servers []string
	Search  *[]string // nil keeps the domains
	Probe   string    // a name that must resolve; may be empty
	Verify  bool      // a nameserver must be seen to resolve some name
}

// Outputs describes a host's DNS settings.
type Outputs struct {
	Owner       string   `json:"owner" doc:"What writes /etc/resolv.conf: systemd-resolved, NetworkManager, resolvconf, dhclient, cloud-init, the name of another program, or file if nothing does."`
	Sources     []string `json:"sources" doc:"What else has a say: netplan, systemd-networkd, ifupdown and so on."`
	Nameservers []string `json:"nameservers" doc:"The servers in use. Behind systemd-resolved, those that it asks."`
	Search      []string `json:"search" doc:"The search domains in use."`
}

// host is an inspection in progress.
type host struct {
	repair.Draft
	want Want
	init systemd.State

	conf     survey.File // /etc/resolv.conf
	resolved []scope     // empty unless systemd-resolved runs; the first is the global one
	owner    string
	sources  []string

	overrides   []override
	regenerated bool
}

const (
	resolvedUnit       = "systemd-resolved.service"
	networkManagerUnit = "NetworkManager.service"
	glibcMaxServers    = 3
)

var kubeletUnits = []string{"rke2-server.service", "rke2-agent.service"}

var request = survey.Request{
	Public: slices.Concat([]string{resolvConf, linkStates, udhcpcConf}, resolvedFiles(), networkdFiles(),
		networkManagerConfig, resolvconfFiles, resolvconfRecords, []string{dhclientHooks + "zz-belay-*"}),
	Private: slices.Concat([]string{interfacesFile, interfacesParts, cloudUserData}, netplanFiles, cloudConfig),
	Names: slices.Concat(dhclientTraces, resolvconfProgram,
		[]string{dhclientConf, networkManagerPID, udhcpcPIDs, proxmoxIgnore, cloudInitDisabled}),
}

// Inspect compares the host's settings, both those in use and those that a reboot or a new
// lease would bring, with want.
func Inspect(ctx context.Context, r step.Reader, want Want) (step.Finding[Plan, Outputs], error) {
	var found step.Finding[Plan, Outputs]
	h, err := look(ctx, r, want, request)
	if err != nil {
		return found, err
	}
	if foreign := h.findOwner(); foreign != nil {
		h.Refusals = append(h.Refusals, *foreign)
	} else if err := h.plan(ctx, r); err != nil {
		return found, err
	}
	now := h.inUse()
	h.advise(now)
	then := now
	then.Nameservers = want.Servers
	if want.Search != nil {
		then.Search = append([]string{}, *want.Search...)
	}
	found.Plan = Plan{
		Actions: h.Actions, Overrides: h.overrides, Regenerated: h.regenerated, Outputs: then,
		Probe: want.Probe, Verify: want.Verify, Names: localNames(r, then.Search),
	}
	if h.Satisfied() && want.Verify {
		result, err := r.Query(ctx, found.Plan.proof())
		problem, err := probeFailure(want.Probe, result, err)
		if err != nil {
			return found, err
		}
		if problem != nil {
			problem.Reason = "the nameservers are set as asked, but " + problem.Reason
			h.Refusals = append(h.Refusals, *problem)
		}
	}

	found.Report, found.Outputs = h.Report, now
	found.Summary = fmt.Sprintf("%s: nameservers %s, search %s", now.Owner, listed(now.Nameservers), listed(now.Search))
	if len(h.Changes) > 0 {
		found.Risk = step.Outage
	}
	return found, nil
}

func look(ctx context.Context, r step.Reader, want Want, files survey.Request) (*host, error) {
	h := &host{want: want, sources: []string{}}
	var err error
	if h.Files, err = survey.Take(ctx, r, files); err != nil {
		return nil, err
	}
	h.conf = h.Files[resolvConf]
	if h.init, err = systemd.Show(ctx, r, append([]string{resolvedUnit, networkManagerUnit}, kubeletUnits...)...); err != nil {
		return nil, err
	}
	if h.init.Units[resolvedUnit].Running() {
		h.resolved, err = readResolved(ctx, r)
	}
	return h, err
}

// plan silences whatever would undo the change before it makes the change.
func (h *host) plan(ctx context.Context, r step.Reader) error {
	interfaces, err := h.readInterfaces(ctx, r)
	if err != nil {
		return err
	}
	h.planNetworkManager()
	h.planDhclient(interfaces)
	if h.owner == ownerResolvconf || len(h.resolved) > 0 { // otherwise nothing reads those lines
		h.planInterfaces(interfaces)
	}
	if len(h.resolved) > 0 {
		h.planResolved()
	}
	if h.owner == ownerResolvconf {
		h.planResolvconf()
	} else {
		h.planFile()
	}
	h.checkUserData()
	if h.owner == ownerResolvconf && h.conf.Link == "" && len(h.Actions)+len(h.overrides) > 0 {
		pinned, err := edit.Immutable(ctx, r, resolvConf) // which resolvconf will write
		if err != nil {
			return err
		}
		h.Refusals = append(h.Refusals, pinned...)
	}
	for _, o := range h.overrides {
		for _, a := range o.forward() {
			h.Change("%s", a.Name)
		}
	}
	return h.Finish(ctx, r)
}

func (h *host) source(name string) {
	if name != h.owner && !slices.Contains(h.sources, name) {
		h.sources = append(h.sources, name)
	}
}

func (h *host) inUse() Outputs {
	file := parseResolvConf(h.conf.Content)
	scopes := []scope{file}
	if h.owner == ownerResolved {
		scopes = append(slices.Clone(h.resolved), scope{Domains: file.Domains})
	}
	out := Outputs{Owner: h.owner, Sources: h.sources, Nameservers: []string{}, Search: []string{}}
	for _, s := range scopes {
		if !s.split() {
			out.Nameservers = union(out.Nameservers, s.Servers)
		}
		out.Search = union(out.Search, s.search())
	}
	return out
}

func (h *host) advise(now Outputs) {
	if i := slices.IndexFunc(h.want.Servers, isLoopback); i >= 0 {
		h.Warn("%s is a loopback address: it needs a DNS server on this host, and pods cannot use it", h.want.Servers[i])
	}
	if i := slices.IndexFunc(h.want.Servers, func(s string) bool { return isLoopback(s) || isLinkLocal(s) }); i >= 0 && h.runsRKE2() {
		h.Warn("RKE2 rejects a resolv.conf that names %s, and may give pods 8.8.8.8 instead; set resolv-conf in its config.yaml", h.want.Servers[i])
	}
	if len(h.want.Servers) > glibcMaxServers {
		h.Warn("glibc and the kubelet use only the first %d nameservers", glibcMaxServers)
	}
	if len(h.Changes) == 0 {
		return
	}
	if h.want.Search == nil && len(now.Search) > 0 {
		h.Warn("the search domains stay (%s); a wrong one can break lookups in pods while the host resolves", listed(now.Search))
	}
	for _, unit := range kubeletUnits {
		if h.init.Units[unit].Running() {
			h.Warn("pods keep the old nameservers: afterwards restart %s and recreate the CoreDNS pods", unit)
		}
	}
}

func (h *host) runsRKE2() bool {
	return slices.ContainsFunc(kubeletUnits, func(unit string) bool { return h.init.Units[unit].Exists() })
}

func isLinkLocal(server string) bool {
	address, err := netip.ParseAddr(server)
	return err == nil && address.IsLinkLocalUnicast()
}

func isLoopback(server string) bool {
	address, err := netip.ParseAddr(server)
	return err == nil && address.IsLoopback()
}

func isIPv6(server string) bool { return strings.Count(server, ":") > 1 }
