package ceph_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab/ceph"
)

func TestTheTrashProtectsAnImageUntilItExpires(t *testing.T) {
	w := newWorld(t)
	const discard = `rbd -p vmdisks trash rm $(rbd trash ls vmdisks | cut -d" " -f1)`
	w.run("rbd create -s 1G vmdisks/disk && rbd trash mv vmdisks/disk --expires-at '+604800 seconds'", 0)
	w.machine.Clock.Skip(6 * 24 * time.Hour)
	w.run(discard, 1, "Deferment time has not expired")
	w.machine.Clock.Skip(24 * time.Hour)
	w.run("rbd trash ls -l vmdisks", 0, "expired at")
	w.run(discard, 0)
	if left := w.Digest(); left != "" {
		t.Errorf("left: %s", left)
	}
}

func TestAClientWaitsForTheMonitorsForFiveMinutes(t *testing.T) {
	w := newWorld(t)
	w.SetReachable(false)
	start := w.machine.Clock.Now()
	w.run("rbd ls vmdisks", 110)
	if waited := w.machine.Clock.Now().Sub(start); waited < 5*time.Minute {
		t.Errorf("it gave up after %v of simulated time", waited)
	}
	w.SetReachable(true)
	w.run("rbd ls vmdisks", 0)
}

func TestAClientNeedsAMonitorAndItsOwnKey(t *testing.T) {
	w := newWorld(t)
	w.machine.FS.Put("/keys/ceph.client.pve.keyring", w.AddUser("pve"), 0o600)
	w.run("rm /etc/ceph/ceph.conf; rbd ls vmdisks", 2, "unable to get monitor info")
	w.run("rbd -m 127.0.0.1 --id pve ls vmdisks", 13, "unable to find a keyring")
	w.run(`printf '[client]\nkeyring = /keys/$cluster.$name.keyring\n' >/keys/conf; rbd -m 127.0.0.1 -c /keys/conf --id pve ls vmdisks`, 0)
}

func TestWritesAreLoggedAndObserved(t *testing.T) {
	w := newWorld(t)
	w.must(w.Create(pool.Image("disk"), 1<<30))
	before := w.machine.Observed()["ceph"]
	w.run("set -e; for c in info status children 'snap ls'; do rbd $c vmdisks/disk; done; rbd ls -l vmdisks; rbd trash ls vmdisks; ceph -s", 0)
	if changes := w.machine.TakeChanges(); len(changes) > 0 {
		t.Errorf("reading changed %q", changes)
	}
	seen := map[string]bool{before: true}
	for _, write := range []string{"snap create vmdisks/disk@a", "snap protect vmdisks/disk@a", "clone vmdisks/disk@a vmdisks/linked", "trash mv vmdisks/disk"} {
		w.run("rbd "+write, 0)
		state := w.machine.Observed()["ceph"]
		if changes := w.machine.TakeChanges(); len(changes) != 1 || seen[state] {
			t.Errorf("%s: changes %q, state\n%s", write, changes, state)
		}
		seen[state] = true
	}
}

func TestACloneFollowsItsRenamedParent(t *testing.T) {
	w := newWorld(t)
	w.run("set -e; rbd create -s 1G vmdisks/a; rbd snap create vmdisks/a@s; rbd snap protect vmdisks/a@s; rbd clone vmdisks/a@s vmdisks/linked", 0)
	w.must(w.Rename(pool.Image("a"), "base"))
	w.run("rbd info vmdisks/linked", 0, "parent: vmdisks/base@s")
	w.run("rbd info vmdisks/a", 2)
}

func TestStatusFollowsTheChecks(t *testing.T) {
	w := newWorld(t)
	w.run("ceph status -f json", 0, `"status":"HEALTH_OK"`, `"num_up_osds":3`, `"active+clean"`)
	down := ceph.Check{Code: "OSD_DOWN", Severity: ceph.Warn, Summary: "1 osds down", Detail: []string{"osd.2 is down"}}
	w.SetHealth(ceph.Check{Code: "OSD_FULL", Severity: ceph.Err, Summary: "1 full osd(s)"}, down, ceph.Check{Code: "PG_DEGRADED"})
	w.run("ceph status -f json", 0, `"status":"HEALTH_ERR"`, `"num_up_osds":2`, `"active+undersized+degraded"`)
	down.Muted = true
	w.SetHealth(down)
	w.run("ceph health -f json", 0, `"status":"HEALTH_OK"`, `"muted":true`)
}
