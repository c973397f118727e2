package tfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
)

// Want is what an argument of a resource should be.
type Want struct {
	Path string // as [Flatten] gives it
	// Value must need no escaping. With none, the argument is to be what it is without an override.
	Value string
	// List says that the argument is a list, which is to hold Value.
	List bool
	// Disk says that it is a storage, and not a node.
	Disk bool
}

func (w Want) table() string {
	if w.Disk {
		return DiskTable
	}
	return GuestTable
}

// leaf returns the path of the string.
func (w Want) leaf() string {
	if w.List {
		return w.Path + "[0]"
	}
	return w.Path
}

func (w Want) row() string {
	if w.List {
		return "[" + strconv.Quote(w.Value) + "]"
	}
	return strconv.Quote(w.Value)
}

// Move is new values for some arguments of one instance.
type Move struct {
	Address string
	Wants   []Want
	// Others are the workspaces, besides its own, that have resources.
	Others []string
}

// Rewrite returns the edits that make a move and change nothing else, in its own workspace or in any
// other. overrides says that they add to a table. If there are no such edits, it returns why.
//
// It works by experiment. It tries the least edit first: to take back an override, to change the one string
// that a value comes from, and then to write an override. It takes the first after which the
// configuration means the same in every other respect.
func (c *Config) Rewrite(m Move) (edits []Edit, overrides bool, problems []step.Problem) {
	if sites, err := c.unnamedSites(); err != nil {
		return nil, false, []step.Problem{{Reason: err.Error()}}
	} else if len(sites) > 1 {
		return nil, false, []step.Problem{{
			Reason: fmt.Sprintf("the root serves both %s and %s, and an edit could reach the guests of either", sites[0], sites[1]),
			Fix:    "Name the files that you apply with in var_files.",
		}}
	}
	for _, want := range m.Wants {
		if want.Value != "" && c.has(m.Address, want) {
			continue
		}
		a := attempt{Config: c, Move: m, want: want}
		edited := a.byRow()
		if edited == nil && !a.looksUp() {
			edited = a.bySource()
		}
		if edited == nil {
			edited, overrides = a.byOverride(), true
		}
		if edited == nil {
			problems = append(problems, a.refusal())
		} else {
			c = edited
		}
	}
	if problems != nil {
		return nil, false, problems
	}
	return c.edits(), overrides, nil
}

func (c *Config) find(address string) *instance {
	if found := c.evaluate(c.Workspace).all(address); len(found) > 0 {
		found[0].evaluate()
		return found[0]
	}
	return nil
}

func (c *Config) argument(address, where string) cty.Value {
	if in := c.find(address); in != nil {
		return valueAt(in.arguments, where)
	}
	return cty.NilVal
}

// valueAt returns a leaf, or an argument of the block itself, or NilVal.
func valueAt(arguments cty.Value, where string) cty.Value {
	if value, ok := member(arguments, where); ok {
		return value
	}
	return Flatten(arguments)[where]
}

func (c *Config) has(address string, want Want) bool {
	value := c.argument(address, want.Path)
	is := func(value cty.Value) bool { return value != cty.NilVal && value.RawEquals(cty.StringVal(want.Value)) }
	if want.List && value != cty.NilVal && value.IsKnown() && !value.IsNull() && value.CanIterateElements() {
		return slices.ContainsFunc(value.AsValueSlice(), is)
	}
	return is(value)
}

// attempt is the search for the edit of one argument.
type attempt struct {
	*Config
	Move
	want Want
	// obstacle is why the last edit that was tried will not do, and fix what can be done about it.
	obstacle, fix string
}

// accepts reports whether an edited configuration has the wanted value, and means the same otherwise.
func (a *attempt) accepts(edited *Config, workspaces []string) bool {
	if edited == nil || a.want.Value != "" && !edited.has(a.Address, a.want) {
		return false
	}
	wanted := func(where spot, now cty.Value) bool {
		text, _ := Text(now)
		return where.address == a.Address && slices.ContainsFunc(a.Wants, func(w Want) bool {
			return w == a.want && (where.path == w.Path || strings.HasPrefix(where.path, w.Path+"[")) || where.path == w.leaf() && text == w.Value
		})
	}
	if other, found := a.difference(a.meaning(a.Workspace), edited.meaning(a.Workspace), wanted); found {
		a.obstacle, a.fix = "cannot change without "+other, "Write its present value out there. If it is meant to follow the guest, make the edit yourself."
		return false
	}
	for _, workspace := range workspaces {
		if other, found := a.difference(a.meaning(workspace), edited.meaning(workspace), func(spot, cty.Value) bool { return false }); found {
			a.obstacle, a.fix = fmt.Sprintf("cannot change without %s in the workspace %s", other, workspace), "Begin the keys of its override, and of their rows, with the workspace: \"${terraform.workspace}/…\"."
			return false
		}
	}
	return true
}

// sharing returns the other workspaces that read a file. One of variables is how workspaces are told apart.
func (a *attempt) sharing(name string) []string {
	if slices.Contains(a.VarFiles, name) {
		return nil
	}
	return a.Others
}

func (a *attempt) sharingTheTable() []string {
	if home := a.tableHome(); home != nil {
		return a.sharing(home.name)
	}
	return a.Others
}

// byRow takes back the override that gives the argument its value, or else gives its row the new one.
func (a *attempt) byRow() *Config {
	for i, r := range a.routes(a.find(a.Address), a.want) {
		keys, open := r.keys()
		if !open || !slices.Contains(rowKeys(a.table(r.table)), keys[len(keys)-1]) {
			continue
		}
		if d, ok := a.setRow(r, keys, ""); ok && a.accepts(a.with(d), a.sharingTheTable()) {
			return a.tidied(a.with(d), i)
		}
		if d, ok := a.setRow(r, keys, a.want.row()); ok && a.want.Value != "" && a.accepts(a.with(d), a.sharingTheTable()) {
			return a.with(d)
		}
	}
	return nil
}

// tidied returns a configuration that has lost a row, without what only that row needed.
func (a *attempt) tidied(edited *Config, index int) *Config {
	was := a.routes(a.find(a.Address), a.want)[index]
	for _, r := range edited.routes(edited.find(a.Address), a.want) {
		last, old := r.hops[len(r.hops)-1], was.hops[len(was.hops)-1]
		if _, open := r.keys(); !open || last.in.address != old.in.address || last.name != old.name {
			continue
		}
		if closed := edited.with(edited.close(r, rowKeys(edited.table(r.table)))); closed != nil {
			if swept := closed.with(closed.sweep(r.table)); a.accepts(swept, a.sharingTheTable()) {
				return swept
			}
		}
	}
	return edited
}

// looksUp reports whether the argument has an override already, so that its moves belong in the table.
func (a *attempt) looksUp() bool {
	return slices.ContainsFunc(a.routes(a.find(a.Address), a.want), func(r route) bool {
		_, open := r.keys()
		return open
	})
}

// bySource changes the string that the argument comes from.
func (a *attempt) bySource() *Config {
	s, found := a.sourceOf(a.Address, a.want.leaf())
	if !found || !a.owns(s) || a.want.Value == "" || a.want.List && a.argument(a.Address, a.want.Path+"[1]") != cty.NilVal {
		return nil
	}
	if edited := a.with(s.set(a.want.Value)); a.accepts(edited, a.sharing(s.name)) && !edited.overruled(a.Address, a.want.leaf(), a.argument(a.Address, a.want.leaf())) {
		return edited
	}
	return nil
}

// overruled reports whether an argument would keep its old value with a file of variables that lies unused in the root.
func (c *Config) overruled(address, where string, old cty.Value) bool {
	given := c.given
	defer func() { c.given = given }()
	return slices.ContainsFunc(c.spare, func(name string) bool {
		f, err := c.read(name, true)
		if err != nil || sample.MatchString(path.Base(name)) {
			return false // Terraform is not run with it
		}
		c.given = maps.Clone(given)
		maps.Copy(c.given, f.body.attrs)
		return old.RawEquals(c.argument(address, where))
	})
}

// byOverride adds a row to a table, and whatever it takes for the argument to look there.
func (a *attempt) byOverride() *Config {
	if a.obstacle, a.fix = "", ""; a.want.Value == "" {
		return nil
	}
	for i, r := range a.routes(a.find(a.Address), a.want) {
		if _, open := r.keys(); open {
			if edited := a.withRow(a.Config, i); a.accepts(edited, a.sharingTheTable()) {
				return edited
			}
		}
	}
	for i, r := range a.routes(a.find(a.Address), a.want) {
		for _, qualified := range []bool{false, true} {
			d, obstacle := a.open(r, naming{workspace: len(a.sharingTheTable()) > 0, qualified: qualified})
			if obstacle != "" {
				a.obstacle = strings.TrimSuffix(obstacle+", and "+a.obstacle, ", and ")
				break
			}
			if edited := a.withRow(a.with(d), i); a.accepts(edited, a.sharingTheTable()) {
				return edited
			}
		}
	}
	return nil
}

// withRow gives the wanted value to the row of a route that has been opened. It returns nil if it cannot.
func (a *attempt) withRow(opened *Config, index int) *Config {
	if opened == nil || opened.find(a.Address) == nil {
		return nil
	}
	routes := opened.routes(opened.find(a.Address), a.want)
	if index >= len(routes) {
		return nil
	}
	if keys, open := routes[index].keys(); open {
		if d, ok := opened.setRow(routes[index], keys, a.want.row()); ok {
			return opened.with(d)
		}
	}
	return nil
}

// refusal gives no line to write, since belay has found none that is safe.
func (a *attempt) refusal() step.Problem {
	in := a.find(a.Address)
	fix := fmt.Sprintf("Give it the value %s for this instance alone, at or above %s.", a.want.row(), a.place(in.placeOf(a.want.Path)))
	if in.expressionOf(a.want.Path) == nil {
		a.obstacle = "is not written in the configuration"
		fix = fmt.Sprintf("At %s, write out the value that it has now.", a.place(in.block.at))
	}
	return step.Problem{
		Reason: fmt.Sprintf("%s of %s %s", a.want.Path, a.Address, cmp.Or(a.obstacle, "has no place where belay could override it")),
		Fix:    cmp.Or(a.fix, fix) + " Then run this again, and belay checks what you wrote.",
	}
}
