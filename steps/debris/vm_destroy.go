package debris

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/census"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/rbd"
	"github.com/belay-run/belay/steps/internal/valid"
)

func destroyKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "vm_destroy",
		Summary: "Destroy a stopped VM that nothing manages or needs, with its disks",
		Details: `It refuses a VM that runs, is protected, is a template, is under HA or replicated, or has a task or a disk on a locked storage; one that a state of the inventory has, in any workspace; and one whose disk another guest uses, or Ceph has open or cloned. A node that is down, or a state that is empty or cannot be read, stops it too. The locks that a broken-off create, clone or destroy leaves are no obstacle.

It needs --approve vm_destroy:VMID, and cannot be undone. It saves the configuration on the VM's node, makes sure that the VM is still the one that was approved, and afterwards that its disks are gone.`,
		Example: `step "vm_destroy" "leftover" {
  vmid = 203
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, destroy{})
}

type destroy struct {
	VMID        int    `arg:"vmid,required" doc:"The VM's id."`
	UUID        string `arg:"uuid" doc:"Refuse a VM whose smbios1 has another uuid."`
	Fingerprint string `arg:"fingerprint" doc:"Refuse a VM whose node, name, uuid, lock or disks have changed since proxmox_orphans gave this. A half-made VM has no uuid."`
}

type destroyPlan struct {
	Host        string       `json:"host"`
	Node        string       `json:"node"`
	File        string       `json:"file"`
	Fingerprint string       `json:"fingerprint"`
	Locked      bool         `json:"locked"`
	Volumes     []pve.Volume `json:"volumes"`
}

type destroyOutputs struct {
	Backup string `json:"backup" doc:"The copy of the configuration, on the VM's node; empty if there was no VM."`
}

type destroyFinding = step.Finding[destroyPlan, destroyOutputs]

// fingerprint tells a guest from another with its id, and from itself once it has been finished or
// given other disks. No secret goes into it.
func fingerprint(g census.Guest) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", []string{g.File(), g.Name(), g.Lock(), g.Config.UUID(), string(g.Config["vmgenid"])}, g.Volumes()))
	return fmt.Sprintf("%x", sum[:6])
}

func (d destroy) Validate() []step.Mistake {
	var found valid.Mistakes
	found.VMID("vmid", d.VMID)
	return found
}

func (d destroy) Inspect(ctx context.Context, r step.Reader) (destroyFinding, error) {
	var found destroyFinding
	api := pve.On(r)
	cluster, err := api.Confirmed(ctx)
	if err != nil {
		return found, err
	}
	all, storages, err := census.TakeAll(ctx, r)
	if err != nil {
		return found, err
	}
	guest, exists := all.Guest(d.VMID)
	if !exists {
		found.Summary = fmt.Sprintf("no node has a guest %d", d.VMID)
		d.warnOfImages(ctx, r, &found.Report, storages)
		return found, nil
	} else if down := cluster.Names(false); len(down) > 0 {
		return found, &step.Problem{Reason: fmt.Sprintf("what %s is doing with %s is unknown, since it is down", phrase.List(down), guest), Fix: "Bring it back first."}
	}

	d.requireSame(&found.Report, guest)
	if err := cmp.Or(
		d.requireUnwanted(ctx, api, &found.Report, cluster, all, guest),
		d.requireIdle(ctx, api, &found.Report, cluster, guest),
		d.requireUnmanaged(ctx, r, &found.Report, guest),
		requireClosed(ctx, r, &found.Report, storages, guest),
		requireUnlocked(ctx, r, &found.Report, storages, guest),
	); err != nil || len(found.Refusals) > 0 {
		return found, err
	}

	found.Plan = destroyPlan{Node: guest.Node, File: guest.File(), Fingerprint: fingerprint(guest), Locked: guest.Lock() != "", Volumes: guest.Volumes()}
	disks := "which has no disk attached"
	if len(found.Plan.Volumes) > 0 {
		disks = "with " + phrase.List(found.Plan.Volumes)
	}
	found.Change("destroy %s on %s, %s (fingerprint %s)", guest, guest.Node, disks, found.Plan.Fingerprint)
	if len(guest.Snapshots) > 0 {
		found.Change("destroy its snapshots %s", phrase.List(guest.Snapshots))
	}
	if d.Fingerprint == "" {
		found.Warn("no state has %s, which does not make it debris: it may have been built by hand", guest)
	}
	found.Risk, found.Target = step.DataLoss, strconv.Itoa(d.VMID)
	found.Plan.Host, err = api.HostOf(ctx, cluster, guest.Node)
	return found, err
}

const lookAgain = "Look again, in a new run: belay plan reconcile"

func (d destroy) requireSame(report *step.Report, guest census.Guest) {
	if uuid := guest.Config.UUID(); d.UUID != "" && !strings.EqualFold(d.UUID, uuid) {
		report.Refusals = append(report.Refusals, step.Problem{
			Reason: guest.String() + " is another VM than the one that is meant", Expected: "uuid " + d.UUID, Seen: "uuid " + uuid, Fix: lookAgain,
		})
	} else if d.Fingerprint != "" && d.Fingerprint != fingerprint(guest) {
		report.Refuse(guest.String()+" has changed since it was judged", lookAgain)
	}
}

func (d destroy) requireUnwanted(ctx context.Context, api pve.Client, report *step.Report, cluster pve.Cluster, all *census.Census, guest census.Guest) error {
	guests, err := api.Guests(ctx, cluster)
	if err != nil {
		return err
	}
	listed, found := guests.Find(d.VMID)
	if !found {
		return fmt.Errorf("%s has a configuration, and the cluster does not list it", guest)
	}
	replicated, err := api.Replications(ctx)
	for _, reason := range cherished(guest, listed, all, replicated) {
		report.Refuse(fmt.Sprintf("%s stays: %s", guest, reason), "If it can go, change that in Proxmox first, or destroy it by hand.")
	}
	return err
}

func (d destroy) requireIdle(ctx context.Context, api pve.Client, report *step.Report, cluster pve.Cluster, guest census.Guest) error {
	if guest.Container { // which has been refused
		return nil
	}
	if lock := guest.Lock(); !slices.Contains([]string{"", "create", "clone", "destroyed"}, lock) {
		report.Refuse(fmt.Sprintf("%s has the lock %s", guest, lock), "See what is behind it, with the step vm_unlock.")
	}
	status, err := api.Status(ctx, guest.Node, d.VMID)
	if err != nil {
		return err
	} else if status.Live() {
		report.Refuse(fmt.Sprintf("%s is %s", guest, status.State()), "If it can go, shut it down first.")
	}
	active, err := readHistory(ctx, api, cluster, pve.TaskFilter{Active: true})
	if task, found := active.about(d.VMID, guest.Lock()).running(); found {
		report.Refuse(fmt.Sprintf("a task may be working on %s: %s", guest, task), "Wait until it has ended.")
	}
	return err
}

func (d destroy) requireUnmanaged(ctx context.Context, r step.Reader, report *step.Report, guest census.Guest) error {
	if len(r.Site().Terraform) == 0 {
		report.Warn("the inventory has no terraform block, so no state was asked about %s", guest)
	}
	managed := readStates(ctx, r)
	for _, entry := range managed.entries {
		if entry.vmid == d.VMID {
			report.Refuse(fmt.Sprintf("%s is managed by %s", guest, entry), "Let Terraform destroy it.")
		}
	}
	if len(managed.gaps) > 0 {
		return fmt.Errorf("whether Terraform manages %s is unknown: %w", guest, errors.Join(managed.gaps...))
	}
	return nil
}

// requireClosed asks Ceph for the users of a guest's images that no configuration shows.
func requireClosed(ctx context.Context, r step.Reader, report *step.Report, storages pve.StorageConfigs, guest census.Guest) error {
	present, err := remaining(ctx, r, storages, guest.Node, guest.Volumes())
	if err != nil {
		return err
	}
	for _, volume := range present {
		storage, _ := storages.Find(volume.Storage())
		if storage.Type != pve.RBD {
			continue
		}
		client, err := rbd.Open(ctx, r, storage)
		if err != nil {
			return err
		}
		watchers, err := client.Watchers(ctx, census.Name(volume))
		if err != nil {
			return err
		} else if len(watchers) > 0 {
			report.Refuse(fmt.Sprintf("%s is open at %s", volume, watchers[0].Address), "See what runs there. A client that has crashed is dropped after 30 seconds.")
		}
		clones, err := client.Children(ctx, census.Name(volume))
		if err != nil {
			return err
		} else if len(clones) > 0 {
			report.Refuse(fmt.Sprintf("%s has the clones %s", volume, phrase.List(clones)), "They need it until they are flattened or deleted.")
		}
	}
	return nil
}

// requireUnlocked refuses while qm could not free a disk, since it would destroy the VM all the same.
func requireUnlocked(ctx context.Context, r step.Reader, report *step.Report, storages pve.StorageConfigs, guest census.Guest) error {
	locked, err := lockedStorages(ctx, r, storages)
	for _, id := range locked {
		if slices.ContainsFunc(guest.Volumes(), func(v pve.Volume) bool { return v.Storage() == id }) {
			report.Refuse(fmt.Sprintf("the storage %s is locked, so the disks of %s could be left behind", id, guest),
				"Try again. If the lock stays: belay run clear-stale-lock --var storage="+step.Quote(id))
		}
	}
	return err
}

// warnOfImages names the RBD images of an id that has no guest, as a destroy that failed leaves them.
func (d destroy) warnOfImages(ctx context.Context, r step.Reader, report *step.Report, storages pve.StorageConfigs) {
	for _, id := range storages.IDs() {
		storage, _ := storages.Find(id)
		if storage.Type != pve.RBD || storage.Disabled {
			continue
		}
		listed, err := volumesOn(ctx, r, storage, "")
		var images []pve.Volume
		for _, image := range listed {
			if int(image.Owner) == d.VMID {
				images = append(images, image.ID)
			}
		}
		if err != nil {
			report.Warn("whether %s has images of VM %d is unknown: %s", id, d.VMID, fault.FirstLine(err))
		} else if len(images) > 0 {
			report.Warn("these still bear its id, and reconcile can remove them: %s", phrase.List(images))
		}
	}
}

// remaining returns those of a node's volumes that their storages list.
func remaining(ctx context.Context, r step.Reader, storages pve.StorageConfigs, node string, volumes []pve.Volume) ([]pve.Volume, error) {
	var present []pve.Volume
	listings := map[string][]pve.StoredVolume{}
	for _, volume := range volumes {
		storage, declared := storages.Find(volume.Storage())
		if !declared {
			return nil, fmt.Errorf("%s is on a storage that the cluster does not have", volume)
		}
		if _, listed := listings[storage.ID]; !listed {
			listing, err := volumesOn(ctx, r, storage, node)
			if err != nil {
				return nil, err
			}
			listings[storage.ID] = listing
		}
		if slices.ContainsFunc(listings[storage.ID], func(v pve.StoredVolume) bool { return census.Name(v.ID) == census.Name(volume) }) {
			present = append(present, volume)
		}
	}
	return present, nil
}

// destroyScript runs qm only while the configuration $1 is what was saved as $2.
const destroyScript = `cmp -s "$1" "$2" || { echo "$1 has changed since it was saved, so nothing was destroyed" >&2; exit 1; }
shift 2
qm destroy "$@"`

// confirm is the last look before the VM goes. One that is gone passes, as it is when a run is resumed.
func (d destroy) confirm(all *census.Census, plan destroyPlan) error {
	guest, exists := all.Guest(d.VMID)
	if exists && fingerprint(guest) != plan.Fingerprint {
		return &step.Problem{Reason: guest.String() + " is no longer the VM that was approved, and stays", Fix: lookAgain}
	}
	if shared := all.SharedDisks(guest); len(shared) > 0 {
		return &step.Problem{Reason: fmt.Sprintf("%s stays, since now %s", guest, shared[0])}
	}
	return nil
}

func (d destroy) Apply(ctx context.Context, w step.Writer, plan destroyPlan) (destroyOutputs, error) {
	node := w.To(plan.Host)
	keep, err := node.Keep(ctx)
	if err != nil {
		return destroyOutputs{}, err
	}
	out := destroyOutputs{Backup: fmt.Sprintf("%s/vm-%d-%s.conf", keep, d.VMID, plan.Fingerprint)}
	if _, err := must.Ensure(ctx, node, fmt.Sprintf("save the configuration of VM %d", d.VMID), step.Exec("cp", plan.File, out.Backup)); err != nil {
		return out, err
	}

	if _, err := pve.On(node).Confirmed(ctx); err != nil {
		return out, err
	}
	all, storages, err := census.TakeAll(ctx, node)
	if err != nil {
		return out, err
	}
	if err := d.confirm(all, plan); err != nil {
		return out, err
	}
	args := []string{plan.File, out.Backup, strconv.Itoa(d.VMID)}
	if plan.Locked {
		args = append(args, "--skiplock", "1")
	}
	result, err := must.Run(ctx, node, fmt.Sprint("destroy VM ", d.VMID), step.Sh(destroyScript, args...))
	if err != nil {
		return out, err
	}

	// qm destroy succeeds even when it could not remove a disk.
	left, err := remaining(ctx, node, storages, plan.Node, plan.Volumes)
	if err != nil {
		return out, fmt.Errorf("VM %d is destroyed, but whether its disks are gone is unknown: %w", d.VMID, err)
	} else if len(left) > 0 {
		return out, &step.Problem{
			Reason: fmt.Sprintf("VM %d is destroyed, but it left %s", d.VMID, phrase.List(left)),
			Output: result.Output(), Fix: "A new run of reconcile offers to remove RBD images. For others, on " + plan.Node + ": pvesm free VOLUME",
		}
	}
	return out, nil
}
