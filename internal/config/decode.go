package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/internal/functions"
)

// syntaxChecker gathers the mistakes in the shape of one file, and goes on after each.
type syntaxChecker struct{ diags hcl.Diagnostics }

func (c *syntaxChecker) report(at hcl.Range, summary, detail string, args ...any) {
	c.diags = append(c.diags, mistake(at, summary, detail, args...)...)
}

// only reports the arguments and blocks of body that are not among those named.
func (c *syntaxChecker) only(body *hclsyntax.Body, owner string, attributes, blocks []string) {
	for name, attr := range body.Attributes {
		switch {
		case slices.Contains(blocks, name):
			c.report(attr.NameRange, "Unknown argument", "%q is a block: write it without the equals sign.", name)
		case !slices.Contains(attributes, name):
			c.report(attr.NameRange, "Unknown argument", "%s has no argument %q. %s", owner, name, Suggest(name, attributes))
		}
	}
	for _, block := range body.Blocks {
		switch {
		case slices.Contains(attributes, block.Type):
			c.report(block.TypeRange, "Unknown block", "%q is an argument: write %s = { … }.", block.Type, block.Type)
		case !slices.Contains(blocks, block.Type):
			c.report(block.TypeRange, "Unknown block", "%s has no block %q. %s", owner, block.Type, Suggest(block.Type, blocks))
		}
	}
}

// labelled reports whether block has a label for each of names.
func (c *syntaxChecker) labelled(block *hclsyntax.Block, names ...string) bool {
	if len(block.Labels) == len(names) {
		return true
	}
	form := block.Type
	for _, name := range names {
		form += ` "` + name + `"`
	}
	c.report(block.DefRange(), "Wrong number of labels", "Write it as: %s { … }.", form)
	return false
}

// unique reports whether name is new to seen, and adds it.
func (c *syntaxChecker) unique(seen map[string]hcl.Range, what, name string, at hcl.Range) bool {
	if first, taken := seen[what+" "+name]; taken {
		c.report(at, "Duplicate name", "There is a %s %q already, at line %d. Give one of them another name.", what, name, first.Start.Line)
		return false
	}
	seen[what+" "+name] = at
	return true
}

// constant evaluates an argument that may refer to nothing. It is null if absent or wrong.
func (c *syntaxChecker) constant(attr *hclsyntax.Attribute, want cty.Type) cty.Value {
	if attr == nil {
		return cty.NullVal(want)
	}
	value, diags := functions.Evaluate(attr.Expr, nil)
	if diags.HasErrors() {
		c.report(attr.Expr.Range(), "Not a constant", "%q is needed before anything is evaluated, so write its value out.", attr.Name)
		return cty.NullVal(want)
	}
	value, err := convert.Convert(value, want)
	if err != nil {
		c.report(attr.Expr.Range(), "Wrong type", "%q must be a %s.", attr.Name, want.FriendlyName())
		return cty.NullVal(want)
	}
	return value
}

func (c *syntaxChecker) text(attr *hclsyntax.Attribute) string {
	if value := c.constant(attr, cty.String); !value.IsNull() {
		return strings.TrimSpace(value.AsString())
	}
	return ""
}

func (c *syntaxChecker) flag(attr *hclsyntax.Attribute) bool {
	return c.constant(attr, cty.Bool).RawEquals(cty.True)
}

// decoder builds one runbook.
type decoder struct {
	syntaxChecker
	loader   *Loader
	rb       *Runbook
	names    map[string]hcl.Range
	position int
	folder   string // where its includes are looked for
}

func (l *Loader) decodeRunbook(path string, body *hclsyntax.Body) (*Runbook, hcl.Diagnostics) {
	rb := &Runbook{Path: path, dir: filepath.Dir(path), locals: hclsyntax.Attributes{}, named: map[reference]Block{}}
	rb.Name = RunbookName(path)
	if strings.HasPrefix(path, BuiltinPrefix) {
		rb.dir = l.Dir
	}
	folder := rb.dir
	if l.AsIfIn != nil && !strings.HasPrefix(path, BuiltinPrefix) {
		rb.dir = l.AsIfIn(rb.dir)
	}
	d := &decoder{loader: l, rb: rb, folder: folder, names: map[string]hcl.Range{}}
	d.only(body, "A runbook", []string{"description"},
		[]string{"variable", "locals", "guard", "step", "check", "group", "output"})
	rb.Description = d.text(body.Attributes["description"])

	// Locals come first, because what a block refers to is traced through them.
	for _, block := range body.Blocks {
		if block.Type == "locals" && d.labelled(block) {
			d.locals(block)
		}
	}
	for _, block := range body.Blocks {
		switch block.Type {
		case "variable":
			d.variable(block)
		case "guard":
			rb.Guards = d.appendCheck(rb.Guards, block, "", 0)
		case "output":
			d.output(block)
		}
	}
	rb.Blocks = d.blocks(body, 0)
	if rb.size > maxBlocks {
		d.report(body.MissingItemRange(), "Too many steps", "With what it includes, the runbook has over %d steps and checks.", maxBlocks)
		return nil, d.diags
	}
	rb.broken = d.diags.HasErrors()
	return rb, d.diags
}

// name reports whether the last label of block is a usable name that is new among what.
func (d *decoder) name(block *hclsyntax.Block, what string) bool {
	last := len(block.Labels) - 1
	if !hclsyntax.ValidIdentifier(block.Labels[last]) {
		d.report(block.LabelRanges[last], "Invalid name",
			"A name begins with a letter and holds only letters, digits, underscores and hyphens.")
		return false
	}
	return d.unique(d.names, what, block.Labels[last], block.LabelRanges[last])
}

func (d *decoder) locals(block *hclsyntax.Block) {
	d.only(block.Body, "A locals block", sortedKeys(block.Body.Attributes), nil)
	for name, attr := range block.Body.Attributes {
		if d.unique(d.names, "local value", name, attr.NameRange) {
			d.rb.locals[name] = attr
		}
	}
}

func (d *decoder) output(block *hclsyntax.Block) {
	if !d.labelled(block, "NAME") || !d.name(block, "output") {
		return
	}
	attrs := block.Body.Attributes
	d.only(block.Body, "An output", []string{"value", "description", "sensitive"}, nil)
	if attrs["value"] == nil {
		d.report(block.DefRange(), "Missing argument", `An output needs "value".`)
		return
	}
	d.rb.Outputs = append(d.rb.Outputs, &Output{
		Name: block.Labels[0], Description: d.text(attrs["description"]),
		Sensitive: d.flag(attrs["sensitive"]), value: attrs["value"].Expr,
	})
}
