package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/pve"
)

// What an interrupted migration leaves, besides its lock: copies of the disks and a waiting QEMU on
// the target, and a mirror job in the QEMU on the source.

// checkCopies looks for volumes of the VM on the target. A disk gets the next free name, but a
// cloud-init drive has only one.
func (s *survey) checkCopies(ctx context.Context, a *arrival) error {
	for _, storage := range slices.Sorted(maps.Keys(a.space)) {
		volumes, err := s.volumesOf(ctx, a.id, place{a.target, storage})
		if err != nil {
			return err
		}
		a.present = append(a.present, volumes...)
	}
	for _, volume := range a.present {
		disks := a.file.AllDisks()
		i := slices.IndexFunc(disks, func(d pve.Disk) bool { return d.Volume == volume })
		free := fmt.Sprintf("on %s and nowhere else: pvesm free %s", a.target, step.Quote(string(volume)))
		switch {
		case volume.CloudInit() && slices.ContainsFunc(a.local, func(d pve.Disk) bool {
			return d.Volume.CloudInit() && a.mapping.of(d.Volume.Storage()) == volume.Storage()
		}):
			a.report.Refuse(fmt.Sprintf("%s already has %s, and the VM's cloud-init drive needs that name", a.target, volume),
				"It is left over, and holds nothing that Proxmox cannot generate. Remove it, "+free)
		case i < 0:
			a.report.Warn("%s already has %s, which the VM does not use; it stays as it is", a.target, volume)
		case !bool(a.available[volume.Storage()].Shared) && !a.replicated(disks[i], a.target):
			a.report.Warn("%s already has %s, which the VM does not use: it only has the id of the live disk on %s, as the copy of an interrupted migration does. It stays as it is. If the two nodes do not mount the same storage there, remove it %s",
				a.target, volume, a.Node, free)
		}
	}
	return nil
}

// mirrorTasks are the types of task that copy a running VM's disks.
var mirrorTasks = []string{"qmigrate", "qmmove", pve.CloneTask}

// checkQEMU returns the mirror jobs that a failed task has left in the VM's QEMU, and refuses a second QEMU on the target.
func (s *survey) checkQEMU(ctx context.Context, a *arrival) (jobs []string, _ error) {
	tasks, err := s.tasksOf(ctx, a.vm)
	last := slices.IndexFunc(tasks, func(task pve.Task) bool { return slices.Contains(mirrorTasks, task.Type) })
	if err != nil || last >= 0 && tasks[last].Running() || (last < 0 || tasks[last].Succeeded()) && len(a.present) == 0 {
		return nil, err
	}
	switch stray, err := s.strayQEMU(ctx, a.id, a.target); {
	case errors.Is(err, pve.ErrNotInInventory):
		a.report.Warn("%s is not in the inventory, so whether an earlier migration left a QEMU of %s there is unknown", a.target, a)
	case err != nil:
		return nil, err
	case stray != "":
		a.report.Refuse(fmt.Sprintf("%s still has a QEMU process of %s, which an interrupted migration left waiting", a.target, a),
			fmt.Sprintf("The VM is on %s. On %s and nowhere else: kill %s", a.Node, a.target, stray))
	}
	if !a.status.Live() {
		return nil, nil
	}
	return s.api.MirrorJobs(ctx, a.Node, a.id)
}

// strayQEMU returns the ids, as kill takes them, of a VM's QEMU processes on a node that it is not on.
func (s *survey) strayQEMU(ctx context.Context, vmid int, node string) (string, error) {
	host, err := s.api.HostOf(ctx, s.cluster, node)
	if err != nil {
		return "", err
	}
	processes, err := pve.On(s.r.On(host)).QEMUProcesses(ctx, vmid)
	return step.Quote(processes...), err
}

// dismissJobs ends the mirror jobs that the plan found, on which qm migrate would fail.
func (m migration) dismissJobs(ctx context.Context) error {
	for _, job := range m.Jobs {
		if _, err := must.Ensure(ctx, m.w.To(m.Host), "dismiss the mirror job "+job, pve.DismissJob(m.VMID, job)); err != nil {
			return err
		}
	}
	return nil
}
