package tfconfig

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Literal is a piece of text that is written out in a file.
type Literal struct {
	Path  string // of the file
	Place string // "main.tf:12"
	// Name is the argument or the key that it is the value of, and for a default the variable.
	Name string
	// Within are the argument and the keys that it stands below, other than Name.
	Within []string
	Text   string
	// Whole says that it is a string by itself, and no part of a template.
	Whole bool
	// Sensitive says that it is given to a variable that is declared so.
	Sensitive bool

	file *file
	expr *hclsyntax.TemplateExpr
	// plain says that it is data: no function, operator or condition works on it where it stands.
	plain bool
}

// reshapers are the functions that pass their arguments' strings on as they are.
var reshapers = []string{"merge", "concat", "flatten", "tomap", "tolist", "toset", "values"}

// Literals returns the text in the configuration and in the files of variables, but for that in
// downloaded modules. others are more files of variables to look at.
func (c *Config) Literals(others ...string) ([]Literal, error) {
	for _, name := range others {
		if _, err := c.parse(name, true); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(append(c.literals(), c.commentedOut()...), func(l Literal) bool { return c.downloaded(l.Path) }), nil
}

// UnreadModules returns the calls, as module.a.module.b, whose modules have not been downloaded.
func (c *Config) UnreadModules() []string { return c.root.unread("") }

func (m *module) unread(prefix string) []string {
	var found []string
	for _, b := range m.blocks {
		if address := prefix + "module." + b.label(); b.kind == "module" && b.called == nil {
			found = append(found, address)
		} else if b.kind == "module" {
			found = append(found, b.called.unread(address+".")...)
		}
	}
	return found
}

var commentedArgument = regexp.MustCompile(`^\s*(?:#|//)\s*([\w-]+)\s*=\s*"([^"$]+)"`)

// commentedOut returns the strings of arguments that have been turned into comments.
func (c *Config) commentedOut() []Literal {
	var found []Literal
	for _, f := range c.files {
		for i, line := range strings.Split(string(f.Text), "\n") {
			if match := commentedArgument.FindStringSubmatch(line); match != nil {
				place := c.place(hcl.Range{Filename: f.name, Start: hcl.Pos{Line: i + 1}})
				found = append(found, Literal{Path: f.name, Place: place, Name: match[1], Text: match[2], Whole: true, file: f})
			}
		}
	}
	return found
}

// Values reports whether the literal stands in a file of variables.
func (l Literal) Values() bool { return l.file.values && path.Base(l.Path) != UnitFile }

func (c *Config) downloaded(name string) bool {
	return within(c.Dir+"/.terraform", name) || within(path.Join(c.Dir, unitCache), name)
}

func (c *Config) literals() []Literal {
	var found []Literal
	for _, f := range c.files {
		first := len(found)
		f.body.eachArgument(func(name string, expr hclsyntax.Expression) {
			like := Literal{Path: f.name, Name: name, file: f, plain: true}
			if declared := c.declaration(f, name, expr); declared != nil && declared.attrs["sensitive"] != nil {
				like.Sensitive = !isFalse(declared.attrs["sensitive"]) && constant(expr) != ""
			}
			found = c.appendLiterals(found, like, expr)
		})
		slices.SortStableFunc(found[first:], func(a, b Literal) int { return a.expr.SrcRange.Start.Byte - b.expr.SrcRange.Start.Byte })
	}
	return found
}

// declaration returns the variable that expr is the value or the default of, or nil.
func (c *Config) declaration(f *file, name string, expr hclsyntax.Expression) *block {
	if f.values {
		return c.root.byName["var."+name]
	}
	for _, b := range f.body.nested {
		if b.kind == "variable" && b.attrs["default"] == expr {
			return b
		}
	}
	return nil
}

func (b *block) eachArgument(visit func(name string, expr hclsyntax.Expression)) {
	for _, name := range sortedKeys(b.attrs) {
		if b.kind == "variable" && name == "default" {
			visit(b.label(), b.attrs[name])
		} else {
			visit(name, b.attrs[name])
		}
	}
	for _, nested := range b.nested {
		nested.eachArgument(visit)
	}
}

func (c *Config) appendLiterals(found []Literal, like Literal, expr hclsyntax.Expression) []Literal {
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		like.expr, like.Whole = expr, expr.IsStringLiteral()
		for _, part := range expr.Parts {
			if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.String {
				found = c.appendLines(found, like, literal)
			}
		}
		return found
	case *hclsyntax.ObjectConsExpr:
		like.Within = append(slices.Clip(like.Within), like.Name)
		for _, item := range expr.Items {
			like.Name = constant(item.KeyExpr)
			found = c.appendLiterals(found, like, item.ValueExpr)
		}
		return found
	case *hclsyntax.IndexExpr: // a key is no value of the argument
		like.plain = false
		return c.appendLiterals(found, like, expr.Collection)
	case *hclsyntax.ConditionalExpr: // one that only tells instances apart is as good as a map
		like.plain = like.plain && tellsInstancesApart(expr.Condition)
		return c.appendLiterals(c.appendLiterals(found, like, expr.TrueResult), like, expr.FalseResult)
	case *hclsyntax.TupleConsExpr, *hclsyntax.ParenthesesExpr:
	case *hclsyntax.FunctionCallExpr:
		if like.plain = like.plain && slices.Contains(reshapers, expr.Name); !like.plain && expr.Name != "sensitive" {
			like.Name = ""
		}
	default:
		like.plain, like.Name = false, ""
	}
	for _, child := range children(expr) {
		found = c.appendLiterals(found, like, child)
	}
	return found
}

func tellsInstancesApart(condition hclsyntax.Expression) bool {
	references := condition.Variables()
	return len(references) > 0 && !slices.ContainsFunc(references, func(reference hcl.Traversal) bool {
		name := strings.Join(referenceName(reference), ".")
		return name != "each.key" && name != "count.index"
	})
}

// appendLines adds a piece of a template, and one of a here-document line by line.
func (c *Config) appendLines(found []Literal, like Literal, piece *hclsyntax.LiteralValueExpr) []Literal {
	at, lines := piece.SrcRange, []string{piece.Val.AsString()}
	if at.End.Line > at.Start.Line {
		lines, like.Whole = slices.Collect(strings.Lines(lines[0])), false
	}
	for _, like.Text = range lines {
		like.Place = c.place(at)
		found = append(found, like)
		at.Start.Line++
	}
	return found
}

// set gives a whole literal another value, in memory, until the returned function is called.
func (l Literal) set(text string) (restore func()) {
	part := l.expr.Parts[0].(*hclsyntax.LiteralValueExpr)
	part.Val = cty.StringVal(text)
	return func() { part.Val = cty.StringVal(l.Text) }
}
