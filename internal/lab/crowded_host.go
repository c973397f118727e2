package lab

import (
	"context"
	"fmt"

	"github.com/belay-run/belay/internal/lab/pve"
)

var (
	crowd = withAgent([]pve.GuestSpec{
		{VMID: 201, Name: "server-1", Node: "pve1", MemoryMiB: 16384},
		{VMID: 202, Name: "server-2", Node: "pve1", MemoryMiB: 16384},
		{VMID: 203, Name: "server-3", Node: "pve1", MemoryMiB: 16384},
		{VMID: 211, Name: "worker-1", Node: "pve1", MemoryMiB: 12288},
		{VMID: 212, Name: "worker-2", Node: "pve4", MemoryMiB: 12288},
	})
	handBuilt = pve.GuestSpec{VMID: 900, Name: "wiki", Node: "pve4", MemoryMiB: 2048}
)

const crowdServers = 3

func crowdedHost() Scenario {
	hosts := proxmoxNodes(4)
	for _, g := range crowd[:crowdServers] {
		hosts = append(hosts, HostSpec{Name: g.Name, Groups: []string{"servers"}, Cluster: "prod", VMID: g.VMID})
	}
	return Scenario{
		Name:    "crowded-host",
		Summary: "A cluster's servers all run on one Proxmox node, which is out of memory",
		Story: `An apply has rebuilt all three servers of prod on pve1, which now has no memory to spare and would take the whole control plane with it. And pve4 is to be switched off tonight; it has a wiki on it that Terraform does not know.
Part the servers and empty pve4, with no VM restarted and Terraform kept in step.`,
		Hosts:   hosts,
		Proxmox: pve.Spec{Guests: append([]pve.GuestSpec{handBuilt}, crowd...)},
		Break: func(c *Cluster) error {
			_, err := manage(c, crowd)
			c.remember()
			awaitStatistics(c)
			return err
		},
		Runs: []Run{
			{Runbook: "spread-vms"},
			{Runbook: "evacuate-host", Vars: []string{"node=pve4"}},
		},
		Judge: judgeCrowdedHost,
	}
}

func judgeCrowdedHost(_ context.Context, c *Cluster) ([]Verdict, error) {
	var left []string
	for _, guest := range c.proxmox.Guests() {
		if guest.Node == "pve4" {
			left = append(left, guest.Name)
		}
	}
	return append(judgeSpread(c, crowd[:crowdServers]),
		verdict("pve4", "it is empty", listed(left, "remain")),
		verdict("guests", "every VM has run without a break", listed(disturbed(c, crowdedHost().Proxmox.Guests), "did not")),
		planIsClean(c.Terraform(homelab)),
	), nil
}

// judgeSpread requires room on every node, and a cluster's servers on different ones.
func judgeSpread(c *Cluster, servers []pve.GuestSpec) []Verdict {
	var full, together []string
	for _, node := range c.proxmox.Nodes() {
		if node.UsedMiB*10 > node.MemoryMiB*9 {
			full = append(full, fmt.Sprintf("%s (%d%%)", node.Name, 100*node.UsedMiB/node.MemoryMiB))
		}
	}
	taken := map[string]bool{}
	for _, server := range servers {
		guest, _ := c.proxmox.Guest(server.VMID)
		if taken[guest.Node] {
			together = append(together, server.Name)
		}
		taken[guest.Node] = true
	}
	return []Verdict{
		verdict("proxmox", "no node uses over 90% of its memory", listed(full, "does")),
		verdict("proxmox", "the servers are on different nodes", listed(together, "shares one")),
	}
}
