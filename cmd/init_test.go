package cmd_test

import (
	"os"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

// proxmox starts a node with two guests that are an RKE2 cluster, and sets $SSH_CONFIG and
// $KNOWN_HOSTS. That configuration leads each address that init can find to loopback.
func proxmox(ts *testscript.TestScript, _ bool, _ []string) {
	dir, agent := ts.MkAbs(".cluster"), map[string]string{"agent": "1"}
	ts.Check(os.Mkdir(dir, 0o700))
	c, err := lab.Start(lab.Options{
		Dir: dir,
		Hosts: []lab.HostSpec{
			{Name: "pve1", Proxmox: &pve.NodeSpec{}},
			{Name: "prod-cp", Groups: []string{"servers"}, Cluster: "prod", VMID: 201, Login: lab.Sudo},
			{Name: "prod-w1", Groups: []string{"agents"}, Cluster: "prod", VMID: 202, Login: lab.Sudo},
		},
		Proxmox: pve.Spec{Guests: []pve.GuestSpec{
			{VMID: 201, Name: "prod-cp", Node: "pve1", Config: agent}, {VMID: 202, Name: "prod-w1", Node: "pve1", Config: agent},
		}},
		RKE2: []lab.RKE2Spec{{Cluster: "prod"}},
	})
	ts.Check(err)
	ts.Defer(c.Close)
	ts.Setenv("KNOWN_HOSTS", c.Workstation().KnownHosts)
	ts.Setenv("SSH_CONFIG", c.SSHConfig())
}
