package proxmox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/valid"
)

func migrateKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "vm_migrate",
		Summary: "Move a VM to another Proxmox node, live if it runs, with its local disks",
		Details: `It finds the VM's node, which must be in the inventory, and runs qm migrate there. First it names every obstacle: an offline target, too little memory or space, a missing storage or bridge, an unlike processor, snapshots, local ISO images, passthrough, a leftover cloud-init volume, a lock or a running task, HA maintenance mode, an HA group or rule that would move it back. Of a VM under HA it waits for the move itself, not just for the request.

Afterwards the VM must be on the target, unlocked, running if it ran, and with no disk left behind. After a failure the step says where the VM is, and what is left on the other node. It removes no volume.

As a check with expect = "possible", its outputs say how things will be after the move, but for the volumes that have no name yet.

It does not tell Terraform: the runbook migrate-vm does. belay rollback moves the VM back, unless somebody has moved it since.`,
		Example: `step "vm_migrate" "move" {
  vmid           = 201
  target         = "pve4"
  target_storage = "local-lvm:fast"
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, migrate{})
}

type migrate struct {
	VMID          int      `arg:"vmid,required" doc:"The VM."`
	Target        string   `arg:"target,required" doc:"The node to move it to, by its name in Proxmox."`
	TargetStorage string   `arg:"target_storage" doc:"The storage for its local disks, or pairs such as \"a:b,c:d\". By default they keep their storage's name. Shared disks stay where they are."`
	BWLimit       int      `arg:"bwlimit" doc:"The most KiB a second to send. By default the datacenter's limit holds."`
	Ignore        []string `arg:"ignore" doc:"Obstacles that only warn, out of \"memory\", \"space\" and \"cpu\"."`
}

type migrateOutputs struct {
	Node     string `json:"node" doc:"The node that the VM is on, after the step."`
	Source   string `json:"source" doc:"The node that it was on: the same, if it did not have to move."`
	Downtime int    `json:"downtime_ms" doc:"For how many milliseconds it stood still. 0 if it was not moved live."`
	disks
}

type migratePlan struct {
	Cluster pve.Cluster `json:"cluster"`
	Host    string      `json:"host"` // the inventory's name for the source
	Source  string      `json:"source"`
	UUID    string      `json:"uuid"`
	State   string      `json:"state"`
	HA      bool        `json:"ha,omitempty"`
	Trail   trail       `json:"trail"`

	Jobs      []string `json:"jobs,omitempty"`      // mirror jobs that are left over in the VM's QEMU
	Conntrack bool     `json:"conntrack,omitempty"` // both nodes can hand over the firewall's connections

	Was     map[string]string `json:"was"`               // the storage of each disk
	Mapping storageMap        `json:"mapping"`           // for each local storage in use
	Copied  []pve.Volume      `json:"copied,omitempty"`  // what the source must be rid of
	Present []pve.Volume      `json:"present,omitempty"` // what the target had before, under the VM's id
}

type migrateFinding = step.Finding[migratePlan, migrateOutputs]

func (m migrate) Validate() []step.Mistake {
	var found valid.Mistakes
	found.VMID("vmid", m.VMID)
	checkNode(&found, "target", m.Target)
	checkStorageMap(&found, m.TargetStorage)
	checkIgnored(&found, m.Ignore, memoryLimit, spaceLimit, cpuLimit)
	if m.BWLimit < 0 {
		found.Add("bwlimit", "Give KiB a second, such as 102400 for 100 MiB.")
	}
	return found
}

func (m migrate) Inspect(ctx context.Context, r step.Reader) (migrateFinding, error) {
	var found migrateFinding
	s, v, err := findVM(ctx, r, &found.Report, m.VMID)
	if v == nil {
		return found, err
	}
	asked, _ := parseStorageMap(m.TargetStorage)
	err = m.plan(ctx, &found, s, v, asked)
	return found, err
}

func (m migrate) plan(ctx context.Context, found *migrateFinding, s *survey, v *vm, asked storageMap) error {
	found.Summary = v.whereabouts()
	found.Outputs = migrateOutputs{Node: v.Node, Source: v.Node, disks: disksOf(v.file.Config)}
	if v.Node == m.Target {
		if v.Lock == "migrate" { // it has not quite arrived, or is leaving
			return s.requireIdle(ctx, &found.Report, v)
		} else if v.status.Live() && v.Status != pve.Running {
			found.Warn("%s", v.whereabouts())
		}
		return nil
	}

	online := s.requireOnline(&found.Report, m.Target)
	t, err := s.prepare(ctx, &found.Report, v)
	if err != nil {
		return err
	}
	if online {
		s.expect(ctx, t, m.Target)
	}
	if err := s.depart(ctx, &found.Report, t); err != nil {
		return err
	}
	if found.Outputs = m.forecast(t, asked); !online {
		return nil
	}
	a, err := s.arrive(ctx, &found.Report, t, m.Target, asked, m.Ignore)
	if err != nil {
		return err
	}
	if err := s.checkCopies(ctx, a); err != nil {
		return err
	}
	jobs, err := s.checkQEMU(ctx, a)
	if err != nil {
		return err
	}
	requireSpace(&found.Report, m.Target, a.available, a.space, m.Ignore)
	if v.status.Live() {
		if err := s.requireMemory(ctx, &found.Report, v, m.Target, m.Ignore); err != nil {
			return err
		}
	}
	if len(found.Refusals) > 0 {
		return nil
	}

	found.Plan = migratePlan{
		Cluster: s.cluster, Source: v.Node, UUID: v.file.UUID(), State: v.Status, HA: v.status.Managed(),
		Was: disksOf(v.file.Config).Disks, Mapping: a.mapping, Present: a.present, Jobs: jobs,
		Conntrack: min(a.from.Major(), a.to.Major()) >= 9,
	}
	m.describe(found, a)
	if found.Plan.Host, err = s.api.HostOf(ctx, s.cluster, v.Node); err != nil {
		return err
	}
	found.Plan.Trail, err = s.trail(ctx, v, "qmigrate")
	return err
}

// forecast returns the outputs of a move that is yet to be made.
func (m migrate) forecast(t *traveller, asked storageMap) migrateOutputs {
	outputs := migrateOutputs{Node: m.Target, Source: t.Node, disks: disksOf(t.file.Config)}
	for key, volume := range outputs.Volumes {
		if slices.ContainsFunc(t.local, func(d pve.Disk) bool { return d.Volume == volume }) {
			outputs.Disks[key] = asked.of(volume.Storage())
			delete(outputs.Volumes, key) // the target chooses the name
		}
	}
	return outputs
}

func (m migrate) describe(found *migrateFinding, a *arrival) {
	how := "while it is off"
	if a.status.Live() {
		how = "live"
	}
	if found.Plan.HA {
		how += ", through the HA manager"
	}
	found.Risk = step.Outage
	for _, job := range found.Plan.Jobs {
		found.Change("dismiss the mirror job %s, which an interrupted task left in the QEMU of %s", job, a)
	}
	found.Change("move %s from %s to %s, %s", a, a.Node, m.Target, how)
	for _, disk := range a.local {
		if !a.replicated(disk, m.Target) {
			found.Plan.Copied = append(found.Plan.Copied, disk.Volume)
			what := string(disk.Volume)
			if disk.Size > 0 {
				what += ", " + phrase.Size(disk.Size)
			}
			found.Change("copy %s (%s) to %s", disk.Key, what, a.mapping.of(disk.Volume.Storage()))
		}
	}
	if found.Plan.HA && m.BWLimit > 0 {
		found.Warn("the HA manager drops bwlimit; only the datacenter's limit holds")
	}
}

func (m migrate) Undo(plan migratePlan) (step.Task, error) {
	back := migrate{VMID: m.VMID, Target: plan.Source, BWLimit: m.BWLimit, Ignore: m.Ignore}
	return step.NewTask(migrateUndo{made: plan, wentTo: m.Target, back: back}), nil
}

// migrateUndo takes back the plan made with the step back.
type migrateUndo struct {
	made   migratePlan
	wentTo string
	back   migrate
}

func (u migrateUndo) Inspect(ctx context.Context, r step.Reader) (migrateFinding, error) {
	var found migrateFinding
	s, v, err := findVM(ctx, r, &found.Report, u.back.VMID)
	if v == nil || !v.requireSame(&found.Report, u.made.UUID) {
		return found, err
	}
	if v.Node != u.wentTo && v.Node != u.made.Source {
		found.Refuse(fmt.Sprintf("belay moved %s to %s, and it has since gone to %s", v, u.wentTo, v.Node), "Find out why, with the kind proxmox_tasks.")
		return found, nil
	}

	// Proxmox maps storages and not disks, so what was merged cannot be parted again.
	now, home := disksOf(v.file.Config).Disks, storageMap{}
	for _, from := range slices.Sorted(maps.Keys(u.made.Mapping)) {
		if to := u.made.Mapping[from]; home[to] == "" {
			home[to] = from
		}
	}
	if err := u.back.plan(ctx, &found, s, v, home); err != nil {
		return found, err
	}
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if was, ends := u.made.Was[key], found.Plan.Mapping.of(now[key]); was != "" && was != ends && len(found.Refusals) == 0 {
			found.Warn("%s was on %s and ends on %s; to move it: qm disk move %d %s --delete 1", key, was, ends, v.id, step.Quote(key, was))
		}
	}
	return found, nil
}

func (u migrateUndo) Apply(ctx context.Context, w step.Writer, plan migratePlan) (migrateOutputs, error) {
	return u.back.Apply(ctx, w, plan)
}
