package proxmox_test

import (
	"testing"

	"github.com/belay-run/belay/internal/lab/pve"
)

func TestANodeWithoutCorosyncIsNamedAndDoesNotServe(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*pve.Cluster, string) error{
		"stopped": (*pve.Cluster).StopCorosync, "never started": (*pve.Cluster).RestartWithoutCorosync,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := with(t)
			w.must(stop(w.pve, "pve1"))
			w.must(w.pve.As("root@pam").Create(pve.GuestSpec{VMID: 201, Node: "pve2"}))
			for _, asked := range []string{"pve1", "pve2"} {
				w.Run(it("proxmox_quorum", `all_online = true; on = "`+asked+`"`)).Failed().Reads("corosync is not running on pve1", "systemctl start corosync")
			}
			outputs(t, w.Run(it("vm_info", "vmid = 201")).Steps("it pve2 ok"), "exists", "true")
		})
	}
}
