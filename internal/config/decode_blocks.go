package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/belay-run/belay/internal/journal"
)

// includeKind is written as a kind, but is expanded here and is none.
const includeKind = "runbook"

// The arguments that belong to a block and not to its kind.
var (
	stepArguments = []string{
		"on", "on_any", "via", "when", "for_each", "batch", "always", "on_failure",
		"timeout", "retries", "sudo", "confirm", "description",
	}
	checkArguments = []string{
		"on", "on_any", "via", "when", "wait", "expect", "condition", "message", "fix",
		"timeout", "sudo", "description",
	}
	groupArguments   = []string{"on", "on_any", "when", "batch", "description", "danger"}
	includeArguments = []string{"source", "vars", "on", "on_any", "when", "for_each", "batch", "always", "description"}
)

// blocks decodes the steps, checks and groups of body, in order.
func (d *decoder) blocks(body *hclsyntax.Body, depth int) []Block {
	var blocks []Block
	for _, source := range body.Blocks {
		var block Block
		switch {
		case source.Type == "group" && d.labelled(source, "NAME"):
			blocks = append(blocks, d.group(source, depth))
			continue
		case source.Type == "check" && d.labelled(source, "KIND", "NAME"):
			d.position++
			block = d.check(source, "check."+source.Labels[1], d.position)
		case source.Type == "step" && d.labelled(source, "KIND", "NAME"):
			d.position++
			block = d.step(source)
		default:
			continue
		}
		if d.name(source, source.Type) {
			d.rb.named[referenceTo(block)] = block
		}
		blocks = append(blocks, block)
		d.rb.size++
	}
	return blocks
}

// head takes the named arguments out of attrs, and leaves those of the kind.
func (d *decoder) head(source *hclsyntax.Block, name string, position int, own []string, attrs hclsyntax.Attributes) Head {
	h := Head{
		Name: name, Range: source.DefRange(), position: position,
		Text: string(source.Range().SliceBytes(d.loader.texts[d.rb.Path])),
		flow: hclsyntax.Attributes{}, options: hclsyntax.Attributes{},
		uses: d.rb.rootsIn(source.Body),
	}
	special := map[string]**hclsyntax.Attribute{"on": &h.on, "on_any": &h.onAny, "when": &h.when, "for_each": &h.forEach}
	for _, arg := range own {
		attr := attrs[arg]
		delete(attrs, arg)
		switch {
		case attr == nil:
		case special[arg] != nil:
			*special[arg] = attr
		case hasArgument(reflect.TypeFor[Flow](), arg):
			h.flow[arg] = attr
		case hasArgument(reflect.TypeFor[Options](), arg):
			h.options[arg] = attr
		}
	}
	if h.on != nil && h.onAny != nil {
		d.report(h.onAny.NameRange, "Conflicting arguments", `Give "on" for all of some hosts, or "on_any" for one of them, but not both.`)
	}
	return h
}

// call decodes the kind of a block. own comes back without the names that the kind claims, as
// assert does "condition".
func (d *decoder) call(source *hclsyntax.Block, own, blocks []string) (Call, []string) {
	call := Call{args: maps.Clone(source.Body.Attributes), at: source.DefRange()}
	kind, diags := d.loader.kind(source.Labels[0], source.LabelRanges[0])
	if d.diags = append(d.diags, diags...); diags != nil {
		call.unknown = true
		return call, own
	}
	call.Kind = kind
	var claimed []string
	for _, arg := range Arguments(kind) {
		claimed = append(claimed, arg.Name)
		if arg.Required && call.args[arg.Name] == nil && !misspelt(arg.Name, call.args) {
			d.report(call.at, "Missing argument", "The kind %q needs %q. %s", kind.Name, arg.Name, arg.Doc)
		}
	}
	d.only(source.Body, fmt.Sprintf("A %s of kind %q", source.Type, kind.Name), slices.Concat(claimed, own), blocks)
	return call, slices.DeleteFunc(slices.Clone(own), func(name string) bool { return slices.Contains(claimed, name) })
}

// misspelt reports whether an unknown argument will be answered with "did you mean name",
// which says more than that name is missing.
func misspelt(name string, attrs hclsyntax.Attributes) bool {
	return slices.ContainsFunc(sortedKeys(attrs), func(given string) bool {
		return !slices.Contains(stepArguments, given) && didYouMean(given, []string{name}) != ""
	})
}

func (d *decoder) step(source *hclsyntax.Block) Block {
	if source.Labels[0] == includeKind {
		return d.include(source)
	}
	call, own := d.call(source, stepArguments, []string{"before", "after"})
	head := d.head(source, source.Labels[1], d.position, own, call.args)
	return &Step{Head: head, Call: call, Checks: d.checks(source)}
}

func (d *decoder) checks(step *hclsyntax.Block) Checks {
	var checks Checks
	for _, source := range step.Body.Blocks {
		switch journal.Role(source.Type) {
		case journal.RoleBefore:
			checks.Before = d.appendCheck(checks.Before, source, step.Labels[1]+".", d.position)
		case journal.RoleAfter:
			checks.After = d.appendCheck(checks.After, source, step.Labels[1]+".", d.position+1)
		}
	}
	return checks
}

// appendCheck adds a guard, or a check before or after a step. It is called after its kind,
// unless it has a label of its own.
func (d *decoder) appendCheck(checks []*Check, source *hclsyntax.Block, prefix string, position int) []*Check {
	prefix += source.Type + "."
	if len(source.Labels) == 2 {
		d.name(source, prefix+"check")
	} else if !d.labelled(source, "KIND") {
		return checks
	}
	base := prefix + source.Labels[len(source.Labels)-1]
	name := base
	for n := 2; slices.ContainsFunc(checks, func(c *Check) bool { return c.Name == name }); n++ {
		name = fmt.Sprintf("%s.%d", base, n)
	}
	return append(checks, d.check(source, name, position))
}

func (d *decoder) check(source *hclsyntax.Block, name string, position int) *Check {
	own := checkArguments
	if journal.Role(source.Type) == journal.RoleCheck {
		own = append(slices.Clone(own), "severity")
	}
	call, own := d.call(source, own, nil)
	check := &Check{Call: call, Role: journal.Role(source.Type), Label: source.Labels[len(source.Labels)-1], advice: hclsyntax.Attributes{}}
	for _, arg := range own {
		switch attr := call.args[arg]; {
		case arg == "condition":
			check.condition = attr
		case attr != nil && hasArgument(reflect.TypeFor[Advice](), arg):
			check.advice[arg] = attr
		}
	}
	check.Head = d.head(source, name, position, own, call.args)
	return check
}

func (d *decoder) group(source *hclsyntax.Block, depth int) *Group {
	d.only(source.Body, "A group", groupArguments, []string{"step", "check", "group"})
	d.name(source, "group or included runbook")
	group := &Group{Head: d.head(source, source.Labels[0], d.position+1, groupArguments, maps.Clone(source.Body.Attributes))}
	if depth == maxGroupDepth {
		d.report(group.Range, "Groups nested too deeply", "The limit is %d groups inside one another.", maxGroupDepth)
		return group
	}
	group.Blocks = d.blocks(source.Body, depth+1)
	return group
}

func (d *decoder) include(source *hclsyntax.Block) *Include {
	attrs := source.Body.Attributes
	d.only(source.Body, "A step that includes a runbook", includeArguments, []string{"before", "after"})
	include := &Include{
		Head:   d.head(source, source.Labels[1], d.position, includeArguments, maps.Clone(attrs)),
		Checks: d.checks(source),
		vars:   attrs["vars"],
	}
	if _, duplicate := d.rb.named[referenceTo(include)]; !duplicate {
		d.unique(d.names, "group or included runbook", include.Name, source.LabelRanges[1])
	}
	if attrs["source"] == nil {
		d.report(include.Range, "Missing argument", `The step needs "source": a built-in runbook's name, or a path.`)
		return include
	}
	before := len(d.diags)
	if ref := d.text(attrs["source"]); len(d.diags) == before {
		rb, diags := d.loader.load(ref, d.folder, attrs["source"].Expr.Range())
		if d.diags = append(d.diags, diags...); rb != nil {
			include.Runbook = rb
			d.rb.size += rb.size
			d.rb.depth = max(d.rb.depth, rb.depth+1)
		}
	}
	return include
}
