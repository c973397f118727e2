package pve_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab/pve"
)

const (
	lockPath = "/etc/pve/priv/lock/storage-ceph"
	expire   = "touch -c -d @0 " + lockPath
	describe = "stat -c '%F %Y' " + lockPath
	timedOut = "cfs-lock 'storage-ceph' error: got lock request timeout"
	newDisk  = "qm set 201 --scsi1 ceph:1"
)

func (w world) locked() bool { return slices.Contains(w.Locks(), "storage-ceph") }

func TestALockExpiresOnlyWhenOldAndAsked(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	w.LeaveLock("ceph")
	seen := w.on("pve2", describe, 0, "directory ")
	w.run("rm -f "+lockPath, 1, "Is a directory")
	w.run(newDisk, 255, timedOut)
	w.run(expire+"; sleep 5; "+describe, 0, "setting times of '"+lockPath+"': Permission denied", seen)

	w.sleep(time.Hour)
	w.equal(w.run(describe, 0), seen)
	w.RestartFileSystem()
	w.run(expire+"; sleep 121; "+describe, 0, seen)
	w.run(expire, 1, "Permission denied")
	w.on("pve3", "sleep 2; "+describe, 1, "No such file")
	w.equal(w.Locks(), []string{"ha_agent_pve1_lock", "ha_agent_pve2_lock", "ha_agent_pve3_lock", "ha_manager_lock"})
}

func TestAWaiterExpiresAnOldLock(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	w.LeaveLock("ceph")
	w.run("sleep 100; touch "+lockPath+"; sleep 100; "+newDisk, 255, timedOut)
	w.run("sleep 21; "+newDisk, 0)
	w.equal(w.locked(), false)
}

func TestTouchWithoutNoCreateBlocksForGood(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	w.run(expire, 0)
	w.equal(w.locked(), false)
	w.run("touch -d @0 "+lockPath+"; sleep 1000; "+expire+"; sleep 5; "+describe, 0, "regular empty file 0")
	w.run(newDisk, 255, timedOut)
	w.on("pve2", "rm "+lockPath, 0)
	w.run(newDisk, 0)
}

func TestALiveLockNeverExpiresButCanBeRemoved(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{Disks: on("ceph"), Stopped: true})
	defer w.HoldLock("ceph")()
	first := w.run(describe, 0)
	w.run("sleep 300; "+expire+"; touch -c -d @0 /etc/pve/priv/lock/ha_manager_lock; sleep 5", 0)
	if w.run(describe, 0) == first {
		t.Error("the lock's time has not moved")
	}
	w.equal(len(w.Locks()), 5)
	w.run("pvesm free ceph:vm-201-disk-0", 0, "trying to acquire cfs lock 'storage-ceph' ...", timedOut)
	w.run("qm destroy 201", 0, "Could not remove disk 'ceph:vm-201-disk-0', check manually: "+timedOut)
	w.equal(w.volumes(""), []string{"ceph:vm-201-disk-0"})

	w.LoseQuorum()
	w.run("rmdir "+lockPath, 1, "Permission denied")
	w.RegainQuorum()
	w.run("rmdir "+lockPath, 0)
	w.equal(w.locked(), false)
}

func TestAStuckProcessIsListed(t *testing.T) {
	w := newWorld(t, pve.GuestSpec{})
	end, err := w.Hang("pve2", "/usr/bin/rbd", "rm", "vm-201-disk-0")
	w.ok(err)
	w.on("pve2", "sleep 90; ps -eo etimes=,args= | grep '^9[0-9] */usr/bin/rbd rm vm-201-disk-0'", 0)
	w.run("pgrep -x rbd", 1)
	end()
	w.on("pve2", "pgrep -x rbd", 1)
}
