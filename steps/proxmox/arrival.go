package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

// arrival judges one node as the target of one VM. It leaves room, in memory and on storage,
// to its caller, since that depends on what else moves.
type arrival struct {
	*traveller
	report *step.Report
	ignore ignored

	target    string
	from, to  pve.NodeStatus
	available map[string]pve.Storage

	mapping storageMap       // for each local storage that the VM uses
	space   map[string]int64 // what its disks take of each of the target's storages
	present []pve.Volume     // what is there already under the VM's id
}

// arrive adds a refusal for everything that keeps a VM from one node, which is online.
func (s *survey) arrive(ctx context.Context, report *step.Report, t *traveller, target string, asked storageMap, ignore ignored) (*arrival, error) {
	a := &arrival{traveller: t, report: report, ignore: ignore, target: target, mapping: storageMap{}, space: map[string]int64{}}
	var err error
	if a.from, err = s.api.NodeStatus(ctx, t.Node); err != nil {
		return nil, err
	}
	if a.to, err = s.api.NodeStatus(ctx, target); err != nil {
		return nil, err
	}
	if len(t.local)+len(t.shared) > 0 {
		if a.available, err = s.api.Storages(ctx, target); err != nil {
			return nil, err
		}
	}
	if len(t.file.Bridges()) > 0 {
		bridges, err := s.api.Bridges(ctx, target)
		if err != nil {
			return nil, err
		}
		a.checkBridges(bridges)
	}
	nodes, err := s.api.HANodes(ctx)
	if err != nil {
		return nil, err
	}
	a.checkCPU()
	a.checkStorages(asked)
	a.checkSnapshots()
	a.checkRules()
	a.checkHA(nodes)
	return a, nil
}

func (a *arrival) checkBridges(bridges []string) {
	cards := a.file.Bridges()
	for _, card := range slices.Sorted(maps.Keys(cards)) {
		if !slices.Contains(bridges, cards[card]) {
			a.report.Refuse(fmt.Sprintf("%s has no bridge %s, which %s of %s is plugged into", a.target, cards[card], card, a),
				"Create it there. The node has: "+phrase.List(bridges))
		}
	}
}

// levelFlags are the telling flags, as Linux names them, of the processor types that suit any maker.
var levelFlags = map[string]string{
	"x86-64-v2":     "popcnt sse4_2",
	"x86-64-v2-AES": "popcnt sse4_2 aes",
	"x86-64-v3":     "popcnt sse4_2 aes avx avx2",
	"x86-64-v4":     "popcnt sse4_2 aes avx avx2 avx512f",
}

func (a *arrival) checkCPU() {
	if threads := a.file.Threads(); a.to.CPU.Threads > 0 && threads > int(a.to.CPU.Threads) {
		a.report.Refuse(fmt.Sprintf("%s has %d processors, and %s only %d", a, threads, a.target, a.to.CPU.Threads), "Choose a larger node.")
	}
	if a.status.Live() && a.to.Major() != 0 && a.to.Major() < a.from.Major() {
		a.report.Warn("%s runs Proxmox %d and %s runs %d: a live migration to an older QEMU may fail", a.Node, a.from.Major(), a.target, a.to.Major())
	}

	model := cmp.Or(a.file.Config["cpu"].Main("cputype"), "kvm64")
	needs := levelFlags[model]
	if (model == "host" || model == "max") && a.status.Live() {
		needs = a.from.CPU.Flags
		if needs == "" || a.to.CPU.Flags == "" {
			a.ignore.refuse(a.report, cpuLimit, fmt.Sprintf("%s has the CPU type %s, and the nodes' processors cannot be compared", a, model), "Move it while it is off.")
			return
		}
	}
	has := strings.Fields(a.to.CPU.Flags)
	missing := slices.DeleteFunc(strings.Fields(needs), func(flag string) bool { return slices.Contains(has, flag) })
	switch {
	case len(missing) > 0:
		if len(missing) > 8 {
			missing = append(missing[:8], "and more")
		}
		a.ignore.refuse(a.report, cpuLimit,
			fmt.Sprintf("%s has the CPU type %s, and the processor of %s (%s) lacks %s", a, model, a.target, a.to.CPU.Model, phrase.List(missing)),
			"The guest could crash there. Give it a CPU type that both nodes have, and restart it.")
	case a.status.Live() && a.from.CPU.Model != a.to.CPU.Model && levelFlags[model] == "" && model != "kvm64" && model != "qemu64":
		a.report.Warn("%s has the CPU type %s, and the processors differ: %s on %s, %s on %s", a, model, a.from.CPU.Model, a.Node, a.to.CPU.Model, a.target)
	}
}

// unusable says why a node's storage cannot take VM disks, or returns "".
func unusable(storages map[string]pve.Storage, node, name string) string {
	switch storage, enabled := storages[name]; {
	case !enabled:
		return fmt.Sprintf("%s has no storage %s", node, name)
	case !bool(storage.Active):
		return fmt.Sprintf("the storage %s is not active on %s", name, node)
	case !storage.Holds("images"):
		return fmt.Sprintf("the storage %s on %s takes no VM disks", name, node)
	}
	return ""
}

func (a *arrival) checkStorages(asked storageMap) {
	refused := map[string]bool{}
	for _, disk := range a.shared {
		if name := disk.Volume.Storage(); !bool(a.available[name].Active) && !refused[name] {
			refused[name] = true
			a.report.Refuse(fmt.Sprintf("the shared storage %s, which has %s of %s, is not available on %s", name, disk.Key, a, a.target), "Look there: pvesm status")
		}
	}
	for _, disk := range a.local {
		from := disk.Volume.Storage()
		to := asked.of(from)
		a.mapping[from] = to
		switch why := unusable(a.available, a.target, to); {
		case refused[from]:
		case why != "":
			refused[from] = true
			a.report.Refuse(fmt.Sprintf("%s, for %s of %s", why, disk.Key, a), a.mappingAdvice(from))
		case !a.replicated(disk, a.target):
			if a.space[to] += disk.Size; !a.mirrored(disk) {
				a.checkOfflineCopy(disk, a.available[to])
			}
		}
	}
	if a.status.Managed() && a.mapping.String() != "" {
		a.report.Refuse(fmt.Sprintf("the HA manager moves %s, and would drop the change of storage (%s)", a, a.mapping),
			fmt.Sprintf("Take it out of the manager's hands for the move: ha-manager set vm:%d --state ignored", a.id))
	}
}

var (
	fileStorages  = []string{"dir", "nfs", "cifs", "glusterfs", "cephfs", "btrfs"}
	blockStorages = []string{"lvm", "lvmthin", pve.RBD, "zfspool"}
)

// checkOfflineCopy judges a volume that goes from storage to storage, which converts nothing:
// ZFS sends to and takes from only ZFS, and an image file other than raw must stay a file.
func (a *arrival) checkOfflineCopy(disk pve.Disk, to pve.Storage) {
	from := a.storageOf(disk).Type
	known := func(kind string) bool {
		return slices.Contains(fileStorages, kind) || slices.Contains(blockStorages, kind)
	}
	format := strings.TrimPrefix(path.Ext(string(disk.Volume)), ".")
	isImage := format == "qcow2" || format == "vmdk"
	fix := "Give target_storage a storage of the type " + from + "."
	switch {
	case disk.Volume.CloudInit():
		fix += fmt.Sprintf(" Or make the drive again on shared storage, on %s: qm set %d --%s STORAGE:cloudinit", a.Node, a.id, step.Quote(disk.Key))
	case len(a.file.SnapshotsOf(disk.Volume)) == 0: // a snapshot would keep the old volume
		fix += fmt.Sprintf(" Or first move the volume to shared storage, on %s: qm disk move %d %s STORAGE --delete 1", a.Node, a.id, step.Quote(disk.Key))
	}
	what := fmt.Sprintf("%s of %s, %s, is not copied live", disk.Key, a, disk.Volume)
	switch {
	case !known(from) || !known(to.Type):
		if from != to.Type {
			a.report.Warn("%s, and Proxmox may refuse to copy it from %s to %s", what, from, to.Type)
		}
	case isImage && (slices.Contains(blockStorages, from) || slices.Contains(blockStorages, to.Type)):
		a.report.Refuse(fmt.Sprintf("%s, and Proxmox cannot then copy %s from %s to %s", what, format, from, to.Type), fix)
	case (from == "zfspool") != (to.Type == "zfspool"):
		a.report.Refuse(fmt.Sprintf("%s, and Proxmox cannot then copy it from %s to %s", what, from, to.Type), fix)
	}
}

func (a *arrival) mappingAdvice(from string) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(a.available)), func(name string) bool { return unusable(a.available, a.target, name) != "" })
	if len(names) == 0 {
		return "The node has no storage for VM disks: pvesm status"
	}
	return fmt.Sprintf(`Say where the disks go, with target_storage = "%s:STORAGE". The node has: %s`, from, phrase.List(names))
}

func (a *arrival) checkSnapshots() {
	for _, disk := range a.local {
		snapshots := a.file.SnapshotsOf(disk.Volume)
		if len(snapshots) == 0 || disk.CDROM || disk.Key == "vmstate" || a.replicated(disk, a.target) {
			continue
		}
		storage, isQcow2 := a.storageOf(disk), strings.HasSuffix(string(disk.Volume), ".qcow2")
		fix := fmt.Sprintf("Delete them, on %s: qm delsnapshot %d %s", a.Node, a.id, step.Quote(snapshots[0]))
		if storage.Type == "zfspool" || storage.Type == "btrfs" && strings.HasSuffix(string(disk.Volume), ".raw") || isQcow2 && !storage.VolumeChain {
			if !a.status.Live() {
				continue
			}
			fix = "Move the VM while it is off. Or else: " + fix
		}
		a.report.Refuse(fmt.Sprintf("the local disk %s of %s has snapshots: %s", disk.Key, a, phrase.List(snapshots)), fix)
	}
}

func (a *arrival) checkRules() {
	if a.status.Live() && len(a.replicas) > 0 && !slices.Contains(a.replicas, a.target) {
		a.report.Refuse(fmt.Sprintf("%s is replicated to %s, and not to %s", a, phrase.List(a.replicas), a.target), "Add a replication job for that node, or remove the others: pvesr list")
	}
	verdict := a.proxmox.Nodes[a.target]
	if len(verdict.MissingDevices) > 0 {
		a.report.Refuse(fmt.Sprintf("%s lacks the mapped devices of %s: %s", a.target, a, phrase.List(verdict.MissingDevices)), "Add the node to their resource mappings.")
	}
	for _, blocker := range verdict.Blockers {
		a.report.Refuse(fmt.Sprintf("an HA rule (%s, %s) keeps %s from %s", blocker.Cause, blocker.ID, a, a.target), "See the rules: ha-manager rules config")
	}
}

// checkHA refuses a move that the HA manager would ignore or take back.
func (a *arrival) checkHA(nodes pve.HANodes) {
	preferred := a.policy.Preferred(a.target, nodes)
	switch {
	case nodes[a.target] == pve.Maintenance:
		a.report.Refuse(a.target+" is in HA maintenance mode", "Choose another node, or end that: ha-manager crm-command node-maintenance disable "+step.Quote(a.target))
	case !a.status.Managed():
	case !nodes.Available(a.target):
		a.report.Refuse(fmt.Sprintf("the HA manager does not count %s as online, and would not move %s there", a.target, a), "Look: ha-manager status")
	case !a.policy.Allows(a.target):
		a.report.Refuse(fmt.Sprintf("the HA %s restricts %s to %s, and not %s", a.policy.Rule, a, phrase.List(slices.Sorted(maps.Keys(a.policy.Priorities))), a.target),
			fmt.Sprintf("Choose one of those, or add %s to the %s.", a.target, a.policy.Rule))
	case len(preferred) > 0 && a.status.Live():
		a.report.Refuse(fmt.Sprintf("the HA %s prefers %s for %s, so the HA manager would move it off %s at once", a.policy.Rule, phrase.List(preferred), a, a.target),
			fmt.Sprintf("Change its priorities, or turn its failback off. To empty a node for a while: ha-manager crm-command node-maintenance enable %s", step.Quote(a.Node)))
	case len(preferred) > 0:
		a.report.Warn("the HA %s prefers %s, and will move %s there when it is started", a.policy.Rule, phrase.List(preferred), a)
	}
}

// requireSpace adds a refusal for each of a node's storages that has less free than is needed of it.
func requireSpace(report *step.Report, node string, storages map[string]pve.Storage, needs map[string]int64, ignore ignored) {
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if free := int64(storages[name].Free); needs[name] > free {
			ignore.refuse(report, spaceLimit,
				fmt.Sprintf("the storage %s on %s has %s free, and the disks need %s", name, node, phrase.Size(free), phrase.Size(needs[name])), "Make room, or choose another storage.")
		}
	}
}
