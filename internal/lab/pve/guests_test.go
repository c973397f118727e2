package pve_test

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

func TestAHostIsItsGuest(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Config: map[string]string{"onboot": "1"}})
	w.run("qm start 201", 255, "VM 201 already running")
	for _, step := range []struct {
		command string
		up      bool
	}{{"qm shutdown 201", false}, {"qm stop 201", false}, {"qm start 201", true}, {"qm reboot 201", true}} {
		w.run(step.command, 0)
		w.equal(w.hostIsUp(), step.up)
	}
	w.lab.Host("pve1").PowerOff()
	w.equal(w.hostIsUp(), false)
	w.lab.Host("pve1").Reboot()
	w.equal([]any{w.hostIsUp(), w.lab.Host("w1").Boots()}, []any{true, 4})

	w.ok(w.IgnoreShutdown(201))
	w.run("qm shutdown 201 --timeout 5", 255, "VM quit/powerdown failed - got timeout")
	w.run("qm shutdown 201 --forceStop 1; qm list", 0, "201 w1                   stopped    2048")

	inventory, err := os.ReadFile(w.lab.Inventory())
	w.ok(err)
	w.equal(strings.Contains(strings.Join(strings.Fields(string(inventory)), " "), `cluster = "prod" vars = { vmid = 201 }`), true)
}

func TestSettings(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{CloudInit: "local-lvm"})
	const config = "/nodes/pve1/qemu/201/config"
	digest := get[object](w, config)["digest"].(string)
	w.run("qm set 201 --memory 4096 --nameserver '192.0.2.53 192.0.2.54' --digest "+digest, 0, "update VM 201: -memory 4096")
	w.run("qm set 201 --cores 8 --digest "+digest, 255, "checksum mismatch")
	w.equal(len(w.Tasks()), 0)
	w.equal([]any{get[object](w, config)["memory"], get[object](w, config+" --current 1")["memory"]}, []any{"4096", "2048"})
	w.run("cat /etc/pve/qemu-server/201.conf", 0, "\n[PENDING]\nmemory: 4096\n")
	w.equal(w.guest(201).Generated["nameserver"], "")
	w.run("qm cloudinit update 201", 0)
	w.equal(w.guest(201).Generated["nameserver"], "192.0.2.53 192.0.2.54")
	w.run("qm set 201 --delete nameserver && qm reboot 201", 0)
	w.equal([]any{w.guest(201).MemoryMiB, len(w.guest(201).Generated), w.Nodes()[0].UsedMiB}, []any{4096, 0, 6144})

	w.run("qm resize 201 scsi0 40G; qm resize 201 scsi0 40G; qm resize 201 scsi0 +8G; qm config 201", 0, "scsi0: local-lvm:vm-201-disk-0,size=48G")
	w.run("qm set 201 --scsi1 ceph:8 && qm set 201 --delete scsi1 && qm config 201", 0, "unused0: ceph:vm-201-disk-0")
	w.run("qm set 201 --lock backup; qm set 201 --cores 1", 255, "VM is locked (backup)")
	w.run("qm unlock 201 && qm unlock 201 && qm set 201 --cores 1", 0)
}

func TestCloneAndDestroy(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{}, pve.GuestSpec{VMID: 9000, Node: "pve1", Template: true, Disks: on("ceph"), CloudInit: "ceph"})
	w.run("qm clone 9000 101 --storage files", 255, "not allowed for linked clones")
	w.run("qm clone 201 101 --target pve2", 2, "VM uses local storage")
	w.run("qm clone 9000 201", 2, "config file already exists")
	w.run("qm clone 9000 101 --name a --target pve2 && qm clone 9000 102 --full 1 --storage files", 0)
	linked, template := w.guest(101), w.guest(9000)
	w.equal([]string{linked.Node, linked.Disks[0].Volume, w.guest(102).Disks[0].Volume}, []string{"pve2", "ceph:base-9000-disk-0/vm-101-disk-0", "files:102/vm-102-disk-0.qcow2"})
	w.equal([]bool{linked.Template, linked.UUID == template.UUID, linked.Config["net0"] == template.Config["net0"]}, []bool{false, false, false})
	w.ok(w.AddVolume(pve.Volume{ID: "ceph:vm-103-cloudinit", Bytes: 4 << 20}))
	w.run("qm clone 9000 103", 255, "(17) File exists")
	w.equal(len(w.Guests()), 4)

	w.run("qm destroy 9000", 255, "base volume 'ceph:base-9000-disk-0' is still in use by linked cloned")
	w.run("qm destroy 201", 25, "VM 201 is running - destroy failed")
	w.run("qm set 102 --protection 1; qm destroy 102", 255, "protection mode enabled")
	w.run("qm set 102 --protection 0; qm destroy 102", 0)
	w.equal(w.volumes("pve1"), []string{"local-lvm:vm-201-disk-0"})
	w.ok(w.SetStorageOnline("pve2", "ceph", false))
	w.on("pve2", "qm destroy 101", 0, "Could not remove disk 'ceph:base-9000-disk-0/vm-101-disk-0', check manually")
	w.equal([]any{len(w.Guests()), slices.Contains(w.volumes(""), linked.Disks[0].Volume)}, []any{2, true})
}

func TestARecreatedGuestIsAnother(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	api, old := w.As("terraform@pve"), w.guest(201)
	w.ok(api.Stop(201))
	w.ok(api.Destroy(201))
	w.ok(api.Create(pve.GuestSpec{VMID: 201, Node: "pve2"}))
	w.ok(api.MoveDisk(201, "scsi0", "tank"))
	w.ok(api.Migrate(201, pve.MigrateOptions{Target: "pve3", Online: true, WithLocalDisks: true}))
	w.equal([]any{w.guest(201).UUID == old.UUID, w.volumes("pve2"), w.volumes("pve3")}, []any{false, []string{}, []string{"tank:vm-201-disk-0"}})
	var history []string
	for _, task := range w.Tasks() {
		history = append(history, task.Node+" "+task.Type)
		w.equal([]any{task.User, task.VMID, task.Status}, []any{"terraform@pve", 201, "OK"})
	}
	w.equal(history, []string{"pve1 qmstop", "pve1 qmdestroy", "pve2 qmcreate", "pve2 qmstart", "pve2 qmmove", "pve2 qmigrate"})
	w.equal(api.Create(pve.GuestSpec{VMID: 201, Node: "pve1"}).Error(), "unable to create VM 201 - VM 201 already exists on node 'pve3'")
}

func TestEqualHistoriesLeaveEqualSnapshots(t *testing.T) {
	a, b := newWorld(t, pve.GuestSpec{}), newWorld(t, pve.GuestSpec{})
	a.run("pvesh get /cluster/resources --output-format json; qm list; pvesm status; sleep 1000", 0)
	a.equal(a.lab.Host("pve1").Writes(), []string{})
	a.run("qm start 201", 255)
	for _, w := range []world{a, b} {
		w.run("qm clone 201 202 && "+liveMove, 0)
	}
	for _, m := range a.lab.Hosts() {
		a.equal(m.Snapshot(), b.lab.Host(m.Name()).Snapshot())
	}
	a.equal(a.lab.Host("pve2").Writes(), []string{"allocate local-lvm:vm-201-disk-0", "await guest 201", "receive guest 201", "unlock guest 201"})
	for _, change := range []string{"qm suspend 201", "qm set 201 --tags a", "pvesm free local-lvm:vm-201-disk-0"} {
		before := a.lab.Host("pve2").Snapshot()
		a.on("pve2", change, 0)
		after := a.lab.Host("pve2").Snapshot()
		const file = "/etc/pve/nodes/pve2/qemu-server/201.conf"
		a.equal(before["proxmox"] != after["proxmox"] || before[file] != after[file], true)
	}
}

func TestOnlyOneOfManyMigrationsRuns(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	statuses := make([]int, 6)
	var all sync.WaitGroup
	for i := range statuses {
		all.Go(func() { statuses[i] = w.lab.Host("pve1").Run(liveMove).ExitCode })
		all.Go(func() { w.lab.Host("pve2").Snapshot() })
	}
	all.Wait()
	w.equal([]any{len(slices.DeleteFunc(statuses, func(s int) bool { return s != 0 })), w.where()}, []any{1, onTarget})
}

func TestMistakenSpecs(t *testing.T) {
	for want, spoil := range map[string]func(*lab.Options){
		"no model of Proxmox VE 6":   func(o *lab.Options) { o.Hosts[0].Proxmox.Version = 6 },
		"which does not exist":       func(o *lab.Options) { o.Hosts[3].VMID = 202 },
		"cannot be a guest too":      func(o *lab.Options) { o.Hosts[0].VMID = 202 },
		"no such cluster node":       func(o *lab.Options) { o.Proxmox.Guests[0].Node = "pve9" },
		"storage 'x' does not exist": func(o *lab.Options) { o.Proxmox.Guests[0].Disks = on("x") },
	} {
		o := options(8, pve.GuestSpec{})
		o.Dir = t.TempDir()
		spoil(&o)
		if _, err := lab.Start(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
