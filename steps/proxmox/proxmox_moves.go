package proxmox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/valid"
	"github.com/belay-run/belay/steps/proxmox/internal/placement"
)

func movesKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "proxmox_moves",
		Summary: "Plan which VMs to migrate, to empty a Proxmox node or to even out the cluster",
		Details: `It moves nothing: loop over its moves with vm_migrate, giving that the same target_storage. A target is online, has room, and passes the checks of vm_migrate. Made in the order of their keys, the moves never overfill a node.

With evacuate it places every VM of that node, stopped ones and templates too, and keeps a cluster's servers apart where it can. It fails if a guest must stay, unless leave_behind is set.

Without, it mends what proxmox_capacity finds, in as few moves as it can find, and warns of what it cannot mend.`,
		Example: `step "proxmox_moves" "plan" {
  evacuate = "pve1"
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, moves{MaxMemory: defaultMaxMemory})
}

type moves struct {
	Evacuate      string `arg:"evacuate" doc:"The node to empty, by its name in Proxmox."`
	LeaveBehind   bool   `arg:"leave_behind" doc:"With evacuate: only warn of the guests that cannot move."`
	TargetStorage string `arg:"target_storage" doc:"As for vm_migrate."`
	MaxMemory     int    `arg:"max_memory_percent" doc:"The highest load that a node may have, as for proxmox_capacity."`
}

type movesOutputs struct {
	Moves map[string]moveOutput `json:"moves" doc:"The moves, by vmid."`
	Stuck map[string]string     `json:"stuck" doc:"Why each guest that should move cannot, by vmid."`
}

type moveOutput struct {
	VMID   int    `json:"vmid"`
	Name   string `json:"name"`
	Source string `json:"source"`
	Target string `json:"target"`
	Why    string `json:"why"`
}

type movesFinding = step.Finding[step.None, movesOutputs]

func (m moves) Validate() []step.Mistake {
	var found valid.Mistakes
	if m.Evacuate != "" {
		checkNode(&found, "evacuate", m.Evacuate)
	}
	checkStorageMap(&found, m.TargetStorage)
	checkMaxMemory(&found, m.MaxMemory)
	return found
}

// board is a cluster as the planner sees it, with what is needed to explain its plan.
type board struct {
	moves
	*survey
	layout    placement.Layout
	family    map[int]server
	obstacles map[int][]string // why a guest cannot leave, or cannot go to some node
}

func (m moves) Inspect(ctx context.Context, r step.Reader) (movesFinding, error) {
	var found movesFinding
	s, err := look(ctx, r)
	if err != nil || m.Evacuate != "" && !s.requireOnline(&found.Report, m.Evacuate) {
		return found, err
	}
	if err := s.measure(ctx); err != nil {
		return found, err
	}
	b := &board{moves: m, survey: s, obstacles: map[int][]string{}}
	if b.family, err = s.servers(ctx, &found.Report, r.Site()); err != nil {
		return found, err
	}
	if err := b.lay(ctx, &found.Report); err != nil {
		return found, err
	}

	var planned placement.Moves
	if m.Evacuate != "" {
		planned = b.layout.Evacuate(m.Evacuate)
	} else {
		planned = b.layout.Spread()
	}
	b.show(&found, planned)
	b.showRest(&found, planned)
	return found, nil
}

// lay fills in the layout. It looks closely, which is slow, only at the guests that should move.
func (b *board) lay(ctx context.Context, report *step.Report) error {
	loads, err := b.loads(ctx, report)
	if err != nil {
		return err
	}
	b.layout.Nodes = map[string]placement.Node{}
	for name, l := range loads {
		excess := l.excess(b.MaxMemory)
		b.layout.Nodes[name] = placement.Node{Excess: excess, Room: min(-excess, l.total-l.used-headroom), Space: map[string]int64{}}
	}
	for _, listed := range b.guests {
		guest := placement.Guest{ID: int(listed.VMID), Node: listed.Node}
		if server, is := b.family[guest.ID]; is {
			guest.Family = "the servers" + ofCluster(server.cluster)
		}
		if listed.Status != pve.Stopped {
			guest.Memory = int64(listed.Memory)
		}
		b.layout.Guests = append(b.layout.Guests, guest)
	}
	for i, listed := range b.guests {
		if guest := &b.layout.Guests[i]; b.misplaced(b.layout, *guest) {
			if err := b.findTargets(ctx, guest, listed); err != nil {
				return err
			}
		}
	}
	return nil
}

// misplaced reports whether it would help to move a guest.
func (b *board) misplaced(l placement.Layout, guest placement.Guest) bool {
	if b.Evacuate != "" {
		return guest.Node == b.Evacuate
	}
	node, online := l.Nodes[guest.Node]
	listed, _ := b.guests.Find(guest.ID)
	return online && (l.Kin(guest.Family, guest.Node) > 1 || node.Excess > 0 && listed.Status != pve.Stopped)
}

func (b *board) findTargets(ctx context.Context, guest *placement.Guest, listed pve.Guest) error {
	if listed.Type != pve.VM {
		b.obstacles[guest.ID] = []string{"it is a container, which cannot move while it runs, and which belay does not move"}
		return nil
	}
	v, err := b.read(ctx, listed)
	if err != nil {
		return err
	}
	if guest.Memory, err = v.holds(); err != nil {
		return err
	}
	var leaving step.Report
	t, err := b.prepare(ctx, &leaving, v)
	if err != nil {
		return err
	}
	targets := slices.DeleteFunc(b.cluster.Names(true), func(node string) bool { return node == v.Node })
	b.expect(ctx, t, targets...)
	if err := b.depart(ctx, &leaving, t); err != nil || b.blocked(guest.ID, leaving) {
		return err
	}
	asked, _ := parseStorageMap(b.TargetStorage)
	guest.Targets = map[string]map[string]int64{}
	for _, target := range targets {
		var arriving step.Report
		a, err := b.arrive(ctx, &arriving, t, target, asked, nil)
		if err == nil && slices.ContainsFunc(t.local, func(d pve.Disk) bool { return d.Volume.CloudInit() }) {
			err = b.checkCopies(ctx, a) // of the other disks it only warns
		}
		if err != nil {
			return err
		} else if b.blocked(guest.ID, arriving) {
			continue
		}
		guest.Targets[target] = a.space
		for storage := range a.space {
			b.layout.Nodes[target].Space[storage] = int64(a.available[storage].Free)
		}
	}
	return nil
}

func (b *board) blocked(id int, report step.Report) bool {
	for _, refusal := range report.Refusals {
		if !slices.Contains(b.obstacles[id], refusal.Reason) {
			b.obstacles[id] = append(b.obstacles[id], refusal.Reason)
		}
	}
	return len(report.Refusals) > 0
}

func (b *board) show(found *movesFinding, planned placement.Moves) {
	found.Outputs.Moves = map[string]moveOutput{}
	if found.Summary = phrase.Count(len(planned), "move"); len(planned) == 0 {
		found.Summary = "nothing to move"
	}
	for _, move := range planned {
		guest, _ := b.guests.Find(move.ID)
		why := map[placement.Reason]string{
			placement.Evacuation: "to empty " + move.From,
			placement.Separation: "to part the servers" + ofCluster(b.family[move.ID].cluster),
			placement.Relief:     "to free memory on " + move.From,
		}[move.Why]
		found.Outputs.Moves[strconv.Itoa(move.ID)] = moveOutput{VMID: move.ID, Name: string(guest.Name), Source: move.From, Target: move.To, Why: why}
		found.Summary += fmt.Sprintf("\n%s from %s to %s, %s", guest, move.From, move.To, why)
	}
}

// showRest says what will still be wrong after the moves.
func (b *board) showRest(found *movesFinding, planned placement.Moves) {
	after, _ := b.layout.After(planned)
	found.Outputs.Stuck = map[string]string{}
	for i, guest := range after.Guests {
		if planned.Has(guest.ID) && after.Kin(guest.Family, guest.Node) > 1 {
			found.Warn("%s will share %s with another of %s", b.guests[i], guest.Node, guest.Family)
		}
		if planned.Has(guest.ID) || !b.misplaced(after, guest) || !b.misplaced(b.layout, guest) {
			continue
		}
		why := b.whyStuck(guest)
		found.Outputs.Stuck[strconv.Itoa(guest.ID)] = why
		reason := fmt.Sprintf("%s must stay on %s: %s", b.guests[i], guest.Node, why)
		if b.Evacuate != "" && !b.LeaveBehind {
			found.Refuse(reason, "Deal with that, or move the rest with leave_behind = true.")
		} else {
			found.Warn("%s", reason)
		}
	}
	if b.Evacuate != "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(after.Nodes)) {
		if excess := after.Nodes[name].Excess; excess > 0 {
			found.Warn("%s stays %s above its limit of %d%%", name, phrase.Size(excess), b.MaxMemory)
		}
	}
	if len(after.Spread()) > 0 {
		found.Warn("these moves make room for others that must come after them: plan again when they are made")
	}
}

func (b *board) whyStuck(guest placement.Guest) string {
	reasons := slices.Clone(b.obstacles[guest.ID])
	if len(guest.Targets) > 0 {
		reason := fmt.Sprintf("there is no room for it, in memory (up to %d%%) or on storage, on %s", b.MaxMemory, phrase.List(slices.Sorted(maps.Keys(guest.Targets))))
		if guest.Family != "" && b.Evacuate == "" {
			reason += ", apart from " + guest.Family
		}
		reasons = append(reasons, reason)
	} else if len(reasons) == 0 {
		reasons = []string{"no other node is online"}
	}
	return strings.Join(reasons, "; ")
}
