package config

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/inventory"
)

// Subjects are the hosts that a block names.
type Subjects struct {
	Hosts []string
	// Any says that the first of Hosts that answers is wanted, and not all of them.
	Any bool
}

// Subjects evaluates on or on_any, of which the block must have one. A list keeps its order. A
// group and a set have none of their own, and take the inventory's.
func (s *Scope) Subjects(h *Head) (Subjects, error) {
	attr := h.on
	if attr == nil {
		attr = h.onAny
	}
	at := attr.Expr.Range()
	value, diags := s.evaluate(attr.Expr)
	if diags.HasErrors() {
		return Subjects{}, diags
	}
	value, _ = value.UnmarkDeep()
	unordered := value.Type().IsSetType()
	if value.Type() == cty.String && !value.IsNull() {
		value = cty.ListVal([]cty.Value{value})
	}
	value, err := convert.Convert(value, cty.List(cty.String))
	switch {
	case err != nil:
		return Subjects{}, mistake(at, "Wrong type", "%q takes a host's name, a group's name or a list of them.", attr.Name)
	case value.IsNull():
		return Subjects{}, mistake(at, "Missing argument", "%q must not be null. An empty list skips the block.", attr.Name)
	case !value.IsKnown() || s.world.Inventory == nil:
		return Subjects{}, ErrNotKnownYet
	}
	var names []string
	for _, name := range value.AsValueSlice() {
		if name.IsKnown() && !name.IsNull() && name.AsString() != "" {
			names = append(names, name.AsString())
		}
	}
	hosts, unknown := s.world.Inventory.Expand(names)
	for _, name := range unknown {
		diags = append(diags, s.unknownHost(name, at)...)
	}
	for _, name := range names {
		if s.world.Inventory.Ambiguous(name) {
			diags = append(diags, mistake(at, "Ambiguous name "+strconv.Quote(name), "It is a host, and a group with other hosts. Rename one of them.")...)
		}
	}
	if unordered {
		s.world.Inventory.Sort(hosts)
	}
	return Subjects{Hosts: hosts, Any: h.on == nil}, outcome(diags, value.IsWhollyKnown())
}

// DefaultSubjects returns where a block runs when it names no subject. cluster is that of
// the hosts that the run is working on, and may be empty.
func (s *Scope) DefaultSubjects(block Block, cluster string) (Subjects, error) {
	call := callOf(block)
	inv, group := s.world.Inventory, call.Kind.Group
	if group == "" {
		return Subjects{Hosts: []string{step.Local}}, nil
	} else if inv == nil {
		return Subjects{}, ErrNotKnownYet
	}
	hosts := s.world.inCluster(inv.Groups()[group], cmp.Or(cluster, s.world.Cluster))
	hosts, err := s.world.oneCluster(hosts, cluster, "The group "+strconv.Quote(group), call.at)
	if err != nil {
		return Subjects{}, err
	} else if len(hosts) == 0 {
		return Subjects{}, mistake(call.at, "No host to run on",
			`The kind %q runs on a host of the group %q, and there is none. Add one, or give "on".%s`, call.Kind.Name, group, importHint(inv, group))
	}
	return Subjects{Hosts: hosts, Any: true}, nil
}

// SubjectsDependOnHost reports whether a block in a group names other hosts for each host of the batch.
func (s *Scope) SubjectsDependOnHost(h *Head) bool {
	return s.refersTo(h.on, usesHost|usesOwnResult) || s.refersTo(h.onAny, usesHost|usesOwnResult)
}

func (s *Scope) unknownHost(name string, at hcl.Range) hcl.Diagnostics {
	inv := s.world.Inventory
	if inv.Path == "" {
		return mistake(at, "Unknown host "+strconv.Quote(name),
			"There is no inventory: %s is not in this folder. Name one with -i.", DefaultInventory)
	}
	return mistake(at, "Unknown host "+strconv.Quote(name), "The inventory has no such host or group. %s%s%s",
		Suggest(name, inv.Names()), importHint(inv, name), leftOut(inv))
}

// leftOut names the parts of the inventory that could not be read, where a missing host may be.
func leftOut(inv *inventory.Inventory) string {
	if len(inv.Notices) == 0 {
		return ""
	}
	return "\n" + strings.Join(inv.Notices, "\n")
}
