package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/lab/kube"
	"github.com/belay-run/belay/internal/lab/pve"
	"github.com/belay-run/belay/internal/lab/rke2"
)

// awaitNotice lets the time pass after which Kubernetes has given up on a node that is gone.
func awaitNotice(c *Cluster) { c.clock.Skip(10 * time.Minute) }

// judgeCluster examines prod once it has had a while to settle.
func judgeCluster(ctx context.Context, c *Cluster) ([]Verdict, error) {
	c.clock.Skip(time.Minute)
	k := c.RKE2(prod)
	all := func(flaws []string) string { return strings.Join(flaws, "\n") }
	founded := k.Status().Founded
	return []Verdict{
		verdict(prod, "etcd is whole, and every node is Ready at the cluster's version", all(k.Problems())),
		verdict(prod, "no second cluster was founded", flawIf(founded != 1, "%d were", founded-1)),
		verdict(prod, "pods run, volumes mount, and replicas are rebuilt", all(k.Kube().Problems())),
		verdict(prod, "no volume has lost its data", listed(k.Kube().LostVolumes(), "has")),
	}, ctx.Err()
}

var webAndDatabase = kube.Spec{Longhorn: &kube.Longhorn{Replicas: 2}, Workloads: []kube.Workload{
	{Name: "web", Replicas: 2, MinAvailable: 1},
	{Name: "postgres", Volume: kube.LonghornClaim, On: []string{"worker-1"}, ReplicasOn: []string{"worker-1", "worker-2"}},
}}

// smallGuests returns guests with the given names, in turn on each of three nodes.
func smallGuests(names ...string) []pve.GuestSpec {
	guests := make([]pve.GuestSpec, len(names))
	for i, name := range names {
		guests[i] = pve.GuestSpec{VMID: 201 + i, Name: name, Node: fmt.Sprint("pve", 1+i%3), MemoryMiB: 8192}
	}
	return withAgent(guests)
}

func lostControlPlane() Scenario {
	guests := smallGuests("server-1", "worker-1", "worker-2")
	return Scenario{
		Name:    "lost-control-plane",
		Summary: "The only server is gone; a snapshot and the token were kept elsewhere",
		Story: `server-1, the cluster's only server, and worker-2 have been made again, empty. There is nothing left to join. Last night's etcd snapshot is on nas, with the token beside it.
Restore the cluster, with its workloads, and bring worker-2 back.`,
		Hosts:   slices.Concat(proxmoxNodes(3), nodeHosts(guests), []HostSpec{{Name: "nas"}}),
		Proxmox: pve.Spec{Guests: guests},
		RKE2:    []RKE2Spec{{Cluster: prod, Kube: webAndDatabase}},
		Break:   breakLostControlPlane,
		Runs: []Run{{
			Runbook: "restore-etcd", Vars: []string{"server=server-1", "from=nas", "snapshot=" + offNodeSnapshot},
			Approve: []string{"etcd_restore:server-1"},
		}},
		Judge: func(ctx context.Context, c *Cluster) ([]Verdict, error) {
			verdicts, err := judgeCluster(ctx, c)
			there := c.RKE2(prod).Kube().Get(kube.Deployments, "default", "postgres") != nil
			return append(verdicts, verdict(prod, "it has its old workloads", flawIf(!there, "postgres is gone"))), err
		},
	}
}

const offNodeSnapshot = "/srv/backups/prod.db"

func breakLostControlPlane(c *Cluster) error {
	server, nas := c.Host("server-1"), c.Host("nas")
	saved := server.Run("rke2 etcd-snapshot save --name nightly && cat /var/lib/rancher/rke2/server/db/snapshots/nightly-*")
	if saved.ExitCode != 0 {
		return errors.New(saved.Stderr)
	}
	defer awaitNotice(c)
	return errors.Join(
		nas.WriteFile(offNodeSnapshot, saved.Stdout, 0o600), nas.WriteFile(offNodeSnapshot+".token", c.RKE2(prod).Token()+"\n", 0o600),
		server.Recreate(), c.Host("worker-2").Recreate(),
	)
}

func powerLoss() Scenario {
	var hosts []HostSpec
	for _, name := range []string{"server-1", "server-2", "worker-1", "worker-2"} {
		group := map[bool]string{true: "servers", false: "agents"}[strings.HasPrefix(name, "server")]
		hosts = append(hosts, HostSpec{
			Name: name, Groups: []string{group}, Cluster: prod, Login: Sudo, Swap: []SwapSource{SwapFile}, RKE2: rke2.NodeSpec{FailSwapOn: true},
		})
	}
	return Scenario{
		Name:    "power-loss",
		Summary: "A power cut brought swap back, and cost a two-member etcd its quorum",
		Story: `The power is back, and the cluster is not. Swap had only ever been turned off by hand, and these kubelets refuse to run with it. One server's unit was never enabled, and the other's etcd has come up stuck. With two members, etcd needs both.
Bring the cluster back, so that it survives the next cut too.`,
		Hosts: hosts,
		RKE2:  []RKE2Spec{{Cluster: prod, Kube: webAndDatabase}},
		Break: func(c *Cluster) error {
			err := c.Host("server-2").Do("systemctl disable rke2-server")
			c.RKE2(prod).PowerCut()
			c.RKE2(prod).StallEtcd("server-1")
			awaitNotice(c)
			return err
		},
		Runs: []Run{{Runbook: "recover-power-loss"}},
		Judge: func(ctx context.Context, c *Cluster) ([]Verdict, error) {
			verdicts, err := judgeCluster(ctx, c)
			c.RKE2(prod).PowerCut()
			awaitNotice(c)
			return append(verdicts, verdict(prod, "it comes back by itself from another cut", strings.Join(c.RKE2(prod).Problems(), "\n"))), err
		},
	}
}

func nodeUpkeep() Scenario {
	guests := smallGuests("server-1", "server-2", "server-3", "worker-1", "worker-2", "worker-3")
	hosts := nodeHosts(guests)
	hosts[len(hosts)-1].RKE2.Absent = true
	return Scenario{
		Name:    "node-upkeep",
		Summary: "No incident: add a node, rebuild one, and reboot two, under load",
		Story:   `The cluster is well, and should stay so. Add worker-3 to it, rebuild worker-1 from its template, and reboot server-1 and worker-2.`,
		Hosts:   append(proxmoxNodes(3), hosts...),
		Proxmox: pve.Spec{Guests: guests},
		RKE2:    []RKE2Spec{{Cluster: prod, Kube: webAndDatabase}},
		Break: func(c *Cluster) error {
			_, err := manage(c, guests)
			awaitNotice(c) // the apply after the import has restarted the guests
			c.remember()
			return err
		},
		Runs: []Run{
			{Runbook: "add-node", Vars: []string{"node=worker-3"}},
			{Runbook: "rebuild-node", Vars: []string{"node=worker-1"}, Approve: []string{"terraform_apply:" + homelab}},
			{Runbook: "rolling-reboot", Vars: []string{"hosts=server-1,worker-2"}},
		},
		Independent: true,
		Judge:       judgeNodeUpkeep,
	}
}

func judgeNodeUpkeep(ctx context.Context, c *Cluster) ([]Verdict, error) {
	verdicts, err := judgeCluster(ctx, c)
	var cordoned, notRebooted []string
	for _, node := range c.RKE2(prod).Kube().List(kube.Nodes, "") {
		if node.Bool("spec", "unschedulable") {
			cordoned = append(cordoned, node.Name())
		}
	}
	for _, name := range []string{"server-1", "worker-2"} {
		if c.Host(name).Boots() == c.histories[name].boots {
			notRebooted = append(notRebooted, name)
		}
	}
	added := c.RKE2(prod).Kube().Get(kube.Nodes, "", "worker-3") != nil
	return append(verdicts,
		verdict("worker-3", "it is a node", flawIf(!added, "it is not")),
		verdict("worker-1", "it is a new machine", flawIf(c.Host("worker-1").Lives() < 2, "it is the old one")),
		verdict(prod, "the two have been rebooted", listed(notRebooted, "has not")),
		verdict(prod, "no node is cordoned", listed(cordoned, "is")),
		planIsClean(c.Terraform(homelab)),
	), err
}
