package tf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Change is what a plan does to one instance.
type Change struct {
	Address Address
	Deposed string
	Action  Action
	// An instance may be imported or renamed in the state, whatever the action is.
	Importing, Renamed bool

	reason  string
	values  values
	secrets *secrets
}

// values are an instance before and after. A mask mirrors a value, with true where it applies.
type values struct {
	Before          Attributes `json:"before"`
	After           Attributes `json:"after"`
	Unknown         Attributes `json:"after_unknown"`
	BeforeSensitive Attributes `json:"before_sensitive"`
	AfterSensitive  Attributes `json:"after_sensitive"`
	ReplacePaths    Attributes `json:"replace_paths"`
}

// Label returns the address, and the key of a deposed object with it.
func (c Change) Label() string { return label(c.Address, c.Deposed) }

// Before returns the guest as it is, and reports whether the instance is one.
func (c Change) Before() (Guest, bool) {
	return AsGuest(Instance{Address: c.Address, Deposed: c.Deposed, Attributes: c.values.Before})
}

// After is [Change.Before] for the guest as it will be. What is not known yet is missing.
func (c Change) After() (Guest, bool) {
	return AsGuest(Instance{Address: c.Address, Deposed: c.Deposed, Attributes: c.values.After})
}

// ChangesNode reports whether a guest that exists is to be on another node.
func (c Change) ChangesNode() bool {
	kind, isGuest := guestTypes[c.Address.Type]
	if !isGuest || c.Action != Update && c.Action != Replace {
		return false
	}
	whole := c.whole()
	return slices.ContainsFunc([]string{"node_name", "target_node", "target_nodes"}, func(name string) bool {
		return len(trail{whole.child(name)}.changes(kind.family)) > 0
	})
}

var reasons = map[string]string{
	"replace_because_tainted":           "it is tainted",
	"replace_by_request":                "that was asked for",
	"replace_by_triggers":               "its replace_triggered_by has changed",
	"delete_because_no_resource_config": "it is no longer in the configuration",
	"delete_because_no_module":          "its module is no longer in the configuration",
	"delete_because_count_index":        "its index is beyond count",
	"delete_because_each_key":           "its key is no longer in for_each",
	"delete_because_wrong_repetition":   "its resource has gained or lost count or for_each",
	"delete_because_no_move_target":     "it is moved to an address that is not configured",
}

// Why says why an instance is replaced or deleted, and is empty where the plan does not.
func (c Change) Why() string {
	if c.Deposed != "" {
		return "it is left over from an earlier replacement"
	}
	var causes []string
	whole, paths := c.whole(), c.values.ReplacePaths.value()
	for _, i := range paths.keys() {
		at := whole
		for _, j := range paths.at(i).keys() {
			if !at.sensitive() { // the keys of a sensitive map are secret too
				at = at.child(paths.at(i, j).text())
			}
		}
		causes = append(causes, c.describe(at))
	}
	if len(causes) > 0 {
		return "of a change to " + strings.Join(slices.Compact(causes), ", ")
	} else if c.reason == "replace_because_cannot_update" {
		return "it cannot be updated in place"
	}
	return cmp.Or(reasons[c.reason], c.reason)
}

// spot is one place in an instance, seen in each of a change's values and masks.
type spot struct {
	path                               Path
	before, after                      value
	unknown, secretBefore, secretAfter value
	device                             string // the slot, if this is one of a guest's disks
}

func (c Change) whole() spot {
	v := c.values
	return spot{nil, v.Before.value(), v.After.value(), v.Unknown.value(), v.BeforeSensitive.value(), v.AfterSensitive.value(), ""}
}

func (s spot) child(key string) spot {
	return spot{s.path.with(key), s.before.at(key), s.after.at(key), s.unknown.under(key), s.secretBefore.under(key), s.secretAfter.under(key), ""}
}

func (s spot) sensitive() bool { return s.secretBefore.set() || s.secretAfter.set() }

// set reports whether a mask covers all of its value.
func (v value) set() bool { return v.data == true }

// under is at for a mask.
func (v value) under(key string) value {
	if v.set() {
		return v
	}
	return v.at(key)
}

// showable are the attributes whose values are shown. Any other may be a secret that nobody marked.
var showable = []string{
	"node_name", "target_node", "datastore_id", "storage", "vm_id", "vmid", "started", "vm_state", "power_state",
	"image_name", "image_id", "flavor_name", "flavor_id", "instance_type", "instance_class", "machine_type", "server_type",
}

// describe names a place that changes, with its values where they are safe to show.
func (c Change) describe(s spot) string {
	name := cmp.Or(s.path.String(), "every attribute")
	before, after := s.before.text(), s.after.text()
	switch {
	case s.unknown.set():
		return name + " (not known until the apply)"
	case len(s.path) == 0 || !slices.Contains(showable, s.path[len(s.path)-1]) || s.sensitive() || c.secrets.in(before) || c.secrets.in(after):
		return name
	}
	return fmt.Sprintf("%s (%s -> %s)", name, strconv.Quote(before), strconv.Quote(after))
}
