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
	storages pve.StorageConfigs // that its node may use
	local    []pve.Disk         // what must be copied
	shared   []pve.Disk
	replicas []string // the nodes that its disks are replicated to
	policy   pve.HAPolicy
	proxmox  pve.Preconditions
}

// prepare reads what the cluster's files say of a VM's migration, and so needs no pvesh as a rule.
// It adds a refusal for each disk that cannot leave.
func (s *survey) prepare(ctx context.Context, report *step.Report, v *vm) (t *traveller, err error) {
	t = &traveller{vm: v}
	if t.storages, err = s.storagesOf(ctx, v); err != nil {
		return nil, err
	}
	jobs, err := s.api.Replications(ctx)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		if job.Guest == v.id {
			t.replicas = append(t.replicas, job.Target)
		}
	}
	for _, disk := range v.file.AllDisks() {
		t.sortDisk(report, disk)
	}
	if v.status.Managed() {
		t.policy, err = s.api.HAPolicy(ctx, v.id)
	}
	return t, err
}

// storagesOf returns the storages of a VM's node. Only the node knows whether a plugin's storage is shared.
func (s *survey) storagesOf(ctx context.Context, v *vm) (pve.StorageConfigs, error) {
	storages, err := pve.ReadStorages(ctx, s.r)
	storages = slices.DeleteFunc(storages, func(storage pve.StorageConfig) bool { return storage.Disabled || !storage.On(v.Node) })
	for i, storage := range storages {
		if storage.KnownType() || !slices.ContainsFunc(v.file.AllDisks(), func(d pve.Disk) bool { return d.Volume.Storage() == storage.ID }) {
			continue
		}
		seen, err := s.api.Storages(ctx, v.Node)
		if err != nil {
			return nil, err
		}
		storages[i].Shared = bool(seen[storage.ID].Shared)
	}
	return storages, err
}

func (t *traveller) storageOf(disk pve.Disk) pve.StorageConfig {
	storage, _ := t.storages.Find(disk.Volume.Storage())
	return storage
}

// needsPreconditions reports whether Proxmox's own check may know what the files do not show:
// of a device, of a rule that ties the VM to another, or a disk's size. It will not judge a VM that is locked.
func (t *traveller) needsPreconditions() bool {
	unsized := slices.ContainsFunc(t.local, func(d pve.Disk) bool { return d.Size == 0 && !d.CDROM })
	return t.Lock == "" && (!t.file.Portable() || t.policy.Tied || unsized)
}

// expect begins, side by side, what depart and arrive will ask.
func (s *survey) expect(ctx context.Context, t *traveller, targets ...string) {
	s.api.Expect(ctx, pve.TasksOf(t.Node, pve.TaskFilter{}), pve.NodeStatusOf(t.Node))
	if t.needsPreconditions() {
		s.api.Expect(ctx, pve.PreconditionsOf(t.Node, t.id))
	}
	for _, target := range targets {
		s.api.Expect(ctx, pve.NodeStatusOf(target))
		if len(t.file.Bridges()) > 0 {
			s.api.Expect(ctx, pve.BridgesOf(target))
		}
		if len(t.local)+len(t.shared) > 0 {
			s.api.Expect(ctx, pve.StoragesOf(target))
		}
	}
}

// depart adds a refusal for everything else that keeps a VM on its node, whatever the target.
func (s *survey) depart(ctx context.Context, report *step.Report, t *traveller) error {
	err := s.requireIdle(ctx, report, t.vm)
	if err != nil {
		return err
	}
	if !t.needsPreconditions() {
		t.proxmox.Devices = t.file.HostDevices()
	} else if t.proxmox, err = s.api.Preconditions(ctx, t.Node, t.id); err != nil {
		return err
	}
	for i, disk := range t.local {
		for _, known := range t.proxmox.Disks {
			if known.ID == disk.Volume {
				t.local[i].Size = max(disk.Size, int64(known.Size))
			}
		}
	}
	t.checkDevices(report)
	t.checkHA(report)
	return s.checkClones(ctx, report, t)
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
	storage, enabled := t.storages.Find(disk.Volume.Storage())
	what := fmt.Sprintf("%s of %s, %s,", disk.Key, t, disk.Volume)
	eject := fmt.Sprintf("Eject it, on %s: qm set %d --%s none,media=cdrom", t.Node, t.id, step.Quote(disk.Key))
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
	case storage.Shared:
		t.shared = append(t.shared, disk)
	case disk.CDROM && !disk.Volume.CloudInit():
		report.Refuse(what+" is an ISO image on local storage", eject)
	case disk.Volume.Owner() != t.id && disk.Volume.Owner() != 0: // of a name that does not tell, Proxmox judges
		report.Refuse(fmt.Sprintf("%s belongs to VM %d", what, disk.Volume.Owner()), "Detach it. If it is a Kubernetes volume, drain the node.")
	case disk.Volume.Linked():
		report.Refuse(what+" is a linked clone on local storage", fmt.Sprintf("Make it a full copy: qm disk move %d %s STORAGE --delete 1", t.id, step.Quote(disk.Key)))
	default:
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
		t.storageOf(disk).Type == "zfspool" && t.file.Config[disk.Key].Property("replicate") != "0"
}

// mirrored reports whether QEMU copies a disk while it is in use. The rest go from storage to storage.
func (t *traveller) mirrored(disk pve.Disk) bool {
	return t.status.Live() && !disk.CDROM && !slices.ContainsFunc([]string{"unused", "tpmstate", "vmstate"}, func(prefix string) bool {
		return strings.HasPrefix(disk.Key, prefix)
	})
}
