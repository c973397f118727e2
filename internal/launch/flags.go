package launch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
)

// narrow checks --limit and --cluster. A name that matches nothing must not pass for "no hosts".
func (p *prepared) narrow() hcl.Diagnostics {
	inv := p.world.Inventory
	if inv == nil {
		return nil
	}
	var diags hcl.Diagnostics
	hosts, unknown := inv.Expand(p.limit)
	for _, name := range unknown {
		diags = append(diags, flagMistake("--limit", "The inventory has no host or group %q. %s", name, config.Suggest(name, inv.Names())))
	}
	if i := slices.IndexFunc(p.limit, inv.Ambiguous); i >= 0 {
		diags = append(diags, flagMistake("--limit", "%q is a host, and a group with other hosts. Rename one of them.", p.limit[i]))
	}
	if len(p.limit) > 0 {
		p.world.Limit = map[string]bool{}
		for _, host := range hosts {
			p.world.Limit[host] = true
		}
	}
	if clusters := inv.Clusters(inv.Groups()[inventory.All]); p.world.Cluster != "" && !slices.Contains(clusters, p.world.Cluster) {
		diags = append(diags, flagMistake("--cluster", "No host is in a cluster %q. %s", p.world.Cluster, config.Suggest(p.world.Cluster, clusters)))
	}
	if len(diags) == 0 && len(p.limit) > 0 && len(p.world.Narrow(config.Subjects{Hosts: hosts})) == 0 {
		where := "the inventory"
		if len(hosts) > 0 {
			where = fmt.Sprintf("the cluster %q", p.world.Cluster)
		}
		diags = append(diags, flagMistake("--limit", "%s has no host in %s, so nothing would run.", strings.Join(p.limit, ","), where))
	}
	return diags
}

func flagMistake(flag, detail string, args ...any) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Invalid " + flag, Detail: strings.TrimSpace(fmt.Sprintf(detail, args...))}
}

// particulars are what tells one piece of a step's work from the others, in its name on the screen.
var particulars = regexp.MustCompile(`\[.*?\](/|$)| \(attempt \d+\)`)

// resolve replaces the names in --waive, --skip and --outcome by the addresses that they mean.
func (p *prepared) resolve(c *Control) error {
	var checks, steps []string
	for address, block := range p.runbook.Walk() {
		check, isCheck := block.(*config.Check)
		if isCheck {
			checks = append(checks, address)
		}
		if !isCheck || check.Role == journal.RoleCheck {
			steps = append(steps, address)
		}
	}
	var diags hcl.Diagnostics
	one := func(flag, what, name string, addresses []string) string {
		matches := matching(name, addresses)
		if len(matches) == 0 {
			diags = append(diags, flagMistake(flag, "The runbook has no %s %q. %s", what, name, config.Suggest(name, addresses)))
			return name
		} else if len(matches) > 1 {
			diags = append(diags, flagMistake(flag, "%q could be %s. Give the whole name.", name, strings.Join(matches, " or ")))
		}
		return matches[0]
	}
	c.Waive, c.Skip = slices.Clone(c.Waive), slices.Clone(c.Skip)
	for i, name := range c.Waive {
		c.Waive[i] = one("--waive", "check", name, checks)
	}
	onHost := func(flag, where string) string {
		name, host := where, ""
		if at := strings.LastIndexByte(where, '@'); at > strings.LastIndexByte(where, ']') {
			name, host = where[:at], where[at+1:]
		}
		if _, known := p.world.Inventory.Host(host); host != "" && !known {
			diags = append(diags, flagMistake(flag, "The inventory has no host %q. %s", host, config.Suggest(host, p.world.Inventory.Names())))
		}
		if address := particulars.ReplaceAllString(name, "$1"); address != name && slices.Contains(steps, address) {
			return where
		}
		return strings.TrimSuffix(one(flag, "step", name, steps)+"@"+host, "@")
	}
	for i, where := range c.Skip {
		c.Skip[i] = onHost("--skip", where)
	}
	outcomes := map[string]string{}
	for _, where := range slices.Sorted(maps.Keys(c.Outcomes)) {
		outcomes[onHost("--outcome", where)] = c.Outcomes[where]
	}
	c.Outcomes = outcomes
	if len(c.Waive)+len(c.Skip) > 0 && strings.TrimSpace(c.Reason) == "" {
		diags = append(diags, flagMistake("--reason", `--waive and --skip go on the record. Say why, with --reason "…".`))
	}
	return Mistakes(p.world.Loader, diags)
}

// matching returns the address that name is, or else those that end in it: after a slash if
// there are any, or else after a dot.
func matching(name string, addresses []string) []string {
	if slices.Contains(addresses, name) {
		return []string{name}
	}
	for _, separator := range []string{"/", "."} {
		matches := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return !strings.HasSuffix(address, separator+name) })
		if len(matches) > 0 {
			return matches
		}
	}
	return nil
}
