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
	"github.com/belay-run/belay/steps/internal/rke2"
)

func diskKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "longhorn_disk",
		Summary: "Replace Longhorn's record of a disk that was wiped",
		Details: `The subject is the node. Where Longhorn's record of a disk has another UUID than the disk has, the step deletes the records of the replicas that were on it, removes the disk and adds it back with the same settings. No file on the node is touched. It first waits for Longhorn to have looked at a node that has only just joined.

To Longhorn, a disk that is not mounted looks wiped. The step refuses if fstab or a mount unit names a mount that is missing, if the folder holds replicas, or if it is on the root filesystem while a device with a filesystem lies unmounted. It also refuses while any volume has no healthy replica on a ready disk outside the rebuilt nodes.

With no Longhorn, or no record of the node, there is nothing to do. The change cannot be rolled back.`,
		Example: `step "longhorn_disk" "disks" {
  on      = "worker-1"
  rebuilt = ["worker-1", "worker-2"]
}`,
	}, disk{Within: 5 * time.Minute})
}

// filesystemChanged is the reason that Longhorn gives for a disk with another UUID, among others.
const filesystemChanged = "DiskFilesystemChanged"

// savedMark is the annotation of a Longhorn node that holds the settings of the disks that are
// being replaced. From it any later run finishes what one that failed has begun.
const savedMark = "belay/replacing-disks"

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
	all, err := kubectl.List[node](ctx, api, nodes, kubectl.Filter{})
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
	at := slices.IndexFunc(all, func(n node) bool { return n.Name == name })
	if at < 0 {
		found.Summary = "Longhorn has no record of " + name
		return found, nil
	}
	n := all[at]
	found.Plan = diskPlan{Server: api.Host(), Node: n.ref(), Saved: map[string]json.RawMessage{}}
	if saved := n.Annotations[savedMark]; saved != "" {
		if err := json.Unmarshal([]byte(saved), &found.Plan.Saved); err != nil {
			return found, fmt.Errorf("read the annotation %s of Longhorn's node %s: %w", savedMark, name, err)
		}
	}
	if !n.ready().True() {
		found.unsettled = append(found.unsettled, fmt.Sprintf("Longhorn's node %s is not ready: %s", name, why(n.ready())))
	}
	disks := map[string]json.RawMessage{}
	maps.Copy(disks, n.Spec.Disks)
	maps.Copy(disks, found.Plan.Saved)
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

func (d disk) compare(ctx context.Context, r step.Reader, found *diskFinding, n node, name string, settings json.RawMessage) error {
	var spec struct{ Path, DiskType string }
	if err := json.Unmarshal(settings, &spec); err != nil {
		return fmt.Errorf("read the settings of disk %s: %w", name, err)
	}
	status, title := n.Status.DiskStatus[name], fmt.Sprintf("disk %s (%s)", name, spec.Path)
	if spec.DiskType == "block" {
		if !status.ready().True() {
			found.Refuse(title+" is a block device, which belay does not repair, and is not ready: "+why(status.ready()), "Remove the disk and add it again in Longhorn's own interface.")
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
	case recorded && same && status.ready().True():
		if room := status.Conditions.Get("Schedulable"); room.Status == "False" {
			found.Warn("%s takes no replicas: %s", title, why(room))
		}
	case recorded && same:
		found.unsettled = append(found.unsettled, title+" has the recorded UUID, and is not ready: "+why(status.ready()))
	case g.unmounted() != "":
		found.Refuse(fmt.Sprintf("%s is not wiped but unmounted: nothing is mounted at %s", title, g.unmounted()),
			fmt.Sprintf("Run mount %s on the node. Longhorn then finds its disk again.", step.Quote(g.unmounted())))
	case !recorded: // a run that failed has removed it
	case g.uuid == "" || status.DiskUUID == "" || status.ready().Reason != filesystemChanged:
		reason := "Longhorn has not looked at " + title + " as it is now"
		if status.ready().Status == "False" {
			reason += ": " + why(status.ready())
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

// plan proves that no data depends on the stale disks, and says what is to be done.
func (d disk) plan(ctx context.Context, r step.Reader, api kubectl.Client, found *diskFinding) (err error) {
	plan := &found.Plan
	for _, name := range slices.Sorted(maps.Keys(plan.Saved)) {
		if !slices.ContainsFunc(plan.Stale, func(s staleDisk) bool { return s.Name == name }) {
			found.Change("give %s its disk %s back, with the settings that an earlier run saved", plan.Node.Name, name)
		}
	}
	if len(plan.Stale) == 0 {
		return nil
	}
	if plan.Rebuilt, err = d.rebuiltNodes(ctx, r, api, plan.Node.Name); err != nil {
		return err
	}
	s, err := readStorage(ctx, api)
	if err != nil {
		return err
	}
	found.Refusals, found.Risk = s.endangered(plan.Rebuilt), step.Outage
	for _, stale := range plan.Stale {
		found.Change("replace the record of disk %s (%s) on %s, whose UUID %s is gone", stale.Name, stale.Path, plan.Node.Name, stale.UUID)
		// A disk that is not ready lists no replicas, whatever it held.
		for _, replica := range s.replicas {
			if replica.Spec.DiskID == stale.UUID {
				plan.Replicas = append(plan.Replicas, replica.Name)
				found.Change("delete the record of replica %s, which was on it", replica.Name)
			}
		}
	}
	return nil
}

// rebuiltNodes returns every name that the rebuilt hosts may have in Longhorn. One too many only
// makes the proof stricter. A host that cannot be asked and resembles no Node has none that is
// Ready, so its replicas are not counted either.
func (d disk) rebuiltNodes(ctx context.Context, r step.Reader, api kubectl.Client, subject string) ([]string, error) {
	known, err := kubectl.List[kubectl.Node](ctx, api, kubectl.Nodes, kubectl.Filter{})
	if err != nil {
		return nil, err
	}
	names := []string{subject}
	for _, host := range r.Site().Hosts {
		if !slices.Contains(d.Rebuilt, host.Name) || host.Cluster != r.Host().Cluster || host.Name == r.Host().Name {
			continue
		}
		if own, err := rke2.NodeName(ctx, r.On(host.Name)); err == nil {
			names = append(names, own)
		}
		for _, n := range known {
			if n.Resembles(host) {
				names = append(names, n.Name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// endangered returns a refusal for each volume whose data is not known to be outside the rebuilt nodes.
func (s storage) endangered(rebuilt []string) []step.Problem {
	var problems []step.Problem
	for _, v := range s.volumes {
		if s.copies(v, rebuilt) == 0 && !s.blank(v) {
			problems = append(problems, step.Problem{
				Reason: fmt.Sprintf("volume %s has no healthy replica outside %s", v, strings.Join(rebuilt, ", ")),
				Fix:    "Bring back a node or a disk that has one. If there is none, restore the volume from a backup and delete this one.",
			})
		}
	}
	return problems
}
