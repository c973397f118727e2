package debris_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab/pve"
)

// staleEstate has the VM 160 made again while pve1, which is asked first, still knows it as destroyed.
func staleEstate(t *testing.T) estate {
	t.Helper()
	e := newEstate(t, pve.Spec{}, 201)
	e.must(e.api.Create(pve.GuestSpec{VMID: 160, Node: "pve1", Stopped: true}))
	e.must(e.api.Destroy(160))
	e.must(e.pve.RestartWithoutCorosync("pve1"))
	e.create(160, "precious")
	e.wait(time.Hour)
	e.Control.Approve = []string{"rbd_remove:vmdisks:vm-160-disk-0"}
	return e
}

const remove160 = `volume = "vmdisks:vm-160-disk-0"`

func TestANodeWithoutCorosyncIsNoWitness(t *testing.T) {
	t.Parallel()
	e := staleEstate(t)
	e.untouched(e.Run("reconcile").Failed(), "the node pve1 is down")
	e.untouched(e.Run(yardStep("rbd_remove", remove160)).Failed(), "in use as scsi0 of VM 160")
	e.untouched(e.Run(yardStep("rbd_remove", remove160+`; on = "pve1"`)).Failed(), "corosync is not running on pve1")
}

func TestANodeThatStandsAloneIsCheckedAgainstTheOthers(t *testing.T) {
	t.Parallel()
	e := staleEstate(t)
	// As if somebody had removed its corosync.conf, which the simulation does not allow.
	e.must(e.lab.Host("pve1").WriteFile("/usr/local/bin/cat", "#!/bin/sh\n[ \"$1\" = /etc/pve/corosync.conf ] || /usr/bin/cat \"$@\"\n", 0o755))
	for _, runbook := range []string{"reconcile", yardStep("rbd_remove", remove160), yardStep("vm_destroy", "vmid = 201")} {
		e.untouched(e.Run(runbook).Failed(), "pve2 counts it as an offline member of the cluster lab")
	}
}
