package pve_test

import (
	"testing"

	"github.com/belay-run/belay/internal/lab/ceph"
	"github.com/belay-run/belay/internal/lab/pve"
)

var pool = ceph.Place{Pool: "vms"}

func (w world) image(name string) ceph.Image {
	w.Helper()
	image, err := w.Ceph().Open(pool.Image(name))
	w.ok(err)
	return image
}

func TestStoragesArePlacesInCeph(t *testing.T) {
	o := options(8, pve.GuestSpec{Disks: []pve.Disk{{Storage: "ceph"}, {Storage: "far"}}})
	o.Proxmox.Storages = append(o.Proxmox.Storages,
		pve.Storage{ID: "alias", Type: pve.RBD, Pool: "vms"},
		pve.Storage{ID: "far", Type: pve.RBD, Pool: "vms", Namespace: "lab", Username: "pve", MonHosts: []string{"192.0.2.21", "192.0.2.22"}})
	w := start(t, o)
	w.run("cat /etc/pve/storage.cfg", 0, "\tmonhost 192.0.2.21 192.0.2.22\n\tnamespace lab\n\tpool vms\n\tusername pve\n")
	w.run("qm set 201 --scsi2 alias:1", 0)
	w.equal(w.volumes(""), []string{"alias:vm-201-disk-0", "alias:vm-201-disk-1", "ceph:vm-201-disk-0", "ceph:vm-201-disk-1", "far:vm-201-disk-0"})
	w.equal(w.on("pve2", "rbd -p vms --namespace lab -m 192.0.2.21 -n client.pve --keyring /etc/pve/priv/ceph/far.keyring ls", 0), "vm-201-disk-0\n")

	w.run("rbd -p vms trash mv vm-201-disk-1; qm stop 201; qm start 201", 255, "volume 'alias:vm-201-disk-1' does not exist")
	w.ok(w.Ceph().Break(pool.Image("vm-201-disk-0")))
	w.run("pvesm list ceph", 255, "listing images failed")
	w.Ceph().SetReachable(false)
	w.run("pvesm list far", 110, "Connection timed out")
}

func TestOnlyRunningGuestsWatch(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph"), Config: map[string]string{"unused0": "ceph:vm-201-disk-1"}})
	watchers := func() int { return len(w.image("vm-201-disk-0").Watchers) }
	w.equal([]int{watchers(), len(w.image("vm-201-disk-1").Watchers)}, []int{1, 0})
	w.run("qm stop 201", 0)
	w.equal(watchers(), 0)
	w.run("qm start 201", 0)
	w.lab.Host("pve1").PowerOff()
	w.Settle()
	w.equal(watchers(), 1)
	w.sleep(ceph.WatchTimeout)
	w.equal(watchers(), 0)
}

func TestEverySectionRefersToVolumes(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{
		Disks: on("ceph"), Pending: map[string]string{"scsi2": "ceph:vm-201-disk-2"},
		Snapshots: []string{"old"}, SnapshotOnly: map[string]string{"scsi1": "ceph:vm-201-disk-1", "vmstate": "ceph:vm-201-state-old"},
	})
	w.on("pve3", "cat /etc/pve/nodes/pve1/qemu-server/201.conf", 0, "[PENDING]\nscsi2: ceph:vm-201-disk-2\n\n[old]\n", "vmstate: ceph:vm-201-state-old\n")
	w.run("qm config 201 | grep disk-1", 1)
	w.equal(len(w.image("vm-201-disk-1").Snapshots), 1)
	w.run("qm stop 201; qm destroy 201", 0)
	w.equal(w.volumes(""), []string{})
}

func TestLinkedClonesHoldTheirBase(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{}, pve.GuestSpec{VMID: 9000, Node: "pve1", Disks: on("ceph"), Template: true},
		pve.GuestSpec{VMID: 110, Node: "pve1", LinkedTo: 9000, Stopped: true})
	w.run("qm clone 9000 111", 0, "clone base-9000-disk-0: base-9000-disk-0 snapname __base__ to vm-111-disk-0")
	w.equal(w.volumes(""), []string{"ceph:base-9000-disk-0", "ceph:base-9000-disk-0/vm-110-disk-0", "ceph:base-9000-disk-0/vm-111-disk-0"})
	w.equal(w.image("vm-110-disk-0").Parent.Snapshot, "__base__")
	w.run("qm destroy 9000", 255, "still in use by linked cloned")
	w.run("qm destroy 110; qm destroy 111; qm destroy 9000", 0)
	w.equal(w.volumes(""), []string{})
}

func TestWhatUnfinishedWorkLeaves(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph")})
	api, spec := w.As("terraform@pve"), pve.GuestSpec{VMID: 202, Node: "pve1", Disks: on("ceph"), CloudInit: "ceph"}
	w.ok(api.AbandonCreate(spec))
	w.equal(w.run("cat /etc/pve/qemu-server/202.conf", 0), "lock: create\n")
	w.has(w.row("/nodes/pve1/tasks", "type", "qmcreate"), object{"id": "202", "status": "unexpected status"})
	w.equal(api.Create(spec).Error(), "unable to create VM 202 - VM 202 already exists on node 'pve1'")
	w.run("qm destroy 202", 255, "VM is locked (create)")
	w.run("qm unlock 202; qm destroy 202", 0)
	w.equal(api.Create(spec).Error(), "unable to create VM 202 - rbd create 'vm-202-cloudinit' error: rbd: create error: (17) File exists")
	w.equal(w.volumes(""), []string{"ceph:vm-201-disk-0", "ceph:vm-202-cloudinit", "ceph:vm-202-disk-0"})

	finish, err := api.BeginClone(201, pve.CloneOptions{VMID: 203})
	w.ok(err)
	w.ok(api.AbandonClone(201, pve.CloneOptions{VMID: 204}))
	w.has(w.row("/nodes/pve1/tasks --source active", "type", "qmclone"), object{"id": "201"})
	w.equal(w.run("cat /etc/pve/qemu-server/203.conf", 0), "# qmclone temporary file\nlock: clone\n")
	finish()
	w.equal([]string{w.guest(203).Lock, w.guest(204).Lock}, []string{"", "clone"})
}
