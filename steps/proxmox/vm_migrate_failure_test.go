package proxmox_test

import (
	"regexp"
	"sync"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

func TestAfterAFailureItSaysWhereTheVMIs(t *testing.T) {
	const (
		stayed = "the migration failed: VM 201 (worker) is on pve1, running"
		moved  = "the VM has moved, but the migration ended with problems: VM 201 (worker) is on pve2, "
	)
	eachVersion(t, func(t *testing.T, version int) {
		for _, c := range []struct {
			phase pve.Phase
			node  string
			says  []string
		}{
			{pve.BeforeStart, "pve1", []string{stayed, "Can't connect to destination", "!left on pve2"}},
			{pve.TargetStart, "pve1", []string{stayed, "left on pve2: local-lvm:vm-201-disk-0", "on pve2 and nowhere else: pvesm free"}},
			{pve.DiskCopy, "pve1", []string{stayed, "Input/output error", "!pvesm free", "!Terraform"}},
			{pve.MemoryCopy, "pve1", []string{stayed, "!pvesm free"}},
			{pve.Resume, "pve2", []string{moved + "paused", "on pve2: qm resume 201", "Terraform"}},
			{pve.StopSource, "pve2", []string{moved + "running", "A QEMU of this VM is left on pve1"}},
			{pve.RemoveSourceDisks, "pve2", []string{moved + "running; left on pve1: local-lvm:vm-201-"}},
			{pve.Unlock, "pve2", []string{moved + "running and locked (migrate)", "on pve2: qm unlock 201"}},
		} {
			t.Run(string(c.phase), func(t *testing.T) {
				w := setting{version: version, guests: []pve.GuestSpec{worker}}.start(t)
				w.pve.FailAt(c.phase)
				run := w.Run(toPVE2).Failed()
				run.Reads(c.says...)
				equal(t, "the node", w.guest(201).Node, c.node)

				if c.phase == pve.Unlock {
					w.Resume(run).Failed().Untouched().Reads("locked (migrate)", "!nothing was changed", "had begun its change")
					w.must(w.lab.Host("pve2").Do("qm unlock 201"))
				}
				w.Resume(run).Done()
				equal(t, "the node after a resume", w.guest(201).Node, "pve2")
				equal(t, "migrations", w.tasks("qmigrate"), map[string]int{"pve1": 2, "pve2": 1}[c.node])
			})
		}
	})
}

func TestAGuestThatDiesOnArrivalFailsTheStep(t *testing.T) {
	t.Parallel()
	w := setting{
		nodes:  map[string]pve.NodeSpec{"pve2": {CPUModel: "AMD EPYC 7302P", CPUFlags: []string{"sse2"}}},
		guests: []pve.GuestSpec{{VMID: 201, CPU: "host"}},
	}.start(t)
	w.Run(it("vm_migrate", `vmid = 201; target = "pve2"; ignore = ["cpu"]`)).Failed().Reads("the VM has moved", "is on pve2, stopped", "qm start 201")
}

func TestAListingThatFailsIsNotEmpty(t *testing.T) {
	t.Parallel()
	w := with(t, worker)
	w.pve.At(pve.Unlock, func() { _ = w.pve.SetStorageOnline("pve1", "local-lvm", false) })
	w.Run(toPVE2).Failed().Reads("is on pve2, running, but what is left on pve1 is unknown")
}

func TestANodeDiesDuringAMigration(t *testing.T) {
	t.Parallel()
	for node, want := range map[string][]string{
		"pve1": {"the end of the migration was not seen", "is on pve1, which is offline"},
		"pve2": {"is on pve1, running", "what is left on pve2 is unknown"},
	} {
		w := with(t, worker)
		w.pve.At(pve.MemoryCopy, func() { w.powerOff(node) })
		w.Run(toPVE2).Failed().Reads(want...)
	}
}

// The practice cluster's hosts run no jobs, so qm dies with the connection.
func TestALostConnectionIsLookedInto(t *testing.T) {
	t.Parallel()
	w := with(t, worker)
	w.pve.At(pve.DiskCopy, w.lab.Host("pve1").CutConnections)
	w.Run(toPVE2).Failed().Reads("the migration failed: VM 201 (worker) is on pve1, running")
	equal(t, "migrations", w.tasks("qmigrate"), 1)
}

func TestAMigrationThatWasNeverSentIsMadeOnlyIfNothingHasChanged(t *testing.T) {
	t.Parallel()
	for _, ha := range []bool{false, true} {
		w, killed := killedAtWrite(t, pve.GuestSpec{VMID: 201, HA: ha}, toPVE2)
		w.Resume(killed).Done()
		equal(t, "migrations", w.tasks("qmigrate"), 1)
	}
	w, killed := killedAtWrite(t, worker, toPVE2)
	w.must(w.pve.As("root@pam").Stop(201))
	w.Resume(killed).Failed().Untouched().Reads("the migration did not begin: VM 201 (worker) is on pve1, stopped")
}

func TestACopyThatProxmoxCannotMakeOfflineIsRefused(t *testing.T) {
	t.Parallel()
	storages := []pve.Storage{{ID: "tank", Type: pve.ZFS}, {ID: "files", Type: pve.Dir}, {ID: "chain", Type: pve.Dir, VolumeChain: true}}
	w := setting{version: 9, storages: storages, guests: []pve.GuestSpec{
		worker,
		{VMID: 202, CloudInit: "files"},
		{VMID: 203, Disks: on("chain", 8), Snapshots: []string{"monday"}, Stopped: true},
		{VMID: 204, Disks: on("files", 8), Snapshots: []string{"monday"}, Stopped: true},
		{VMID: 205, Disks: on("files", 8), Stopped: true},
	}}.start(t)
	w.Run(it("vm_migrate", `vmid = 201; target = "pve2"; target_storage = "tank"`)).Failed().Untouched().Reads(
		"vm-201-cloudinit, is not copied live, and Proxmox cannot then copy it from lvmthin to zfspool", "!disk-0, is not copied live")
	w.Run(it("vm_migrate", `vmid = 202; target = "pve2"; target_storage = "ceph"`)).Failed().Untouched().Reads("cannot then copy qcow2 from dir to rbd")
	w.Run(it("vm_migrate", `vmid = 203; target = "pve2"`)).Failed().Untouched().Reads("has snapshots: monday", "!while it is off")
	w.Run(it("vm_migrate", `vmid = 204; target = "pve2"; target_storage = "ceph"`)).Failed().Untouched().Reads("cannot then copy qcow2", "!qm disk move")
	w.Run(it("vm_migrate", `vmid = 205; target = "pve2"; target_storage = "ceph"`)).Failed().Untouched().Reads("qm disk move 205 scsi0 STORAGE --delete 1")
	w.Run(it("vm_migrate", `vmid = 204; target = "pve2"`)).Done()
}

func TestWhatAKilledMigrationLeavesIsNamedAndTheNextOneSucceeds(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w := setting{version: version, guests: []pve.GuestSpec{{VMID: 201}}}.start(t)
		w.pve.KillAt(pve.DiskCopy)
		run := w.Run(toPVE2).Failed().Reads("left on pve2: local-lvm:vm-201-disk-0", "A QEMU of this VM is left on pve2")
		again := w.Resume(run).Failed().Untouched().Reads(
			"locked (migrate)", "pve2 still has a QEMU process", "only has the id of the live disk on pve1", "!nothing was changed")

		w.must(w.lab.Host("pve1").Do("qm unlock 201"))
		w.must(w.lab.Host("pve2").Do(regexp.MustCompile(`kill \d+`).FindString(again.Screen)))
		w.Resume(run).Done().Reads("dismiss the mirror job")
		equal(t, "the node", w.guest(201).Node, "pve2")
		equal(t, "migrations", w.tasks("qmigrate"), 2)
	})
}

func TestAResumeWaitsForAMigrationThatStillRuns(t *testing.T) {
	t.Parallel()
	w, killed := killedAtWrite(t, worker, toPVE2)

	// The migration that belay may or may not have sent stands still until belay is seen to wait.
	running, waiting, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	w.pve.At(pve.MemoryCopy, func() {
		close(running)
		<-waiting
	})
	go func() { ended <- w.lab.Host("pve1").Do("qm migrate 201 pve2 --online --with-local-disks") }()
	<-running
	release := sync.OnceFunc(func() { close(waiting) })
	defer release()
	w.Observe = func(e journal.Event) {
		if call, is := e.Body.(*journal.Call); is && call.Op == "poll" {
			release()
		}
	}
	outputs(t, w.Resume(killed).Done(), "node", "pve2", "source", "pve1", "downtime_ms", "48")
	w.must(<-ended)
	equal(t, "migrations", w.tasks("qmigrate"), 1)
}

func TestAMigrationSurvivesAnInterruption(t *testing.T) {
	t.Parallel()
	for name, guest := range map[string]pve.GuestSpec{"plain": worker, "HA": {VMID: 201, HA: true, Disks: on("ceph", 8)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			labsite.Interrupt(t, labsite.Trial{
				Sample: 12,
				World: func(t *testing.T) (*belaytest.Site, *lab.Cluster) {
					w := with(t, guest)
					t.Cleanup(func() { equal(t, "migrations", w.tasks("qmigrate"), 1) })
					return w.Site, w.lab
				},
				Start: func(site *belaytest.Site) *belaytest.Outcome { return site.Run(toPVE2) },
			})
		})
	}
}
