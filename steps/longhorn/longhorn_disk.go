package longhorn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/longhorn"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func diskKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "longhorn_disk",
		Summary: "Replace Longhorn's record of a disk that was wiped",
		Details: `The subject is the node. Where Longhorn's record of a disk has another UUID than the disk has, the step deletes the records of the replicas that were on it, removes the disk and adds it back with the same name and settings. No file on the node is touched. It first waits for Longhorn to have looked at a node that has only just joined.

To Longhorn, a disk that is not mounted looks wiped. The step refuses if fstab or a mount unit names a mount that is missing, if the folder holds replicas, or if it is on the root filesystem while a device with a filesystem lies unmounted. It also refuses while any volume has no healthy replica, or too few healthy shards, on ready disks outside the rebuilt nodes.

With no Longhorn, or no record of the node, there is nothing to do. The change cannot be rolled back.`,
		Example: `step "longhorn_disk" "disks" {
  on      = "worker-1"
  rebuilt = ["worker-1", "worker-2"]
}`,
	}, disk{Within: 5 * time.Minute})
}

// filesystemChanged is the reason that Longhorn gives for a disk with another UUID, among others.
const filesystemChanged = "DiskFilesystemChanged"

type disk struct {
	Rebuilt []string      `arg:"rebuilt" doc:"The inventory's names of all the nodes that were rebuilt. No replica on them, or on the subject, is trusted."`
	Ignore  []string      `arg:"ignore" doc:"Unmounted devices that are known not to be Longhorn's disk: [\"/dev/sdb1\"]."`
	Within  time.Duration `arg:"within" doc:"How long to wait for Longhorn, each time that it has to notice something."`
}

type diskOutputs struct {
	Installed bool     `json:"installed" doc:"Whether the cluster has Longhorn."`
	Replaced  []string `json:"replaced" doc:"The names of the disks whose records were replaced."`
}

type diskPlan struct {
	Server string      `json:"server"`
	Node   kubectl.Ref `json:"node"`
	// Saved is the settings that the disks are given in the end, and Stale those of them that go first.
	Saved    map[string]json.RawMessage `json:"saved"`
	Stale    []staleDisk                `json:"stale,omitempty"`
	Replicas []string                   `json:"replicas,omitempty"`
	Rebuilt  []string                   `json:"rebuilt,omitempty"` // names of Nodes
}

type staleDisk struct {
	Name string `json:"name"`
	Path string `json:"path"`
	UUID string `json:"uuid"` // in the record
}

type diskFinding struct {
	step.Finding[diskPlan, diskOutputs]
	// unsettled is what Longhorn may yet put right or come to see.
	unsettled []string
}

func (d disk) Inspect(ctx context.Context, r step.Reader) (step.Finding[diskPlan, diskOutputs], error) {
	var found diskFinding
	for _, name := range d.Rebuilt {
		if !slices.ContainsFunc(r.Site().Hosts, func(h step.Host) bool { return h.Name == name }) {
			return found.Finding, fmt.Errorf("rebuilt names %q, which is no host of the inventory", name)
		}
	}
	api, err := kubectl.Any(ctx, r)
	if err != nil {
		return found.Finding, err
	}
	_, err = r.Poll(ctx, kubectl.Every, d.Within, func() (settled bool, err error) {
		found, err = d.look(ctx, r, api)
		return len(found.unsettled) == 0 || len(found.Refusals) > 0, err
	})
	for _, reason := range found.unsettled {
		found.Refuse(reason, "See that the node is Ready, and that the pod longhorn-manager runs on it.")
	}
	if err == nil && len(found.Refusals) == 0 && len(found.Plan.Saved) > 0 {
		err = d.plan(ctx, r, api, &found)
	}
	return found.Finding, err
}

// Check does not wait.
func (d disk) Check(ctx context.Context, r step.Reader) (step.Finding[diskPlan, diskOutputs], error) {
	d.Within = 0
	return d.Inspect(ctx, r)
}

// look compares the records of the subject's disks with the disks.
func (d disk) look(ctx context.Context, r step.Reader, api kubectl.Client) (diskFinding, error) {
	var found diskFinding
	found.Outputs.Replaced = []string{}
	all, err := kubectl.List[longhorn.Node](ctx, api, longhorn.Nodes, kubectl.Filter{})
	if errors.Is(err, kubectl.ErrNoResource) {
		found.Summary = notInstalled
		return found, nil
	} else if err != nil {
		return found, err
	}
	found.Outputs.Installed = true
	name, err := rke2.NodeName(ctx, r)
	if err != nil {
		return found, err
	}
	at := slices.IndexFunc(all, func(n longhorn.Node) bool { return n.Name == name })
	if at < 0 {
		found.Summary = "Longhorn has no record of " + name
		return found, nil
	}
	n := all[at]
	found.Plan = diskPlan{Server: api.Host(), Node: n.Ref()}
	if found.Plan.Saved, err = savedDisks(n); err != nil {
		return found, err
	}
	if !n.Ready().True() {
		found.unsettled = append(found.unsettled, fmt.Sprintf("Longhorn's node %s is not ready: %s", name, why(n.Ready())))
	}
	disks := map[string]json.RawMessage{}
	maps.Copy(disks, n.Spec.Disks)
	for name, settings := range found.Plan.Saved {
		disks[name] = settings
		delete(disks, placeholder(name))
	}
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		if err := d.compare(ctx, r, &found, n, name, disks[name]); err != nil {
			return found, err
		}
	}
	if len(found.Plan.Saved)+len(found.Refusals)+len(found.unsettled) == 0 {
		found.Summary = "Longhorn's records match the disks of " + name
	}
	return found, nil
}

func (d disk) compare(ctx context.Context, r step.Reader, found *diskFinding, n longhorn.Node, name string, settings json.RawMessage) error {
	var spec struct{ Path, DiskType string }
	if err := json.Unmarshal(settings, &spec); err != nil {
		return fmt.Errorf("read the settings of disk %s: %w", name, err)
	}
	status, title := n.Status.DiskStatus[name], fmt.Sprintf("disk %s (%s)", name, spec.Path)
	if spec.DiskType == "block" {
		if !status.Ready().True() {
			found.Refuse(title+" is a block device, which belay does not repair, and is not ready: "+why(status.Ready()), "Remove the disk and add it again in Longhorn's own interface.")
		}
		return nil
	}
	g, err := readGround(ctx, r, spec.Path)
	if err != nil {
		return err
	}
	_, recorded := n.Spec.Disks[name]
	same := g.uuid != "" && g.uuid == status.DiskUUID
	switch {
	case recorded && same && status.Ready().True():
		if room := status.Conditions.Get("Schedulable"); room.Status == "False" {
			found.Warn("%s takes no replicas: %s", title, why(room))
		}
	case recorded && same:
		found.unsettled = append(found.unsettled, title+" has the recorded UUID, and is not ready: "+why(status.Ready()))
	case g.unmounted() != "":
		found.Refuse(fmt.Sprintf("%s is not wiped but unmounted: nothing is mounted at %s", title, g.unmounted()),
			fmt.Sprintf("Run mount %s on the node. Longhorn then finds its disk again.", step.Quote(g.unmounted())))
	case !recorded: // a run that failed has removed it
	case g.uuid == "" || status.DiskUUID == "" || status.Ready().Reason != filesystemChanged:
		reason := "Longhorn has not looked at " + title + " as it is now"
		if status.Ready().Status == "False" {
			reason += ": " + why(status.Ready())
		}
		found.unsettled = append(found.unsettled, reason)
	default:
		found.Plan.Saved[name] = settings
		found.Plan.Stale = append(found.Plan.Stale, staleDisk{Name: name, Path: spec.Path, UUID: status.DiskUUID})
		return d.requireWiped(ctx, r, &found.Report, title, g)
	}
	return nil
}

// requireWiped refuses where the data of a disk with another UUID may still exist.
func (d disk) requireWiped(ctx context.Context, r step.Reader, report *step.Report, title string, g ground) error {
	if len(g.replicas) > 0 {
		report.Refuse(fmt.Sprintf("%s has another UUID than its record, but it is not empty: it holds the replicas %s", title, strings.Join(g.replicas, ", ")),
			"See whether the wrong disk is mounted there, or longhorn-disk.cfg was lost. If they are of no use, move them away.")
	}
	if g.mount != "/" {
		return nil
	}
	idle, err := idleDevices(ctx, r, d.Ignore)
	if len(idle) > 0 {
		report.Refuse(fmt.Sprintf("%s is on the root filesystem, and may belong on a device that is not mounted: %s", title, strings.Join(idle, ", ")),
			"If that is Longhorn's disk, mount it there and add it to fstab. If not, name it in ignore.")
	}
	return err
}
