package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/functions"
)

// Variable is an input of a runbook.
type Variable struct {
	Name, Description string
	Type              cty.Type
	Sensitive         bool

	at           hcl.Range
	defaultValue *hclsyntax.Attribute
	defaults     *typeexpr.Defaults // of optional attributes
	notNull      bool
	rules        []rule
}

type rule struct{ condition, message *hclsyntax.Attribute }

// Required reports whether the variable has no default.
func (v *Variable) Required() bool { return v.defaultValue == nil }

// DefaultText returns the default as the runbook writes it, or "" if there is none to show.
func (l *Loader) DefaultText(v *Variable) string {
	if v.Required() || v.Sensitive {
		return ""
	}
	at := v.defaultValue.Expr.Range()
	return strings.Join(strings.Fields(string(at.SliceBytes(l.Text(at.Filename)))), " ")
}

// defaultsFit tries the defaults of a type's optional attributes, which HCL evaluates with no limit.
func defaultsFit(constraint hclsyntax.Expression) hcl.Diagnostics {
	var meter functions.Meter
	_ = hclsyntax.VisitAll(constraint, func(node hclsyntax.Node) hcl.Diagnostics { // the visitor reports nothing
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && call.Name == "optional" && len(call.Args) > 1 {
			_, _ = meter.Value(call.Args[1], nil) // HCL reports other mistakes
		}
		return nil
	})
	return meter.Past()
}

func (d *decoder) variable(block *hclsyntax.Block) {
	if !d.labelled(block, "NAME") || !d.name(block, "variable") {
		return
	}
	attrs := block.Body.Attributes
	d.only(block.Body, "A variable", []string{"type", "default", "description", "sensitive", "nullable"}, []string{"validation"})
	v := &Variable{
		Name: block.Labels[0], Description: d.text(attrs["description"]), Type: cty.DynamicPseudoType,
		Sensitive: d.flag(attrs["sensitive"]), at: block.DefRange(), defaultValue: attrs["default"],
		notNull: attrs["nullable"] != nil && !d.flag(attrs["nullable"]),
	}
	if attr := attrs["type"]; attr != nil {
		diags := defaultsFit(attr.Expr)
		if diags == nil {
			v.Type, v.defaults, diags = typeexpr.TypeConstraintWithDefaults(attr.Expr)
		}
		d.diags = append(d.diags, diags...)
	}
	for _, validation := range block.Body.Blocks {
		if validation.Type != "validation" || !d.labelled(validation) {
			continue
		}
		d.only(validation.Body, "A validation", []string{"condition", "error_message"}, nil)
		r := rule{validation.Body.Attributes["condition"], validation.Body.Attributes["error_message"]}
		if r.condition == nil || r.message == nil {
			d.report(validation.DefRange(), "Missing argument", `A validation needs "condition" and "error_message".`)
			continue
		}
		v.rules = append(v.rules, r)
	}
	d.rb.Variables = append(d.rb.Variables, v)

	// A secret default stands in the file, which is recorded, even when it is not used.
	if !v.Required() && v.Sensitive {
		if value, diags := functions.Evaluate(v.defaultValue.Expr, nil); !diags.HasErrors() {
			d.loader.conceal(value.Mark(sensitiveMark))
		}
	}
}
