package pve_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab/pve"
)

const vms = "/cluster/resources --type vm"

func TestStatisticsLagAndExpire(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{}, pve.GuestSpec{VMID: 202, Name: "far", Node: "pve3"}, pve.GuestSpec{VMID: 300, Node: "pve2", Container: true})
	w.has(w.row(vms, "vmid", 300.0), object{"id": "lxc/300", "type": "lxc"})
	stale := 0
	for range 3 { // a broadcast may fall between one command and the next
		w.run("qm stop 201", 0)
		if w.row(vms, "vmid", 201.0)["status"] == "running" {
			stale++
		}
		w.run("qm start 201; sleep 11", 0)
	}
	w.equal(stale > 0, true)

	w.lab.Host("pve3").PowerOff()
	w.sleep(time.Minute)
	w.has(w.row(vms, "vmid", 202.0), object{"status": "running", "name": "far", "maxmem": 2.0 * gib, "template": 0.0})
	w.has(w.row("/cluster/resources --type node", "node", "pve3"), object{"status": "offline", "maxmem": 64.0 * gib, "mem": nil})
	w.sleep(5 * time.Minute)
	w.equal(w.row(vms, "vmid", 202.0), object{"id": "qemu/202", "type": "qemu", "vmid": 202.0, "node": "pve3", "status": "unknown"})
	w.has(w.row("/cluster/resources --type storage", "id", "storage/pve3/ceph"), object{"status": "unknown", "shared": 1.0, "disk": nil})
	w.has(w.row("/cluster/resources --type storage", "id", "storage/pve1/fast"), object{"status": "available", "maxdisk": 1024.0 * gib})
	w.run("pvesh get /nodes/pve3/status --output-format json", 255, "proxy handler failed")
	w.run("cat /etc/pve/nodes/pve3/qemu-server/202.conf /etc/pve/.members", 0, "name: far", `"pve3": { "id": 3, "online": 0`)
}

func TestQuorum(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	quorate := func() any { return w.row("/cluster/status", "type", "cluster")["quorate"] }
	w.LoseQuorum()
	w.equal(quorate(), 0.0)
	w.run(liveMove, 2, "cluster not ready - no quorum?")
	w.run("qm set 201 --onboot 1", 2, "Permission denied")
	w.run("pvesh get /nodes/pve1/qemu/201/migrate --output-format json", 2, "no quorum?")
	w.RegainQuorum()
	w.lab.Host("pve2").PowerOff()
	w.run("pvecm status", 0, "Quorate:          Yes")
	w.lab.Host("pve3").PowerOff()
	w.run("pvecm status", 2, "Quorate:          No", "2 Activity blocked")
	w.lab.Host("pve3").Reboot()
	w.equal(quorate(), 1.0)

	o := options(8, pve.GuestSpec{})
	o.Hosts = o.Hosts[:1]
	alone := start(t, o)
	alone.equal(len(get[[]object](alone, "/cluster/status")), 1)
	alone.has(alone.row("/cluster/status", "type", "node"), object{"nodeid": 0.0, "local": 1.0})
	alone.run("pvecm status", 255, "is this node part of a cluster?")
}

func TestVersionsAnswerDifferently(t *testing.T) {
	nodes := object{"pve2": object{"unavailable_storages": []any{"fast"}}, "pve3": object{"unavailable_storages": []any{"fast"}}}
	for version, want := range map[int]struct {
		memory, free, available, refused any
		heading                          string
		resize                           int
	}{
		7: {2048.0, 60.0 * gib, nil, nil, " Total  ", 255},
		8: {"2048", 59.0 * gib, nil, nodes, " Total  ", 0},
		9: {"2048", 59.0 * gib, 60.0 * gib, nodes, "Total (KiB)", 0},
	} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			w := start(t, options(version, pve.GuestSpec{Disks: on("fast"), Snapshots: []string{"old"}}))
			w.has(get[object](w, "/nodes/pve1/qemu/201/config"), object{"memory": want.memory, "cores": 2.0, "snaptime": nil, "sockets": nil})
			status := get[object](w, "/nodes/pve1/status")
			w.has(status["memory"].(object), object{"used": 4.0 * gib, "free": want.free, "available": want.available})
			w.has(status, object{"cpu": 0.0, "loadavg": []any{"0.42", "0.37", "0.31"}})
			checks := get[object](w, "/nodes/pve1/qemu/201/migrate")
			w.has(checks, object{"running": 1.0, "not_allowed_nodes": want.refused})
			w.has(checks["local_disks"].([]any)[0].(object), object{"volid": "fast:vm-201-disk-0", "size": 32.0 * gib, "referenced_in_snapshot": object{"old": 1.0}})
			w.run("pvesm status", 0, want.heading)
			w.run("qm resize 201 scsi0 1G", want.resize, "shrinking disks is not supported")
		})
	}
}

func TestAllowedNodesProveLittle(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Bridge: "vmbr9"})
	w.lab.Host("pve3").PowerOff()
	w.has(get[object](w, "/nodes/pve1/qemu/201/migrate --target pve2"),
		object{"allowed_nodes": []any{"pve2", "pve3"}, "not_allowed_nodes": object{"pve2": object{}, "pve3": object{}}})
}

func TestTaskLists(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	api := w.As("terraform@pve!ci")
	end, err := api.Occupy(201, "vzdump")
	w.ok(err)
	w.equal(get[[]object](w, "/nodes/pve1/tasks"), []object{})
	running := w.row("/nodes/pve1/tasks --source active", "type", "vzdump")
	w.has(running, object{"status": "RUNNING", "saved": "0", "endtime": nil, "id": "201", "user": "terraform@pve", "tokenid": "ci"})
	w.has(w.row("/cluster/tasks", "type", "vzdump"), object{"status": nil})
	upid := running["upid"].(string)
	w.equal(regexp.MustCompile(`^UPID:pve1(:[0-9A-F]{8}){3}:vzdump:201:terraform@pve!ci:$`).MatchString(upid), true)
	end()
	w.has(get[object](w, "/nodes/pve1/tasks/"+upid+"/status"), object{"status": "stopped", "exitstatus": "OK"})
	w.equal(get[[]object](w, "/nodes/pve1/tasks/"+upid+"/log"), []object{{"n": 1.0, "t": "TASK OK"}})

	w.ok(api.Clone(201, pve.CloneOptions{VMID: 202}))
	for range 60 {
		w.ok(api.Stop(202))
	}
	w.has(w.row("/nodes/pve1/tasks --typefilter qmclone", "status", "OK"), object{"id": "201"})
	for path, count := range map[string]int{"/nodes/pve1/tasks": 50, "/nodes/pve1/tasks --limit 99 --vmid 202": 60, "/cluster/tasks": 25, "/nodes/pve2/tasks": 0} {
		w.equal(len(get[[]object](w, path)), count)
	}
}

func TestStorageListings(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph")}, pve.GuestSpec{VMID: 300, Node: "pve2", Container: true, Disks: on("ceph")})
	w.ok(w.AddVolume(pve.Volume{ID: "ceph:csi-vol-1", Bytes: gib}))
	w.equal(get[[]object](w, "/nodes/pve3/storage/ceph/content"), []object{
		{"volid": "ceph:vm-201-disk-0", "name": "vm-201-disk-0", "parent": nil, "format": "raw", "content": "images", "size": 32.0 * gib, "vmid": 201.0},
		{"volid": "ceph:vm-300-disk-0", "name": "vm-300-disk-0", "parent": nil, "format": "raw", "content": "rootdir", "size": 32.0 * gib, "vmid": 300.0},
	})
	w.equal(w.run("pvesm list ceph --vmid 201", 0), "Volid              Format Type          Size VMID\nceph:vm-201-disk-0 raw    images 34359738368 201\n")
	w.has(w.row("/nodes/pve2/storage", "storage", "fast"), object{"enabled": 0.0, "active": 0.0})
	w.has(w.row("/nodes/pve2/storage", "storage", "ceph"), object{"active": 1.0, "used": 65.0 * gib})
	w.run("cat /etc/pve/storage.cfg", 0, "rbd: ceph\n\tcontent images,rootdir\n\tkrbd 0\n\tpool vms\n\n", "lvmthin: off\n\tdisable\n", "\tnodes pve1\n")

	w.run("pvesm free ceph:vm-201-disk-0", 0, "image still has watchers")
	w.run("qm stop 201; pvesm free ceph:vm-201-disk-0", 0, "Removed volume 'ceph:vm-201-disk-0'")
	w.run("pvesm free ceph:vm-201-disk-0", 0, "No such file or directory")
	w.ok(w.SetStorageOnline("pve1", "ceph", false))
	w.run("pvesm list ceph", 255, "not online")
	w.run("pvesm status --storage ceph", 0, "inactive")
}

func TestWhatIsNotModelledFails(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	for command, want := range map[string]string{
		"qm snapshot 201 a":                     "unknown command",
		"qm start 201 --fast":                   "Unknown option: fast",
		"qm set 201 --colour red":               "Unknown option: colour",
		"qm set 201 --cores many":               "type check",
		"qm status":                             "not enough arguments",
		"pvesh delete /nodes":                   "unknown command",
		"pvesh get /nodes":                      "needs --output-format json",
		"pvesh get /pools --output-format json": "No 'get' handler defined for '/pools'",
		"pvesh get /cluster/status --vmid 201 --output-format json":   "Unknown option: vmid",
		"pvesh get /cluster/resources --type ct --output-format json": "enumeration",
	} {
		w.run(command, failure, want)
	}
	w.run("rm /etc/pve/qemu-server/201.conf", 1)
}
