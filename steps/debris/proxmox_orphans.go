package debris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/valid"
)

func orphansKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "proxmox_orphans",
		Summary: "Show Terraform, Proxmox and the storages side by side, and find what is debris",
		Details: `It reads the state of every terraform block of the inventory, in every workspace; every node's configurations, with containers, snapshots, pending and unused disks; the task lists; and each storage. Each id gets a verdict, with its evidence: managed, unmanaged, kept, busy, debris, dead (a state entry whose guest is gone) or unknown.

That no state has a guest proves nothing. It is debris only if the tasks show that its making broke off, or that Terraform's login made it for the configuration, as a clone or with empty disks, and it was never recorded; and in either case that it was never started. A node that is down, a listing that fails or a state that is empty leaves nothing proven.`,
		Example: `check "proxmox_orphans" "orphans" {
  severity = "warning"
}`,
		Group: pve.Group, Serves: pve.Serves,
	}, orphans{Gate: true, Table: true})
}

type orphans struct {
	VMID  int  `arg:"vmid" doc:"Report only this id."`
	Gate  bool `arg:"gate" doc:"With false it only reports: debris, dead entries and what is unknown do not fail it."`
	Table bool `arg:"table" doc:"With false it shows only the counts."`
}

type orphanRow struct {
	VMID      int          `json:"vmid"`
	Addresses []string     `json:"addresses"`
	Node      string       `json:"node"`
	Name      string       `json:"name"`
	Volumes   []pve.Volume `json:"volumes"`
	Verdict   verdict      `json:"verdict"`
	Evidence  string       `json:"evidence"`
}

type debrisGuest struct {
	VMID        int    `json:"vmid"`
	UUID        string `json:"uuid"`
	Fingerprint string `json:"fingerprint"`
}

type rootAddress struct {
	Root    string `json:"root"`
	Address string `json:"address"`
	VMID    int    `json:"vmid"`
}

type orphansOutputs struct {
	Rows     []orphanRow            `json:"rows" doc:"Each id, with its addresses, node, name, volumes, verdict and evidence. The id 0 has the volumes that are named for no guest."`
	Guests   map[string]debrisGuest `json:"guests" doc:"By VMID, the guests that are debris, each with the vmid, uuid and fingerprint that vm_destroy takes."`
	Images   []pve.Volume           `json:"images" doc:"The RBD images that are debris, as STORAGE:NAME, but for those that go with their guest."`
	Dead     map[string]rootAddress `json:"dead" doc:"By ROOT:ADDRESS, the state entries whose guest is gone, each with root, address and vmid."`
	Affected map[string]rootAddress `json:"affected" doc:"Likewise, the configured resources whose id has debris or a dead entry."`
	Roots    []string               `json:"roots" doc:"The names of the terraform blocks."`
	Locked   []string               `json:"locked" doc:"The storages that have a cluster lock, stale or not."`
	Unread   []string               `json:"unread" doc:"What could not be read. Unless it is empty, so are guests, images and dead."`
}

type orphansFinding = step.Finding[step.None, orphansOutputs]

func (o orphans) Validate() []step.Mistake {
	var found valid.Mistakes
	if o.VMID != 0 {
		found.VMID("vmid", o.VMID)
	}
	return found
}

func (o orphans) Inspect(ctx context.Context, r step.Reader) (orphansFinding, error) {
	var found orphansFinding
	s, err := gather(ctx, r, &found.Report)
	if err != nil {
		return found, err
	}
	judge := func() []*dossier {
		return slices.DeleteFunc(s.judge(), func(d *dossier) bool { return o.VMID != 0 && d.vmid != o.VMID })
	}
	for _, d := range judge() {
		for _, volume := range d.unopened {
			s.opened[volume] = s.open(ctx, r, volume)
		}
	}
	if ctx.Err() != nil {
		return found, ctx.Err()
	}
	return o.conclude(found, s, judge())
}

func (o orphans) conclude(found orphansFinding, s *scene, all []*dossier) (orphansFinding, error) {
	found.Outputs = outputsOf(s, all)
	tally := map[verdict]int{}
	for _, d := range all {
		tally[d.verdict]++
	}
	var counts []string
	for _, v := range []verdict{isDebris, isDead, isUnknown, isBusy, isKept, isUnmanaged, isManaged} {
		if tally[v] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", tally[v], v))
		}
	}
	found.Summary = cmp.Or(strings.Join(counts, ", "), "there are no guests or volumes")
	table := ""
	if o.Table && len(all) > 0 {
		table = tableOf(all)
	}
	switch {
	case o.Gate && len(s.gaps) > 0:
		return found, fault.Detailed(step.Problem{Reason: "nothing is proven, since " + strings.Join(found.Outputs.Unread, ",\nand "), Seen: table}, errors.Join(s.gaps...))
	case o.Gate && tally[isDebris]+tally[isDead] > 0:
		found.Refusals = []step.Problem{{Reason: "something is left over: " + found.Summary, Seen: table, Fix: "See what would be done: belay plan reconcile"}}
	case o.Gate && tally[isUnknown] > 0:
		return found, &step.Problem{Reason: "not every id can be judged: " + found.Summary, Seen: table}
	case table != "":
		found.Summary += "\n" + table
	}
	for _, gap := range s.gaps {
		found.Warn("nothing is proven, since %v", gap)
	}
	for _, storage := range s.locked {
		found.Warn("the storage %s has a cluster lock", storage)
	}
	return found, nil
}

func outputsOf(s *scene, all []*dossier) orphansOutputs {
	out := orphansOutputs{
		Rows: []orphanRow{}, Guests: map[string]debrisGuest{}, Images: []pve.Volume{}, Locked: append([]string{}, s.locked...),
		Dead: map[string]rootAddress{}, Affected: map[string]rootAddress{}, Unread: []string{}, Roots: append([]string{}, s.roots...),
	}
	for _, gap := range s.gaps {
		out.Unread = append(out.Unread, fault.FirstLine(gap))
	}
	for _, d := range all {
		out.Rows = append(out.Rows, rowOf(d))
		if !d.removable() {
			continue
		}
		if d.guest != nil {
			out.Guests[strconv.Itoa(d.vmid)] = debrisGuest{d.vmid, d.guest.Config.UUID(), fingerprint(*d.guest)}
		}
		out.Images = append(out.Images, d.images...)
		for _, entry := range d.dead {
			out.Dead[entry.root+":"+entry.address] = rootAddress{entry.root, entry.address, d.vmid}
		}
		for _, c := range slices.Concat(d.dead, d.declared) {
			if c.configured {
				out.Affected[c.root+":"+c.address] = rootAddress{c.root, c.address, d.vmid}
			}
		}
	}
	return out
}

func rowOf(d *dossier) orphanRow {
	row := orphanRow{VMID: d.vmid, Addresses: []string{}, Volumes: []pve.Volume{}, Verdict: d.verdict, Evidence: strings.Join(d.evidence, "; ")}
	for _, entry := range d.entries {
		row.Addresses = append(row.Addresses, entry.root+":"+entry.address)
	}
	if d.guest != nil {
		row.Node, row.Name = d.guest.Node, d.guest.Name()
	}
	for _, v := range d.volumes {
		row.Volumes = append(row.Volumes, v.volume)
	}
	return row
}
