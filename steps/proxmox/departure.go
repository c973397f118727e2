package proxmox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

// traveller is a VM with all that decides where it can migrate to.
type traveller struct {
	*vm
	from     pve.NodeStatus
	storages map[string]pve.Storage // of its node
	local    []pve.Disk             // what must be copied
	shared   []pve.Disk
	replicas []string // the nodes that its disks are replicated to
	proxmox  pve.Preconditions
}

// depart adds a refusal for everything that keeps a VM on its node, whatever the target.
func (s *survey) depart(ctx context.Context, report *step.Report, v *vm) (*traveller, error) {
	t := &traveller{vm: v}
	err := s.requireIdle(ctx, report, v)
	if err != nil {
		return nil, err
	}
	if t.from, err = s.statuses(ctx, v.Node); err != nil {
		return nil, err
	}
	if t.storages, err = s.storages(ctx, v.Node); err != nil {
		return nil, err
	}
	jobs, err := s.replicas(ctx, step.None{})
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		if job.Guest == v.VMID {
			t.replicas = append(t.replicas, job.Target)
		}
	}
	if v.Lock != "" {
		t.proxmox.Devices = v.file.HostDevices() // Proxmox will not judge a VM that is locked
	} else if t.proxmox, err = s.api.Preconditions(ctx, v.Node, v.id); err != nil {
		return nil, err
	}
	t.checkDevices(report)
	t.checkHA(report)
	for _, disk := range v.file.AllDisks() {
		t.sortDisk(report, disk)
	}
	return t, s.checkClones(ctx, report, t)
}

func (t *traveller) checkDevices(report *step.Report) {
	var bound []string
	for _, device := range t.proxmox.Devices {
		if t.status.Live() || !slices.Contains(t.proxmox.Mapped, device) {
			bound = append(bound, device)
		}
	}
	if slices.Sort(bound); len(bound) > 0 {
		report.Refuse(fmt.Sprintf("%s uses devices of %s by passthrough: %s", t, t.Node, phrase.List(slices.Compact(bound))),
			"Shut the VM down, and remove them or give them by a resource mapping.")
	}
}

func (t *traveller) checkHA(report *step.Report) {
	if !t.status.Managed() {
		return
	}
	if state := t.status.HA.State; !slices.Contains([]string{"started", "stopped", "disabled"}, state) {
		report.Refuse(fmt.Sprintf("the HA manager has %s in the state %q", t, state), "Wait for it, or clear the error: ha-manager status")
	}
	if len(t.proxmox.Companions) > 0 {
		report.Warn("an HA rule moves %s along with %s, and belay neither checks nor records that", phrase.List(t.proxmox.Companions), t)
	}
}

// sortDisk files a disk as local or shared, or refuses it.
func (t *traveller) sortDisk(report *step.Report, disk pve.Disk) {
	storage, enabled := t.storages[disk.Volume.Storage()]
	what := fmt.Sprintf("%s of %s, %s,", disk.Key, t, disk.Volume)
	eject := fmt.Sprintf("Eject it, on %s: qm set %d --%s none,media=cdrom", t.Node, t.id, disk.Key)
	if !slices.Contains(t.file.Disks(), disk) {
		eject = "Only a snapshot or a pending change has it. Remove that."
	}
	switch {
	case disk.Shared && disk.Volume.Storage() == "":
	case disk.Volume == "cdrom":
		report.Refuse(what+" is the node's own CD drive", eject)
	case disk.Volume.Storage() == "":
		report.Refuse(what+" is a device or file of "+t.Node, "Detach it, or mark it shared=1 if every node has it.")
	case !enabled:
		report.Refuse(what+" is on a storage that "+t.Node+" does not have", "Enable the storage, or detach the volume.")
	case bool(storage.Shared):
		t.shared = append(t.shared, disk)
	case disk.CDROM && !disk.Volume.CloudInit():
		report.Refuse(what+" is an ISO image on local storage", eject)
	case disk.Volume.Owner() != t.id:
		report.Refuse(fmt.Sprintf("%s belongs to VM %d", what, disk.Volume.Owner()), "Detach it. If it is a Kubernetes volume, drain the node.")
	case disk.Volume.Linked():
		report.Refuse(what+" is a linked clone on local storage", fmt.Sprintf("Make it a full copy: qm disk move %d %s STORAGE", t.id, disk.Key))
	default:
		for _, known := range t.proxmox.Disks { // the configuration has no size for some
			if known.ID == disk.Volume {
				disk.Size = max(disk.Size, int64(known.Size))
			}
		}
		t.local = append(t.local, disk)
	}
}

func (s *survey) checkClones(ctx context.Context, report *step.Report, t *traveller) error {
	if !t.Template {
		return nil
	}
	for _, disk := range t.local {
		if used, err := s.api.HasLinkedClones(ctx, t.Node, disk.Volume); err != nil {
			return err
		} else if used {
			report.Refuse(fmt.Sprintf("linked clones are built on %s of %s", disk.Volume, t), "Make them full copies first.")
		}
	}
	return nil
}

// replicated reports whether a node already has a copy of a disk, which is only brought up to date.
func (t *traveller) replicated(disk pve.Disk, node string) bool {
	return slices.Contains(t.replicas, node) && !disk.CDROM &&
		t.storages[disk.Volume.Storage()].Type == "zfspool" && t.file.Config[disk.Key].Property("replicate") != "0"
}

// mirrored reports whether QEMU copies a disk while it is in use. The rest go from storage to storage.
func (t *traveller) mirrored(disk pve.Disk) bool {
	return t.status.Live() && !disk.CDROM && !slices.ContainsFunc([]string{"unused", "tpmstate", "vmstate"}, func(prefix string) bool {
		return strings.HasPrefix(disk.Key, prefix)
	})
}
