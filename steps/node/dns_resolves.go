package node

import (
	"context"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/resolver"
)

func dnsResolvesKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "dns_resolves",
		Summary: "Check that a host resolves a name, with whatever nameservers it has",
		Details: `It asks as programs do, and tries twice, for at most 30 seconds in all. To require certain nameservers, use dns as a check.`,
		Example: `check "dns_resolves" "dns" {
  on   = "agents"
  name = "get.rke2.io"
}`,
	}, dnsResolves{Gate: true})
}

type dnsResolves struct {
	Name string `arg:"name,required" doc:"The name to look up. Choose one that is not in /etc/hosts."`
	Gate bool   `arg:"gate" doc:"With false it only reports: a name that does not resolve does not fail it."`
}

func (d dnsResolves) Validate() []step.Mistake { return checkDomainName("name", d.Name) }

func (d dnsResolves) Inspect(ctx context.Context, r step.Reader) (step.Finding[step.None, resolver.Lookup], error) {
	found, err := resolver.Resolve(ctx, r, d.Name)
	if !d.Gate {
		found.Refusals = nil
	}
	return found, err
}
