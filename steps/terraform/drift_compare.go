package terraform

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/tfconfig"
)

// intention is what Terraform believes of one guest, and wants for it.
type intention struct {
	root   string
	stored tf.Guest
	// wanted is the guest as configured. Its node is empty if it is no longer configured, and
	// tf.Unknown if that cannot be told.
	wanted  tf.Guest
	ignored bool       // its node is in ignore_changes
	change  *tf.Change // nil without a plan
}

// intentions returns the guests of a root's state. Without a plan or a configuration it warns.
func (d drift) intentions(ctx context.Context, root tf.Root, report *step.Report) ([]intention, error) {
	state, err := root.Pull(ctx)
	if err != nil {
		return nil, err
	}
	guests := state.Guests()
	if len(guests) == 0 {
		return nil, nil
	}
	changes := map[string]*tf.Change{}
	if d.Plan {
		if plan, _, err := root.Plan(ctx, tf.PlanRequest{}); err != nil {
			report.Warn("without a plan, what the next apply does is a forecast: %v", err)
		} else {
			for _, change := range plan.Changes {
				changes[change.Label()] = &change
			}
		}
	}
	var all []intention
	var config *tfconfig.Config
	var unreadable error
	for _, guest := range guests {
		i := intention{root: root.Name, stored: guest, change: changes[guest.Label()]}
		if !i.learnFromPlan() {
			if config == nil && unreadable == nil {
				if config, unreadable = root.Config(ctx); unreadable != nil {
					report.Warn("%v", unreadable)
				}
			}
			i.learnFromFiles(config)
		}
		all = append(all, i)
	}
	return all, ctx.Err()
}

func (i *intention) learnFromPlan() bool {
	if i.change == nil {
		return i.stored.Deposed != ""
	}
	i.wanted, _ = i.change.After()
	return i.wanted.Node != "" || i.change.Action == tf.Delete || i.change.Action == tf.Forget
}

func (i *intention) learnFromFiles(config *tfconfig.Config) {
	if config == nil {
		i.wanted.Node = tf.Unknown
		return
	}
	wanted, resource, found := tf.Configured(config, i.stored)
	if i.wanted = wanted; wanted.Node == "" && (found || hasUnknownInstances(config, i.stored.Address.Type)) {
		i.wanted.Node = tf.Unknown
	}
	i.ignored = slices.Contains(resource.Ignored, "all") || slices.Contains(resource.Ignored, i.stored.NodeAttribute())
}

// hasUnknownInstances reports whether a count or a for_each that the files do not decide may make
// instances of a type.
func hasUnknownInstances(config *tfconfig.Config, resourceType string) bool {
	return slices.ContainsFunc(config.Resources(), func(r tfconfig.Resource) bool {
		return r.Type == resourceType && strings.Contains(r.Address, "[?]")
	})
}

// compare returns a row for each intention.
func (c liveCluster) compare(all []intention) ([]driftRow, error) {
	claims := map[int]int{}
	for _, i := range all {
		claims[i.stored.VMID]++
	}
	var rows []driftRow
	for _, i := range all {
		row := driftRow{
			VMID: i.stored.VMID, Name: i.stored.Name, Address: i.stored.Label(), Root: i.root,
			Configured: strings.Replace(i.wanted.Node, tf.Unknown, "?", 1), State: i.stored.Node, storage: map[string]string{},
		}
		switch live, exists := c.guests.Find(row.VMID); {
		case row.VMID == 0:
			row.Status, row.detail = undecided, "has no VMID in the state"
		case !exists || (live.Type == pve.Container) != i.stored.Container:
			row.Status, row.detail = missing, "is not in the cluster"
		case claims[row.VMID] > 1:
			row.Live, row.Status, row.detail = live.Node, undecided, "is claimed by several instances"
		case live.NodeDown:
			row.Live, row.Status, row.detail = live.Node, undecided, "is on "+live.Node+", which is down"
		default:
			row.Live = live.Node
			if err := c.examine(i, &row); err != nil {
				return nil, err
			}
		}
		row.Next = i.next(row)
		rows = append(rows, row)
	}
	return rows, nil
}

// examine judges a guest that the cluster lists on a node that is up.
func (c liveCluster) examine(i intention, row *driftRow) error {
	if !i.stored.Container {
		guest, exists := c.census.Guest(row.VMID)
		if !exists || guest.Node != row.Live {
			return fmt.Errorf("guest %d has left %s while belay looked", row.VMID, row.Live)
		}
		file := guest.Config
		if was, is := i.stored.Attributes.Text("smbios", "0", "uuid"), file.UUID(); was != "" && is != "" && !strings.EqualFold(was, is) {
			row.Status, row.detail = missing, "is gone, and another VM has its VMID"
			return nil
		}
		for _, disk := range file.Disks() {
			_, managed := i.stored.Disks[disk.Key]
			if storage := disk.Volume.Storage(); managed && storage != "" && (!disk.CDROM || disk.Volume.CloudInit()) {
				row.storage[disk.Key] = storage
			}
		}
	}
	faults := slices.Concat(row.departures("the configuration", i.wanted), row.departures("the state", i.stored))
	switch {
	case len(faults) > 0 && i.stored.Deposed == "":
		row.Status, row.detail = moved, "is on "+row.Live+", but "+strings.Join(faults, ", and ")
	case i.wanted.Node == tf.Unknown:
		row.Status, row.detail = undecided, "has a configured node that only a plan could tell"
	default:
		row.Status = inStep
	}
	return nil
}

// departures says how a source's view of a guest differs from the live one.
func (row *driftRow) departures(source string, view tf.Guest) []string {
	var found []string
	if view.Node != "" && view.Node != tf.Unknown && view.Node != row.Live && !slices.Contains(view.Nodes, row.Live) {
		found = append(found, fmt.Sprintf("%s has it on %s", source, view.Node))
	}
	for _, key := range slices.Sorted(maps.Keys(row.storage)) {
		if disk, ok := view.Disks[key]; ok && disk.Storage != tf.Unknown && disk.Storage != row.storage[key] {
			found = append(found, fmt.Sprintf("%s has its %s on %s and not on %s", source, key, disk.Storage, row.storage[key]))
		}
	}
	return found
}

// next says what the next apply would do to a guest.
func (i intention) next(row driftRow) string {
	if i.change == nil {
		if forecast := i.forecast(row); forecast != "" {
			return "probably " + forecast
		}
		return "do what only a plan can tell"
	}
	switch action := i.change.Action; action {
	case tf.NoOp:
		return "leave it"
	case tf.Create, tf.Replace:
		return fmt.Sprintf("%s it on %s", action, row.Configured)
	case tf.Update:
		if harms := i.change.Harms(nil); len(harms) == 0 || harms[0].Effect == tf.Unlisted {
			return "update it"
		} else if harms[0].Effect != tf.Move {
			return string(harms[0].Effect) + " it"
		} else if row.Configured != row.Live {
			return "move it to " + row.Configured
		}
		return "move a disk of it"
	default:
		return string(action) + " it"
	}
}

// forecast is what current providers do to a guest that stands so, or empty if that cannot be told.
func (i intention) forecast(row driftRow) string {
	elsewhere := i.wanted.Node != row.Live && !i.ignored && !slices.Contains(i.wanted.Nodes, row.Live)
	switch {
	case i.wanted.Node == tf.Unknown || row.Status == undecided:
		return ""
	case i.wanted.Node == "" && row.Status == missing:
		return "forget it"
	case i.wanted.Node == "":
		return "delete it"
	case row.Status == missing, i.stored.Family == tf.BPG && i.stored.Container && row.State != row.Live:
		return "create it on " + row.Configured
	case i.stored.Tainted, elsewhere && i.stored.Family == tf.BPG && i.wanted.Attributes.Text("migrate") != "true":
		return "replace it on " + row.Configured
	case elsewhere && i.stored.Container:
		return "replace it, or record the wrong node"
	case elsewhere:
		return "move it to " + row.Configured
	case len(row.departures("", tf.Guest{Disks: i.wanted.Disks})) > 0:
		return "move a disk of it"
	}
	return "leave it"
}

// unclaimed returns a row for each live guest that no state has.
func (c liveCluster) unclaimed(all []intention) []driftRow {
	var rows []driftRow
	for _, live := range c.guests {
		claimed := func(i intention) bool { return i.stored.VMID == int(live.VMID) }
		if !slices.ContainsFunc(all, claimed) {
			rows = append(rows, driftRow{VMID: int(live.VMID), Name: string(live.Name), Live: live.Node, Status: unmanaged})
		}
	}
	// An instance that does not say which guest it is may be any of these.
	if slices.ContainsFunc(all, func(i intention) bool { return i.stored.VMID == 0 }) {
		return nil
	}
	return rows
}
