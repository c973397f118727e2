package debris_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab/pve"
)

// lockedYard has a lock on vmdisks whose holder died some time ago.
func lockedYard(t *testing.T, age time.Duration) yard {
	t.Helper()
	y := newYard(t, pve.Spec{Guests: []pve.GuestSpec{{VMID: 101}}}, "storage_unlock:vmdisks")
	y.pve.LeaveLock("vmdisks")
	y.must(y.lab.Clock().Sleep(t.Context(), age))
	return y
}

func (y yard) clearLock() *belaytest.Outcome { return y.Run("clear-stale-lock", "storage=vmdisks") }

// locked also requires that the locks of HA are all there.
func (y yard) locked(want bool) {
	y.t.Helper()
	locks := []string{"ha_agent_pve1_lock", "ha_agent_pve2_lock", "ha_agent_pve3_lock", "ha_manager_lock"}
	if want {
		locks = append(locks, "storage-vmdisks")
	}
	if got := y.pve.Locks(); !slices.Equal(got, locks) {
		y.t.Errorf("the locks are %v, want %v", got, locks)
	}
}

func TestStorageUnlockReleasesAStaleLockOnlyWithItsOwnApproval(t *testing.T) {
	t.Parallel()
	y := lockedYard(t, time.Hour)
	y.until(y.pve.As("root@pam").Occupy(101, "vncproxy"))
	y.until(y.pve.Hang("pve2", "/usr/bin/perl", "-T", "/usr/sbin/qm", "vncproxy", "101"))
	y.until(y.pve.Hang("pve3", "mysql", "--password=hunter2", "rbd"))
	y.untouched(y.Plan("clear-stale-lock", "storage=vmdisks"), "release the lock on vmdisks")

	y.Control.Approve = nil
	paused := y.clearLock().Is(journal.RunPaused)
	y.untouched(paused, "--approve storage_unlock:vmdisks")
	y.Control.Approve = []string{"storage_unlock:vmdisks"}
	y.Resume(paused).Done().Hides("hunter2")
	y.locked(false)
	y.untouched(y.clearLock().Done(), "vmdisks is not locked")
}

func TestStorageUnlockWatchesAYoungLock(t *testing.T) {
	t.Parallel()
	y := lockedYard(t, 30*time.Second)
	y.untouched(y.Plan("clear-stale-lock", "storage=vmdisks"), "release the lock on vmdisks", "not proven stale yet")
	y.clearLock().Done()
	y.locked(false)
}

func TestStorageUnlockOutlastsARestartOfTheFileSystem(t *testing.T) {
	t.Parallel()
	y := lockedYard(t, time.Hour)
	y.pve.RestartFileSystem()
	y.clearLock().Done()
	y.locked(false)
}

func TestStorageUnlockRefusesWhatItCannotProveStale(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		given func(yard)
		says  string
	}{
		"holders take turns": {func(y yard) { y.pve.HoldLock("vmdisks") }, "is live: it was taken again"},
		"a task on another node": {
			func(y yard) { y.until(y.pve.As("terraform@pve").Occupy(101, "qmclone")) }, "the task qmclone 101, of terraform@pve, runs on pve2",
		},
		"a stuck rbd":   {func(y yard) { y.until(y.pve.Hang("pve3", "/usr/bin/rbd", "rm", "x")) }, "rbd (process"},
		"a stuck pvesm": {func(y yard) { y.until(y.pve.Hang("pve2", "/usr/bin/perl", "-T", "/usr/sbin/pvesm", "free", "x")) }, "pvesm (process"},
		"a node is off": {func(y yard) { y.powerOff("pve3") }, "pve3 is offline"},
		"no quorum":     {func(y yard) { y.pve.LoseQuorum() }, "has no quorum"},
		"a task begins after the approval": {func(y yard) {
			onEvent[journal.Intent](y, func() { y.until(y.pve.As("root@pam").Occupy(101, "qmmove")) })
		}, "the task qmmove 101"},
		"a plain file": {func(y yard) {
			y.Run(yardStep("command", `on = "pve1"; run = "cd /etc/pve/priv/lock && rmdir storage-vmdisks && touch storage-vmdisks"`)).Done()
		}, "is no directory"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			y := lockedYard(t, time.Hour)
			c.given(y)
			y.untouched(y.clearLock().Failed(), c.says)
			y.locked(true)
		})
	}
}

func TestStorageUnlockAtTheLastMoment(t *testing.T) {
	t.Parallel()
	t.Run("a lock that goes is not made again", func(t *testing.T) {
		y := lockedYard(t, time.Hour)
		onEvent[journal.WriteStarted](y, func() { y.pve.HoldLock("vmdisks")() })
		y.clearLock().Done()
		y.locked(false)
	})
	t.Run("a new holder keeps its lock", func(t *testing.T) {
		y := lockedYard(t, time.Hour)
		onEvent[journal.WriteStarted](y, func() { y.pve.HoldLock("vmdisks") })
		y.clearLock().Done()
		y.locked(true)
	})
}

func TestStorageUnlockWithNoLock(t *testing.T) {
	t.Parallel()
	y := newYard(t, pve.Spec{Guests: []pve.GuestSpec{{VMID: 101}}})
	y.until(y.pve.As("terraform@pve").Occupy(101, "qmclone"))
	y.untouched(y.clearLock().Done(), "the task qmclone 101", "may compete for the storage")
	y.untouched(y.Run("clear-stale-lock", "storage=local-lvm").Done(), "only a live process can hold")
	y.untouched(y.Run("clear-stale-lock", "storage=vms").Failed(), "has no storage vms", "local-lvm, vmdisks")
	y.Run(yardStep("storage_unlock", `storage = "x/../ha_manager_lock"`)).Rejected("Give a storage's id")
	y.locked(false)
}
