package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/internal/functions"
	"github.com/belay-run/belay/internal/secret"
)

type mark string

// sensitiveMark follows a secret through every expression that uses it.
const sensitiveMark mark = "sensitive"

// conceal has the marked strings and numbers of value masked wherever they turn up.
func (l *Loader) conceal(value cty.Value) {
	eachMarked(value, false, func(text string) {
		if len(text) >= secret.MinDerived {
			l.Secrets.Add(text)
		}
	})
}

// concealVariable is conceal for a secret itself, however short, under a name by which it can
// be put back into a journal's text when the run is resumed.
func (l *Loader) concealVariable(name string, value cty.Value) {
	l.conceal(value)
	if plain, _ := value.UnmarkDeep(); plain.Type() == cty.String && plain.IsKnown() && !plain.IsNull() {
		l.Secrets.AddNamed(rootVar+"."+name, plain.AsString())
	}
}

func eachMarked(value cty.Value, marked bool, visit func(string)) {
	value, marks := value.Unmark()
	marked = marked || len(marks) > 0
	switch {
	case !value.IsKnown() || value.IsNull() || value.Type() == cty.Bool:
	case value.CanIterateElements():
		for _, element := range value.Elements() {
			eachMarked(element, marked, visit)
		}
	case marked:
		if text, err := convert.Convert(value, cty.String); err == nil {
			visit(text.AsString())
		}
	}
}

// concealDerived conceals what functions and arithmetic made of secrets in expr: a hash or an
// upper-case copy is as telling as the secret, and looks nothing like it. A template needs no
// such care, as the secrets in it are masked and the text around them can stay.
func (l *Loader) concealDerived(meter *functions.Meter, expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics { // the visitor reports nothing
		if meter.Past() != nil { // which leaves the caller no value to show
			return nil //nolint:nilerr // the meter keeps it
		}
		switch node := node.(type) {
		case *hclsyntax.FunctionCallExpr, *hclsyntax.BinaryOpExpr, *hclsyntax.ForExpr:
			if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && (call.Name == valueFunction || call.Name == templateFunction) {
				return nil
			}
			// A part that needs a for expression's own variables fails here, and is covered by the whole.
			if value, diags := meter.Value(node.(hclsyntax.Expression), ctx); !diags.HasErrors() {
				eachMarked(value, false, func(text string) {
					if len(text) >= secret.MinDerived && !l.Secrets.Contains(text) {
						l.Secrets.Add(text)
					}
				})
			}
		}
		return nil
	})
}

// HoldsSecret reports whether value is, derives from or contains a secret.
func (l *Loader) HoldsSecret(value cty.Value) bool {
	if l.markSecrets(value).ContainsMarked() {
		return true
	}
	for path := range cty.DeepValues(value) {
		if len(path) > 0 && l.Secrets.Contains(keyOf(path[len(path)-1])) {
			return true
		}
	}
	return false
}

// keyOf returns the key or the attribute that a step of a path takes, or "" for an index.
func keyOf(step cty.PathStep) string {
	switch step := step.(type) {
	case cty.GetAttrStep:
		return step.Name
	case cty.IndexStep:
		if step.Key.Type() == cty.String && step.Key.IsKnown() && !step.Key.IsNull() {
			return step.Key.AsString()
		}
	}
	return ""
}

// Plain returns a value, which may be secret, as text by which it can be told from another.
func Plain(value cty.Value) string {
	value, _ = value.UnmarkDeep()
	if value.Type() == cty.String && value.IsKnown() && !value.IsNull() {
		return value.AsString()
	}
	return string(ToJSON(value))
}

// ConcealGiven makes a secret of a value before the runbook that would say so has been read.
func (l *Loader) ConcealGiven(name string, given Given) {
	if given.Value.Type() == cty.NilType {
		given.Value = cty.StringVal(given.Typed)
	}
	l.concealVariable(name, given.Value.Mark(sensitiveMark))
}

// markSecrets marks the strings of value that hold a known secret.
func (l *Loader) markSecrets(value cty.Value) cty.Value {
	marked, _ := cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) { // it returns no error
		if !part.IsMarked() && part.Type() == cty.String && part.IsKnown() && !part.IsNull() && l.Secrets.Contains(part.AsString()) {
			return part.Mark(sensitiveMark), nil
		}
		return part, nil
	})
	return marked
}
