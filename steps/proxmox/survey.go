package proxmox

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

// survey is one look at a cluster that has quorum. To see a change, take another survey.
type survey struct {
	r       step.Reader
	api     pve.Client
	cluster pve.Cluster
	guests  pve.Guests // with no more than their places, until the survey is measured
	memory  map[string]pve.Memory
}

// place is a storage on a node.
type place struct{ node, storage string }

func look(ctx context.Context, r step.Reader) (s *survey, err error) {
	s = &survey{r: r, api: pve.Cached(r)}
	if s.cluster, err = s.api.Quorate(ctx); err == nil {
		s.guests, err = s.api.Locations(ctx, s.cluster)
	}
	return s, err
}

// lookConfirmed is look for a step that destroys something: nothing is cached, and the other nodes must agree.
func lookConfirmed(ctx context.Context, r step.Reader) (s *survey, err error) {
	s = &survey{r: r, api: pve.On(r)}
	if s.cluster, err = s.api.Confirmed(ctx); err == nil {
		s.guests, err = s.api.Locations(ctx, s.cluster)
	}
	return s, err
}

// measure adds the statistics of every guest and node, which are up to ten seconds old.
func (s *survey) measure(ctx context.Context) error {
	all, err := s.api.Resources(ctx, s.cluster)
	s.guests, s.memory = all.Guests, all.Memory
	return err
}

// lookAgain takes a survey after a write, which the step's own host may not have survived. Any
// node of the cluster will then do, but none of another, whose VMs may have the same ids.
func lookAgain(ctx context.Context, r step.Reader, cluster pve.Cluster) (*survey, error) {
	s, err := look(ctx, r)
	if err == nil || ctx.Err() != nil {
		return s, err
	}
	for _, host := range r.Site().Group(pve.Group) {
		if host.Name == r.Host().Name {
			continue
		}
		if s, failure := look(ctx, r.On(host.Name)); failure == nil && s.cluster.Same(cluster) {
			return s, nil
		}
	}
	return nil, err
}

// volumesOf returns the volumes at a place that belong to a VM.
func (s *survey) volumesOf(ctx context.Context, vmid int, at place) ([]pve.Volume, error) {
	all, err := s.api.Volumes(ctx, at.node, at.storage)
	var own []pve.Volume
	for _, volume := range all {
		if int(volume.Owner) == vmid {
			own = append(own, volume.ID)
		}
	}
	return own, err
}

// tasksOf returns a VM's tasks on its node, running and ended, the latest first.
func (s *survey) tasksOf(ctx context.Context, v *vm) ([]pve.Task, error) {
	tasks, err := s.api.Tasks(ctx, v.Node, pve.TaskFilter{})
	return slices.DeleteFunc(tasks, func(task pve.Task) bool { return !task.Names(v.id) }), err
}

// requireOnline adds a refusal unless a node can take a VM.
func (s *survey) requireOnline(report *step.Report, name string) bool {
	node, exists := s.cluster.Node(name)
	if !exists {
		report.Refuse("the cluster has no node "+name, "The nodes that are online: "+phrase.List(s.cluster.Names(true)))
	} else if !node.Online {
		report.Refuse(name+" is offline", "Bring it back, or choose one of "+phrase.List(s.cluster.Names(true)))
	}
	return bool(node.Online)
}

// vm is a VM on a node that is up.
type vm struct {
	pve.Guest
	id     int
	file   pve.ConfigFile
	status pve.Status
}

// findVM takes a survey and finds a VM in it. The VM is nil after an error, or with a refusal.
func findVM(ctx context.Context, r step.Reader, report *step.Report, vmid int) (*survey, *vm, error) {
	s, err := look(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	v, err := s.vm(ctx, report, vmid)
	return s, v, err
}

func (s *survey) vm(ctx context.Context, report *step.Report, vmid int) (*vm, error) {
	guest, found := s.guests.RequireVM(report, vmid)
	if !found {
		return nil, nil
	}
	return s.read(ctx, guest)
}

// findAgain is findVM for after a write, when it is an error that there is no such VM.
func findAgain(ctx context.Context, r step.Reader, cluster pve.Cluster, vmid int) (*survey, *vm, error) {
	s, err := lookAgain(ctx, r, cluster)
	if err != nil {
		return nil, nil, err
	}
	var report step.Report
	v, err := s.vm(ctx, &report, vmid)
	if len(report.Refusals) > 0 {
		err = &report.Refusals[0]
	}
	return s, v, err
}

func (s *survey) read(ctx context.Context, guest pve.Guest) (*vm, error) {
	if guest.NodeDown {
		return nil, &step.Problem{
			Reason: fmt.Sprintf("%s is on %s, which is offline, so its state is unknown", guest, guest.Node),
			Fix:    "Bring the node back. It may only be cut off, with the VM still running.",
		}
	}
	v := &vm{Guest: guest, id: int(guest.VMID)}
	var err error
	if v.file, err = s.api.ConfigFile(ctx, guest.Node, v.id); err != nil {
		return nil, err
	}
	if guest.Status == pve.Running { // by a measured survey; too late a word of a stop only makes a plan more careful
		v.status.Process, v.status.HA.Managed, v.status.HA.State = pve.Running, guest.HAState != "", guest.HAState
	} else if v.status, err = s.api.Status(ctx, guest.Node, v.id); err != nil {
		return nil, err
	}
	v.Name, v.Lock, v.Template = v.file.Config["name"], string(v.file.Config["lock"]), pve.Bool(v.file.Is("template"))
	v.Status, v.HAState = v.status.State(), v.status.HA.State
	return v, nil
}

// whereabouts is such as "VM 201 (web) is on pve1, paused and locked (migrate)".
func (v *vm) whereabouts() string {
	text := fmt.Sprintf("%s is on %s, %s", v, v.Node, v.Status)
	if v.Lock != "" {
		text += " and locked (" + v.Lock + ")"
	}
	return text
}

// watchers are the types of task that only look at a VM, for as long as somebody likes.
var watchers = []string{"vncproxy", "spiceproxy", "termproxy"}

// requireIdle adds a refusal for a lock, and one for each task that works on the VM.
func (s *survey) requireIdle(ctx context.Context, report *step.Report, v *vm) error {
	tasks, err := s.tasksOf(ctx, v)
	for _, task := range tasks {
		if task.Running() && !slices.Contains(watchers, task.Type) {
			report.Refuse(fmt.Sprintf("the task %s, of %s, is working on %s", task.Type, task.Who(), v),
				task.Advice())
		}
	}
	if v.Lock != "" {
		report.Refuse(fmt.Sprintf("%s is locked (%s)", v, v.Lock), v.unlockAdvice())
	}
	return err
}

func (v *vm) unlockAdvice() string {
	if v.Lock == "suspended" {
		return "It is hibernating. Start it first."
	}
	return fmt.Sprintf("If no task runs on any node, the lock is left over. Then, on %s: qm unlock %d", v.Node, v.id)
}

// requireSame adds a refusal if the id now belongs to another VM than the one that had uuid.
func (v *vm) requireSame(report *step.Report, uuid string) bool {
	if v.file.UUID() != uuid {
		report.Refuse(fmt.Sprintf("%s is not the VM that belay changed: its UUID was %q and is %q", v, uuid, v.file.UUID()),
			"The id has been used again. See by whom, with the kind proxmox_tasks.")
	}
	return v.file.UUID() == uuid
}

// headroom is the memory that a node must have left, for itself and for QEMU's own needs.
const headroom = 1 << 30

// spare returns how much memory a node can give to another VM.
func spare(node pve.NodeStatus) int64 { return int64(node.Memory.Total-node.Memory.Used) - headroom }

// requireMemory adds a refusal unless a node has the memory to run a VM.
func (s *survey) requireMemory(ctx context.Context, report *step.Report, v *vm, node string, ignore ignored) error {
	need, err := v.file.Memory()
	if err != nil {
		return err
	}
	status, err := s.api.NodeStatus(ctx, node)
	if err == nil && need > spare(status) {
		ignore.refuse(report, memoryLimit,
			fmt.Sprintf("%s has %s of memory to spare, and %s needs %s", node, phrase.Size(spare(status)), v, phrase.Size(need)), "Make room there.")
	}
	return err
}

// disks are the outputs that say where a VM's disks are.
type disks struct {
	Volumes map[string]pve.Volume `json:"volumes" doc:"The volume of each disk, by its key: scsi0, ide2, efidisk0 and so on. ISO images are left out."`
	Disks   map[string]string     `json:"disks" doc:"The storage of each disk that is on one, by the same keys."`
}

func disksOf(config pve.Config) disks {
	found := disks{Volumes: map[string]pve.Volume{}, Disks: map[string]string{}}
	for _, disk := range config.Disks() {
		if disk.CDROM && !disk.Volume.CloudInit() {
			continue
		}
		if found.Volumes[disk.Key] = disk.Volume; disk.Volume.Storage() != "" {
			found.Disks[disk.Key] = disk.Volume.Storage()
		}
	}
	return found
}
