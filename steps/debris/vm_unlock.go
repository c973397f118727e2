package debris

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/valid"
)

func vmUnlockKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "vm_unlock",
		Summary: "Remove the lock that an interrupted task left on a Proxmox VM",
		Details: `It refuses while a node is offline, or a task on any node could be behind the lock. Proxmox files a clone under its source and a backup of several guests under none, so any clone counts against a clone lock and any such backup against a backup lock. A VM that hibernates is refused: its lock is no leftover.

Unlocking cleans nothing up. The step says what the interrupted operation may have left, and names each snapshot that is half made or half deleted.

The lock keeps a VM with unfinished disks from being started or changed, so it needs --approve vm_unlock:VMID. There is no undo.`,
		Example: `step "vm_unlock" "web" {
  vmid = 201
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, vmUnlock{})
}

type vmUnlock struct {
	VMID int `arg:"vmid,required" doc:"The VM's id."`
}

type vmUnlockPlan struct {
	Host string `json:"host"`
	Node string `json:"node"`
	UUID string `json:"uuid"`
	Lock string `json:"lock"`
}

type vmUnlockOutputs struct {
	Lock      string   `json:"lock" doc:"The lock that was removed, such as \"backup\". Empty if there was none."`
	Leftovers string   `json:"leftovers" doc:"What the interrupted operation may have left, in words."`
	Snapshots []string `json:"snapshots" doc:"The snapshots that are half made or half deleted."`
}

// lockLeftovers goes on from "may have left".
var lockLeftovers = map[string]string{
	"backup":          "an unfinished archive, a fleecing image, and frozen file systems in the guest",
	"clone":           "disks that are half copied, or that the configuration does not name yet",
	"create":          "a configuration without its options, and disks that are half written or that it does not name",
	"destroyed":       "a configuration whose disks are gone, wholly or in part",
	"migrate":         "copies of its disks, which can have the ids of the live ones, and a paused QEMU process on the node that it was going to; `belay plan migrate-vm` to that node names them",
	"rollback":        "some disks rolled back and others not; roll back again before starting it",
	"snapshot":        "a snapshot that only some of its disks have",
	"snapshot-delete": "a snapshot that only some of its disks still have",
	"suspending":      "a volume of half-saved memory",
}

func leftBy(lock string) string { return cmp.Or(lockLeftovers[lock], "its work half done") }

func (u vmUnlock) Validate() []step.Mistake {
	var found valid.Mistakes
	found.VMID("vmid", u.VMID)
	return found
}

func (u vmUnlock) Inspect(ctx context.Context, r step.Reader) (found step.Finding[vmUnlockPlan, vmUnlockOutputs], err error) {
	api := pve.On(r)
	cluster, err := api.Confirmed(ctx)
	if err != nil {
		return found, err
	}
	guests, err := api.Locations(ctx, cluster)
	if err != nil {
		return found, err
	}
	guest, exists := guests.RequireVM(&found.Report, u.VMID)
	if !exists {
		return found, nil
	}
	file, err := api.ConfigFile(ctx, guest.Node, u.VMID)
	if err != nil {
		return found, err
	}
	guest.Name = file.Config["name"]
	found.Outputs.Snapshots = u.warnOfSnapshots(&found.Report, guest.Node, file)

	lock := string(file.Config["lock"])
	switch lock {
	case "":
		found.Summary = guest.String() + " is not locked"
		return found, nil
	case "suspended":
		found.Refuse(guest.String()+" is hibernating, and its lock guards the saved memory", "Start it, which removes the lock.")
		return found, nil
	}
	refuseUnseenActivity(&found.Report, cluster)
	tasks, err := activityTasks(ctx, api, cluster)
	for _, task := range tasks {
		if u.mayHold(task, lock) {
			refuseActivity(&found.Report, task, fmt.Sprintf("may be behind the lock (%s) on %s", lock, guest))
		}
	}
	if err != nil || len(found.Refusals) > 0 {
		return found, err
	}

	found.Outputs.Lock, found.Outputs.Leftovers = lock, leftBy(lock)
	found.Warn("the interrupted operation (%s) may have left %s", lock, found.Outputs.Leftovers)
	found.Change("remove the lock (%s) from %s on %s", lock, guest, guest.Node)
	found.Risk, found.Target = step.DataLoss, strconv.Itoa(u.VMID)
	found.Plan = vmUnlockPlan{Node: guest.Node, UUID: file.UUID(), Lock: lock}
	found.Plan.Host, err = api.HostOf(ctx, cluster, guest.Node)
	return found, err
}

func (u vmUnlock) mayHold(task pve.Task, lock string) bool {
	return task.Names(u.VMID) ||
		lock == "clone" && task.Type == pve.CloneTask ||
		lock == "backup" && task.Type == "vzdump" && task.ID == ""
}

// warnOfSnapshots returns the snapshots that an operation had begun on.
func (u vmUnlock) warnOfSnapshots(report *step.Report, node string, file pve.ConfigFile) []string {
	unfinished := []string{}
	for _, name := range slices.Sorted(maps.Keys(file.Snapshots)) {
		if state := file.Snapshots[name]["snapstate"]; state != "" {
			half := "made"
			if state == "delete" {
				half = "deleted"
			}
			unfinished = append(unfinished, name)
			report.Warn("the snapshot %s is half %s; once the VM is unlocked, remove it on %s: qm delsnapshot %d %s --force",
				name, half, node, u.VMID, step.Quote(name))
		}
	}
	return unfinished
}

func (u vmUnlock) Apply(ctx context.Context, w step.Writer, plan vmUnlockPlan) (vmUnlockOutputs, error) {
	// qm unlock checks nothing, and a resumed run may come here days after it looked.
	found, err := u.Inspect(ctx, w)
	outputs := vmUnlockOutputs{Lock: plan.Lock, Leftovers: leftBy(plan.Lock), Snapshots: found.Outputs.Snapshots}
	if err = cmp.Or(err, fault.Of(found.Report)); err != nil || found.Satisfied() {
		return outputs, err
	} else if found.Plan != plan {
		return outputs, &step.Problem{
			Reason:   fmt.Sprintf("VM %d has changed since its unlocking was approved", u.VMID),
			Expected: plan.String(), Seen: found.Plan.String(),
		}
	}
	_, err = must.Run(ctx, w.To(plan.Host), fmt.Sprint("unlock VM ", u.VMID), pve.QM("unlock", strconv.Itoa(u.VMID)))
	return outputs, err
}

func (p vmUnlockPlan) String() string {
	return fmt.Sprintf("locked (%s) on %s, with the UUID %q", p.Lock, p.Node, p.UUID)
}
