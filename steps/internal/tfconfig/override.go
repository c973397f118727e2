package tfconfig

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// An override gives one instance a value from a table, and leaves the others their expression:
//
//	node_name = lookup(local.moved_guests, "agent[${count.index}]", var.host)
//
// A module takes its part of the table as a variable of the same name, which its call looks up likewise.
type override struct {
	call *hclsyntax.FunctionCallExpr
	file *file
}

// The tables.
const (
	GuestTable = "moved_guests"
	DiskTable  = "moved_disks"
)

func isTable(name string) bool { return name == GuestTable || name == DiskTable }

// overrideFunction stands in memory for the lookup of an override.
const overrideFunction = "lookup in a table"

// recognise returns expr if it is an override, and has it call [overrideFunction].
func recognise(expr hclsyntax.Expression) *hclsyntax.FunctionCallExpr {
	call, ok := expr.(*hclsyntax.FunctionCallExpr)
	if !ok || call.Name != "lookup" && call.Name != overrideFunction || len(call.Args) != 3 || tableOf(call) == "" {
		return nil
	}
	call.Name = overrideFunction
	return call
}

func tableOf(call *hclsyntax.FunctionCallExpr) string {
	if reference, ok := call.Args[0].(*hclsyntax.ScopeTraversalExpr); ok && len(reference.Traversal) == 2 {
		if name := referenceName(reference.Traversal); (name[0] == "local" || name[0] == "var") && isTable(name[1]) {
			return name[1]
		}
	}
	return ""
}

// overridden is lookup, except that an instance whose key is unknown stands for those that have no row.
func overridden(args []cty.Value) (cty.Value, error) {
	if key, known := keyText(args[1]); known {
		if value, found := member(args[0], key); found {
			return value, nil
		}
	}
	return args[2], nil
}

func keyText(key cty.Value) (string, bool) {
	converted, err := convert.Convert(key, cty.String)
	if err != nil {
		return "", false
	}
	return Text(converted)
}

// hop is an argument at which a table is looked up.
type hop struct {
	in   *instance
	name string
	argument
	// absent is what the argument is taken to be, if it is not written.
	absent string
	suffix string // of its key
}

// route is the calls that hand a table down, from the root's, and last the argument that takes a row.
type route struct {
	table string
	hops  []hop
}

// routes returns the places where an argument could be overridden, the outermost first: at a call that
// hands its value in, or at the resource.
func (c *Config) routes(in *instance, want Want) []route {
	var calls []*instance
	for call := in.scope.call; call != nil; call = call.scope.call {
		calls = slices.Insert(calls, 0, call)
	}
	table, now := want.table(), valueAt(in.arguments, want.Path)
	var routes []route
	var passes []hop
	add := func(last hop) { routes = append(routes, route{table, append(slices.Clip(passes), last)}) }
	for _, call := range calls {
		for _, b := range call.block.called.blocks {
			name := b.label()
			if b.kind != "variable" || isTable(name) || now == cty.NilVal || !alike(call.enter().lookUp(b.name()), now) {
				continue
			}
			last := hop{in: call, name: name, argument: argument{expr: call.block.attrs[name], own: call.own}}
			if text, known := Text(now); known {
				last.absent = strconv.Quote(text)
			}
			if table == DiskTable {
				last.suffix = "." + name
			}
			if last.expr != nil || last.absent != "" {
				add(last)
			}
		}
		passes = append(passes, hop{in: call, name: table, argument: argument{expr: call.block.attrs[table], own: call.own}, absent: "{}"})
	}
	if written := in.written[want.Path]; written.expr != nil {
		add(hop{in: in, name: want.Path, argument: written, suffix: written.within})
	}
	return routes
}

// keys returns the way to the route's row in the table, if all its overrides are in place.
func (r route) keys() ([]string, bool) {
	var keys []string
	for _, h := range r.hops {
		call := recognise(h.expr)
		if call == nil || tableOf(call) != r.table {
			return nil, false
		}
		key, known := keyText(h.in.scope.eval(call.Args[1], h.own))
		if !known {
			return nil, false
		}
		keys = append(keys, key)
	}
	return keys, true
}

// naming says how much goes into a key.
type naming struct{ workspace, qualified bool }

// key returns the template of the key that a new override gets.
func (h hop) key(how naming) string {
	labels := h.in.block.labels
	key := labels[len(labels)-1]
	if how.qualified {
		key = h.in.block.name()
	}
	if how.workspace && h.in.scope.call == nil {
		key = "${terraform.workspace}/" + key
	}
	if h.in.block.attrs["for_each"] != nil {
		key += "[${each.key}]"
	} else if h.in.block.attrs["count"] != nil {
		key += "[${count.index}]"
	}
	if key += h.suffix; how.qualified && h.suffix == "" && !isTable(h.name) {
		key += "." + h.name
	}
	return `"` + key + `"`
}

// open returns the changes that put a route's overrides in place, or why they cannot be made.
func (c *Config) open(r route, how naming) (d draft, obstacle string) {
	for _, h := range r.hops {
		if recognise(h.expr) != nil {
			continue
		}
		at := h.in.block.at
		if h.expr != nil {
			at = h.expr.Range()
		}
		f, inRoot := c.file(at.Filename), h.in.scope.call == nil
		reference := "var." + r.table
		if inRoot && c.tableHome() == nil {
			reference = "local." + r.table
		}
		switch {
		case c.downloaded(f.name):
			return nil, "is set in a downloaded module, at " + c.place(at)
		case f.isJSON():
			return nil, "is set in JSON, at " + c.place(at)
		case inRoot && f.Path != f.name && c.tableHome() == nil:
			return nil, "is set at " + c.place(at) + ", a link to a file that other roots may use"
		}
		if m := h.in.scope.module; strings.HasPrefix(reference, "var.") && m.byName[reference] == nil {
			d.append(m.variablesFile(f).File, fmt.Sprintf(tableVariable, r.table, tableComments[r.table]))
		}
		call := fmt.Sprintf("lookup(%s, %s, ", reference, h.key(how))
		if h.expr == nil {
			d.insert(f.File, h.in.block.braces, fmt.Sprintf("  %s = %s%s)", h.name, call, h.absent))
		} else {
			d.replace(f.File, at.Start.Byte, at.Start.Byte, call)
			d.replace(f.File, at.End.Byte, at.End.Byte, ")")
		}
	}
	return d, ""
}

const tableVariable = `variable %q {
  description = %q
  type        = any
  default     = {}
}`

func (f *file) isJSON() bool { return strings.HasSuffix(f.name, ".json") }

// variablesFile returns the file in which a module declares its variables, by custom.
func (m *module) variablesFile(otherwise *file) *file {
	for _, f := range m.files {
		if path.Base(f.name) == "variables.tf" {
			return f
		}
	}
	return otherwise
}

// close returns the changes that take away those overrides of a route which no row can be meant for.
// What other roots or environments may use stays.
func (c *Config) close(r route, rows []string) (d draft) {
	for _, h := range r.hops {
		call := recognise(h.expr)
		f := c.file(call.Range().Filename)
		if c.tableHome() != nil || !within(c.Dir, f.Path) || c.downloaded(f.name) || slices.ContainsFunc(rows, keyPattern(call.Args[1]).MatchString) {
			continue
		}
		if whole, original := call.Range(), call.Args[2].Range(); isTable(h.name) {
			d.remove(f.File, whole)
		} else {
			d.replace(f.File, whole.Start.Byte, whole.End.Byte, string(original.SliceBytes(f.Text)))
		}
	}
	return d
}

// keyPattern matches whatever a key's expression may come to.
func keyPattern(key hclsyntax.Expression) *regexp.Regexp {
	parts := []hclsyntax.Expression{key}
	if template, ok := key.(*hclsyntax.TemplateExpr); ok {
		parts = template.Parts
	}
	var pattern string
	for _, part := range parts {
		pattern += cmp.Or(regexp.QuoteMeta(constant(part)), "(?s:.*)")
	}
	return regexp.MustCompile("^" + pattern + "$")
}

// sweep returns the changes that take away the declarations of a table which nothing refers to any more.
func (c *Config) sweep(table string) (d draft) {
	for _, dir := range sortedKeys(c.byDir) {
		m := c.byDir[dir]
		if c.tableHome() != nil || c.uses(m, table) {
			continue
		}
		for _, f := range m.files {
			for _, b := range f.body.nested {
				rows, _ := b.attrs[table].(*hclsyntax.ObjectConsExpr)
				emptied := b.kind == "locals" && len(b.attrs) == 1 && rows != nil && len(rows.Items) == 0
				if (emptied || b.name() == "var."+table) && within(c.Dir, f.Path) && !c.downloaded(f.name) && !f.isJSON() {
					d.remove(f.File, hcl.RangeBetween(b.at, b.braces))
				}
			}
		}
	}
	return d
}

// uses reports whether a module looks a table up, or is handed it.
func (c *Config) uses(m *module, table string) bool {
	for _, caller := range c.byDir {
		if slices.ContainsFunc(caller.blocks, func(b *block) bool { return b.called == m && b.attrs[table] != nil }) {
			return true
		}
	}
	return slices.ContainsFunc(c.overrides, func(o override) bool { return tableOf(o.call) == table && slices.Contains(m.files, o.file) })
}
