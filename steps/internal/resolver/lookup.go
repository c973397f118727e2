package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/survey"
)

// Lookup is how a host fared with a name.
type Lookup struct {
	Resolves    bool     `json:"resolves" doc:"Whether the name resolves."`
	Nameservers []string `json:"nameservers" doc:"The servers in use. Behind systemd-resolved, those that it asks."`
	Portable    bool     `json:"portable" doc:"Whether another host could be given the same servers: none is a loopback or link-local address, and no program such as Tailscale set them."`
}

// Resolve has the host look up a name, which the caller has validated.
func Resolve(ctx context.Context, r step.Reader, name string) (found step.Finding[step.None, Lookup], _ error) {
	// The private files say only what a reboot would bring.
	h, err := look(ctx, r, Want{}, survey.Request{Public: request.Public, Names: request.Names})
	if err != nil {
		return found, err
	}
	result, err := r.Query(ctx, lookupCommand(probeScript, name))
	problem, err := probeFailure(name, result, err)
	if err != nil {
		return found, err
	} else if result.ExitCode == 127 {
		return found, result.Err("looking the name up")
	}
	foreign := h.findOwner()
	servers := h.inUse().Nameservers
	found.Outputs = Lookup{
		Resolves: problem == nil, Nameservers: servers,
		Portable: foreign == nil && len(servers) > 0 && !slices.ContainsFunc(servers, isHostsOwn),
	}
	found.Summary = fmt.Sprintf("%s resolves, with the nameservers %s", name, listed(servers))
	if problem != nil {
		found.Summary = fmt.Sprintf("%s, with the nameservers %s", problem.Reason, listed(servers))
		found.Refusals = []step.Problem{*problem}
	}
	return found, nil
}

// isHostsOwn reports whether a server's address means nothing on another host.
func isHostsOwn(server string) bool {
	address, err := netip.ParseAddr(server)
	return err != nil || address.Zone() != "" || !address.IsGlobalUnicast()
}
