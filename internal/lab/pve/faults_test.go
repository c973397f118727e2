package pve_test

import (
	"testing"

	"github.com/belay-run/belay/internal/lab/pve"
)

func TestKilledMigrationLeavesItsMirrorJob(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("files"), CloudInit: "files"})
	w.KillAt(pve.DiskCopy)
	w.run(liveMove, 255, "got unexpected control message")
	w.equal(w.where(), "pve1 running lock=migrate volumes=2/2 strays=0/1")
	w.equal(w.volumes("pve2"), w.volumes("pve1"))
	w.on("pve2", "ps -e -o args=", 0, "-incoming")

	w.on("pve2", "kill $(cat /run/qemu-server/201.pid); for v in cloudinit disk-0; do pvesm free files:201/vm-201-$v.qcow2; done", 0)
	w.run("qm unlock 201; echo block_job_cancel drive-scsi0 | qm monitor 201", 0)
	w.on("pve2", "pvesh create /nodes/pve1/qemu/201/monitor --command 'info block-jobs'", 0, "Type mirror, device drive-scsi0: ")
	w.run(liveMove, 255, "Job ID 'drive-scsi0' already in use")
	w.run("echo info block-jobs | qm monitor 201", 0, "No active jobs")
	w.run(liveMove, 0)
	w.equal(w.where(), "pve2 running lock= volumes=0/2 strays=0/0")
}

func TestQcow2CloudInitDriveCannotGoToRBD(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("files"), CloudInit: "files"})
	w.run(liveMove+" --targetstorage files:ceph", 255, "failed - unsupported format 'qcow2' for storage type rbd", "migration aborted")
	w.equal(w.where(), "pve1 running lock= volumes=2/0 strays=0/0")
}

func TestReadsWhileCephIsDown(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph")})
	w.Ceph().SetReachable(false)
	for path, status := range map[string]int{
		"storage/ceph/content": 124, "storage": 0, "storage/files/content": 0, "qemu/201/status/current": 0, "qemu/201/migrate": 0,
	} {
		w.run("timeout 120 pvesh get /nodes/pve1/"+path+" --output-format json", status)
	}
	w.run("pvesh get /nodes/pve1/storage/ceph/status --output-format json", 0, `"active":0`, "got timeout")
	w.run("pvesm list ceph", 110, "Connection timed out")
}

func TestHungStorage(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph")})
	release := w.HangStorage("ceph")
	w.run("timeout 0.05 pvesm list ceph", 124)
	release()
	w.run("pvesm list ceph", 0, "vm-201-disk-0")
}

func TestDiskReassignmentAndImport(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph"), Stopped: true})
	finish, err := w.As("root@pam").BeginImport(pve.GuestSpec{VMID: 203, Node: "pve1", Disks: on("ceph")})
	w.ok(err)
	w.equal([]string{w.guest(203).Lock, w.lastTask().Type, w.lastTask().Status}, []string{"create", "qmcreate", ""})
	finish()

	w.run("qm disk move 201 scsi0 --target-vmid 203 --target-disk scsi1", 0)
	w.equal(w.row("/nodes/pve1/tasks", "type", "qmmove")["id"], "201-scsi0>203-scsi1")
	w.equal(w.volumes(""), []string{"ceph:vm-203-disk-0", "ceph:vm-203-disk-1"})
	w.equal(w.guest(203).Config["scsi1"], "ceph:vm-203-disk-1,size=32G")
}

func TestLINSTORAndVolumeChains(t *testing.T) {
	o := options(9, pve.GuestSpec{Disks: on("chain"), Snapshots: []string{"s1"}, Stopped: true}, pve.GuestSpec{VMID: 300, Node: "pve1", Disks: on("linstor"), Stopped: true})
	o.Proxmox.Storages = []pve.Storage{{ID: "linstor", Type: pve.LINSTOR}, {ID: "chain", Type: pve.LVM, VolumeChain: true}}
	w := start(t, o)
	w.run("qm config 300; qm config 201; cat /etc/pve/storage.cfg", 0, "linstor:pm-", "_300,size=32G", "chain:vm-201-disk-0.qcow2", "drbd: linstor", "\tsnapshot-as-volume-chain 1\n")
	w.run("qm migrate 201 pve2", 255, "non-migratable snapshot exists")
	w.equal(w.row("/nodes/pve2/storage/linstor/content", "format", "raw")["vmid"], 300.0)
	w.run("qm destroy 300", 0)
	w.equal(w.volumes(""), []string{})
}
