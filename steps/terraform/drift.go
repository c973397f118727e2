package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/census"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/tf"
)

func driftKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "terraform_drift",
		Summary: "Compare where the configuration, the state and Proxmox have each guest",
		Details: `It shows a table of the guests, with what the next apply would do to each, and fails if one has moved or is missing. It looks through every terraform block of the inventory, unless it is given one root, and asks any host of the group proxmox.

Where no plan can be made, as without the provider, it reads the configuration itself and says what the apply would probably do. A guest on a node that is down is unknown. So is everything, if a state is empty or cannot be read.`,
		Example: `check "terraform_drift" "drift" {
  severity = "warning"
}`,
	}, drift{Gate: true, Plan: true})
}

type drift struct {
	tf.Args
	Gate bool `arg:"gate" doc:"With false it only reports: guests that are moved, missing or unknown do not fail it."`
	Plan bool `arg:"plan" doc:"With false it makes no plan, which is quicker and takes no lock."`
}

// verdict is how a guest stands.
type verdict string

const (
	inStep    verdict = "ok"
	moved     verdict = "moved"
	missing   verdict = "missing"
	unmanaged verdict = "unmanaged"
	undecided verdict = "unknown"
)

type driftRow struct {
	VMID       int     `json:"vmid"`
	Name       string  `json:"name"`
	Address    string  `json:"address"`
	Root       string  `json:"root"`
	Configured string  `json:"configured"`
	State      string  `json:"state"`
	Live       string  `json:"live"`
	Status     verdict `json:"status"`
	Next       string  `json:"next"`

	detail  string            // what is wrong, as the rest of a sentence about the guest
	storage map[string]string // live
}

type movedGuest struct {
	VMID    int               `json:"vmid"`
	Address string            `json:"address"`
	Root    string            `json:"root"`
	Node    string            `json:"node"`
	Disks   map[string]string `json:"disks"`
}

type driftOutputs struct {
	Guests []driftRow            `json:"guests" doc:"Each guest, with its node as configured, in the state and live; its status (ok, moved, missing, unmanaged or unknown); and what the next apply does."`
	Moved  map[string]movedGuest `json:"moved" doc:"By VMID, the guests that are not where the configuration or the state has them, with their live node and the live storage of each disk."`
}

type driftFinding = step.Finding[step.None, driftOutputs]

func (d drift) Inspect(ctx context.Context, r step.Reader) (driftFinding, error) {
	var found driftFinding
	roots, unread := d.OpenAll(ctx, r)
	if len(roots) == 0 {
		return found, cmp.Or(unread, tf.NoRoot())
	}
	live, err := readCluster(ctx, r)
	if err != nil {
		return found, err
	}
	var all []intention
	for _, root := range roots {
		intended, err := d.intentions(ctx, root, &found.Report)
		all, unread = append(all, intended...), errors.Join(unread, err)
	}
	rows, err := live.compare(all)
	if err != nil {
		return found, err
	}
	// What one state lacks, another may have.
	others := slices.ContainsFunc(r.Site().Terraform, func(block step.Terraform) bool {
		return !slices.ContainsFunc(roots, func(root tf.Root) bool { return root.Name == block.Name })
	})
	if unread == nil && !others {
		rows = append(rows, live.unclaimed(all)...)
	}
	slices.SortStableFunc(rows, func(a, b driftRow) int { return a.VMID - b.VMID })
	if unread != nil {
		return found, fault.Detailed(step.Problem{Reason: unread.Error(), Seen: driftTable(rows)}, unread)
	}
	return d.conclude(found, rows)
}

func (d drift) conclude(found driftFinding, rows []driftRow) (driftFinding, error) {
	found.Outputs = driftOutputs{Guests: append([]driftRow{}, rows...), Moved: map[string]movedGuest{}}
	count := map[verdict]int{}
	var unknown []string
	for _, row := range rows {
		count[row.Status]++
		sentence := fmt.Sprintf("guest %d (%s) %s", row.VMID, row.Address, row.detail)
		switch row.Status {
		case moved:
			found.Outputs.Moved[strconv.Itoa(row.VMID)] = movedGuest{row.VMID, row.Address, row.Root, row.Live, row.storage}
			found.Refuse(sentence+"; the next apply would "+row.Next, "Record where it is, before any apply: belay run adopt-drift")
		case missing:
			found.Refuse(sentence+"; the next apply would "+row.Next, "See who removed it, with the check proxmox_tasks.")
		case undecided:
			unknown = append(unknown, sentence)
		case inStep, unmanaged:
		}
	}
	var counts []string
	for _, status := range []verdict{inStep, moved, missing, undecided, unmanaged} {
		if count[status] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count[status], status))
		}
	}
	found.Summary = cmp.Or(strings.Join(counts, ", "), "there are no guests")
	switch {
	case !d.Gate:
		found.Refusals = nil
	case len(found.Refusals) == 0 && len(unknown) > 0:
		return found, &step.Problem{Reason: strings.Join(unknown, "\n"), Seen: driftTable(rows)}
	}
	found.Warnings = append(found.Warnings, unknown...)
	if len(found.Refusals) > 0 {
		found.Refusals = slices.Insert(found.Refusals, 0, step.Problem{Reason: "Terraform and Proxmox disagree: " + found.Summary, Seen: driftTable(rows)})
	} else if len(rows) > 0 {
		found.Summary += "\n" + driftTable(rows)
	}
	return found, nil
}

func driftTable(rows []driftRow) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VMID\tNAME\tCONFIG\tSTATE\tLIVE\tSTATUS\tNEXT APPLY")
	for _, row := range rows {
		cells := []string{strconv.Itoa(row.VMID), row.Name, row.Configured, row.State, row.Live, string(row.Status), row.Next}
		for i, cell := range cells {
			cells[i] = cmp.Or(cell, "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // into memory
	return strings.TrimSuffix(text.String(), "\n")
}

// liveCluster is Proxmox as it is.
type liveCluster struct {
	client pve.Client
	guests pve.Guests
	census *census.Census
}

func readCluster(ctx context.Context, r step.Reader) (live liveCluster, err error) {
	if live.client, err = pve.Any(ctx, r); err != nil {
		return live, err
	}
	cluster, err := live.client.Quorate(ctx)
	if err == nil {
		live.guests, err = live.client.Guests(ctx, cluster)
	}
	if err == nil {
		live.census, err = census.Take(ctx, r.On(live.client.Host()), nil)
	}
	return live, err
}
