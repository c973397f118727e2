package debris

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/pve"
)

func storageUnlockKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "storage_unlock",
		Summary: "Release a Proxmox storage's cluster lock, once it is proven stale",
		Details: `It is for "cfs-lock 'storage-NAME' error: got lock request timeout". The lock is stale if it is a directory that has not changed for over two minutes, the cluster has quorum, and every node answers and runs no storage task and no rbd, pvesm, qm, pct, qmrestore or vzdump process. A run watches a younger lock until it is that old; a plan does not wait, and says so. Every node must be in the inventory.

It asks the cluster's file system to expire the lock, which does so only if its own timer agrees. It never removes the directory itself, and cannot name a lock of the HA manager. If there is no lock it does nothing: timeouts then come from tasks that compete, or from slow storage.

Two holders of one lock can be given the same disk, so it needs --approve storage_unlock:STORAGE. There is no undo.`,
		Example: `step "storage_unlock" "lock" {
  storage = "vmdisks"
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, storageUnlock{})
}

type storageUnlock struct {
	Storage string `arg:"storage,required" doc:"The storage's id in Proxmox."`
}

type storageUnlockPlan struct {
	Taken int64 `json:"taken"` // the lock's mtime
}

const (
	// lockLife is how long pmxcfs wants a lock unchanged before it expires it.
	lockLife = 120 * time.Second
	// lockSpread is how long its removal gets to reach the node that asked for it.
	lockSpread = 10 * time.Second
	lockEvery  = 5 * time.Second
)

func (u storageUnlock) Validate() []step.Mistake {
	if !pve.IsStorageID(u.Storage) {
		return []step.Mistake{{Arg: "storage", Reason: `Give a storage's id, such as "vmdisks".`}}
	}
	return nil
}

const lockFolder = "/etc/pve/priv/lock"

func (u storageUnlock) path() string { return lockFolder + "/storage-" + u.Storage }

// lockState is one look at a lock. The zero value is no lock.
type lockState struct {
	fileType string
	taken    int64
	age      time.Duration // by the clock of the node that was asked
}

func (l lockState) exists() bool { return l.fileType != "" }

func (l lockState) same(other lockState) bool {
	return l.fileType == other.fileType && l.taken == other.taken
}

func (u storageUnlock) read(ctx context.Context, r step.Reader) (lockState, error) {
	result, err := r.Query(ctx, step.Sh(`date +%s && stat -c '%Y %F' "$1"`, u.path()))
	if err != nil || result.ExitCode == 1 && strings.Contains(string(result.Stderr), "No such file or directory") {
		return lockState{}, err
	}
	var now int64
	var lock lockState
	if _, err := fmt.Sscan(result.Text(), &now, &lock.taken, &lock.fileType); err != nil || result.ExitCode != 0 {
		return lockState{}, &step.Problem{Reason: u.path() + " cannot be looked at", Output: result.Output()}
	}
	lock.age = time.Duration(now-lock.taken) * time.Second
	return lock, nil
}

// watch reads a lock until it changes or the time is up.
func (u storageUnlock) watch(ctx context.Context, r step.Reader, lock lockState, within time.Duration) (lockState, error) {
	began, latest := r.Now(), lock
	_, err := r.Poll(ctx, lockEvery, within+lockEvery, func() (_ bool, err error) {
		watched := r.Now().Sub(began)
		if latest, err = u.read(ctx, r); latest.same(lock) && watched >= lockEvery {
			r.Progress("watching the lock", min(1, watched.Seconds()/within.Seconds()))
		}
		return !latest.same(lock) || watched > within, err
	})
	if latest.same(lock) { // the node that took it may have a clock that is ahead
		latest.age = max(latest.age, r.Now().Sub(began).Truncate(time.Second))
	}
	return latest, err
}

func (u storageUnlock) Inspect(ctx context.Context, r step.Reader) (found step.Finding[storageUnlockPlan, step.None], err error) {
	storages, err := pve.ReadStorages(ctx, r)
	if err != nil {
		return found, err
	}
	storage, exists := storages.Find(u.Storage)
	if !exists {
		found.Refuse("the cluster has no storage "+u.Storage, "It has: "+strings.Join(storages.IDs(), ", "))
		return found, nil
	}
	lock, err := u.prove(ctx, r, &found.Report)
	switch {
	case err != nil || len(found.Refusals) > 0:
		return found, err
	case !lock.exists():
		found.Summary = u.Storage + " is not locked"
		return found, u.explainTimeouts(ctx, r, storage, &found.Report)
	case lock.age <= lockLife:
		found.Warn("the lock is not proven stale yet: a run watches it until it is over %s old, and refuses if it is renewed", lockLife)
	}
	found.Summary = fmt.Sprintf("the lock has not changed for %s, and no node has a task or process that could hold it", max(lock.age, 0))
	found.Change("release the lock on %s, taken at %s", u.Storage, time.Unix(lock.taken, 0).UTC().Format(time.RFC3339))
	found.Plan.Taken = lock.taken
	// Whoever waited for the lock may hold it a moment later, so Apply is the one to prove the release.
	found.Risk, found.Target, found.OneOff = step.DataLoss, u.Storage, true
	return found, nil
}

// prove adds a refusal for each sign of life. It waits for a young lock to grow old, except in a plan.
func (u storageUnlock) prove(ctx context.Context, r step.Reader, report *step.Report) (lockState, error) {
	if _, err := pve.On(r).Quorate(ctx); err != nil {
		return lockState{}, err
	}
	lock, err := u.read(ctx, r)
	if err != nil || !lock.exists() {
		return lock, err
	} else if lock.fileType != "directory" {
		u.refuseFile(report)
		return lock, nil
	}
	if err := u.refuseHolders(ctx, r, report); err != nil || len(report.Refusals) > 0 || lock.age > lockLife {
		return lock, err
	}

	later, err := u.watch(ctx, r, lock, lockLife-max(lock.age, 0)+time.Second)
	if err != nil || !later.exists() {
		return later, err
	} else if !later.same(lock) {
		report.Refuse("the lock on "+u.Storage+" is live: it was taken again while belay watched",
			"Tasks are competing for the storage. Let them end, or run fewer at once: terraform apply -parallelism=1")
	}
	return later, u.refuseHolders(ctx, r, report)
}

func (u storageUnlock) refuseFile(report *step.Report) {
	report.Refuse(u.path()+" is no directory, so Proxmox did not make it and will never expire it",
		"A touch without -c leaves such a file. Remove it: rm "+step.Quote(u.path()))
}

// refuseHolders names whatever could hold the lock, which does not itself say who took it.
func (u storageUnlock) refuseHolders(ctx context.Context, r step.Reader, report *step.Report) error {
	api := pve.On(r)
	cluster, tasks, err := activityNow(ctx, api, report)
	if err != nil {
		return err
	}
	for _, task := range tasks {
		refuseActivity(report, task, "may hold the lock")
	}
	for _, node := range cluster.Names(true) {
		host, err := api.HostOf(ctx, cluster, node)
		if err != nil {
			return err
		}
		processes, err := storageProcesses(ctx, r.On(host))
		if err != nil {
			return err
		}
		for _, p := range processes {
			report.Refuse(fmt.Sprintf("%s (process %d) has run on %s for %s, and may hold the lock", p.program, p.pid, node, p.age),
				fmt.Sprintf("Wait for it, or see why it is stuck. On %s: ps -f -p %d", node, p.pid))
		}
	}
	return nil
}

// explainTimeouts says what else makes requests time out, when there is no lock.
func (u storageUnlock) explainTimeouts(ctx context.Context, r step.Reader, storage pve.StorageConfig, report *step.Report) error {
	if !storage.Shared {
		report.Warn("%s is not shared: its lock is /var/lock/pve-manager/pve-storage-%[1]s on each node, which only a live process can hold", u.Storage)
		return nil
	}
	api := pve.On(r)
	cluster, err := api.Cluster(ctx)
	var tasks []pve.Task
	if err == nil {
		tasks, err = activityTasks(ctx, api, cluster)
	}
	if err != nil {
		report.Warn("whether tasks compete for the storage is unknown: %v", err)
	}
	for _, task := range tasks {
		report.Warn("%s, and may compete for the storage", activityText(task))
	}
	return ctx.Err()
}

func (u storageUnlock) Apply(ctx context.Context, w step.Writer, plan storageUnlockPlan) (step.None, error) {
	stale := lockState{fileType: "directory", taken: plan.Taken}
	// pmxcfs goes by a timer of its own, which begins anew when it restarts: hence the second try.
	tries := []struct {
		name string
		wait time.Duration
	}{{"expire the lock", lockLife}, {"expire the lock again", lockSpread}}

	var result step.Result
	for _, try := range tries {
		if lock, err := u.read(ctx, w); err != nil || !lock.same(stale) {
			return step.None{}, err
		}
		var report step.Report
		if err := u.refuseHolders(ctx, w, &report); err != nil {
			return step.None{}, err
		} else if err := fault.Of(report); err != nil {
			return step.None{}, err
		}

		// Without -c, a lock that has just gone would come back as a file that never expires.
		// The exit status means nothing: an expiry that works may report an error.
		expire := step.Exec("touch", "-c", "-d", "@0", u.path())
		expire.Repeatable = true
		var err error
		if result, err = w.Run(ctx, try.name, expire); err != nil {
			return step.None{}, err
		}
		if lock, err := u.watch(ctx, w, stale, try.wait); err != nil || !lock.same(stale) {
			return step.None{}, err
		}
	}
	return step.None{}, &step.Problem{
		Reason: "the cluster's file system does not expire the lock on " + u.Storage, Output: result.Output(),
		Fix: "See whether it keeps restarting: journalctl -u pve-cluster",
	}
}
