package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/script"
)

// Fix finds the commands in a check's fix, which has evaluated to text.
//
// It evaluates the fix once more, with the values that are not written in the runbook set aside.
// So what a host or an inventory says can neither begin a command nor add to one.
func (s *Scope) Fix(c *Check, text string) script.Advice {
	if !strings.Contains(text, "belay ") || s.world.HoldsSecret(cty.StringVal(text)) { // quoting might defeat its mask
		return script.Advice{Text: text, Prose: text}
	}
	b := &fixBuilder{scope: s, budget: 1000}
	expr := c.advice["fix"].Expr
	if named, ok := expr.(*hclsyntax.ScopeTraversalExpr); !ok || named.Traversal.RootName() != rootVar { // a whole fix that is given is written, too
		expr = b.apart(expr)
	}
	e := &evaluation{Scope: s}
	ctx, diags := e.context(expr)
	ctx.Functions = map[string]function.Function{valueFunction: b.setAside()}
	ctx.Functions[templateFunction] = s.world.templateFile(reading{s.dir, s.secret}, &e.meter, func(template hclsyntax.Expression, _ []byte) hclsyntax.Expression {
		return b.apart(template)
	}, map[string]function.Function{valueFunction: b.setAside()})
	value, more := e.meter.Value(expr, ctx)
	// A function that has looked into a value has seen only what stands for it.
	if value, _ = value.Unmark(); diags.HasErrors() || more.HasErrors() || value.Type() != cty.String || !value.IsKnown() || value.IsNull() ||
		strings.TrimSpace(b.builder.Plain(value.AsString())) != strings.TrimSpace(text) {
		return script.Advice{Text: script.Disown(text), Prose: script.Disown(text)}
	}
	return b.builder.Advise(value.AsString())
}

// fixBuilder follows an expression to wherever its text is written.
type fixBuilder struct {
	scope   *Scope
	builder script.Builder
	budget  int // how many more locals may be followed
}

// passers are the functions whose results are made of their arguments' text, as it is. An index
// says that only that argument's text is passed on.
var passers = map[string]int{
	"chomp": everyArgument, "coalesce": everyArgument, "coalescelist": everyArgument, "compact": everyArgument, "concat": everyArgument, "distinct": everyArgument, "flatten": everyArgument, "format": everyArgument,
	"formatlist": everyArgument, "join": everyArgument, "merge": everyArgument, "reverse": everyArgument, "tolist": everyArgument, "tomap": everyArgument, "tostring": everyArgument, "trimspace": everyArgument,
	"try": everyArgument, "values": everyArgument, "element": 0, "slice": 0, "indent": 1,
}

const everyArgument = -1

// apart rewrites expr so that all in its result that is not written in the runbook is set aside.
func (b *fixBuilder) apart(expr hclsyntax.Expression) hclsyntax.Expression {
	rewritten, _ := b.part(expr)
	return rewritten
}

// part is apart, and reports whether any of the result is written. If none is, it is one value.
func (b *fixBuilder) part(expr hclsyntax.Expression) (_ hclsyntax.Expression, written bool) {
	follow := func(inner hclsyntax.Expression) hclsyntax.Expression {
		inner, some := b.part(inner)
		written = written || some
		return inner
	}
	each := func(exprs []hclsyntax.Expression, only int) []hclsyntax.Expression {
		exprs = slices.Clone(exprs)
		for i := range exprs {
			if only == everyArgument || only == i {
				exprs[i] = follow(exprs[i])
			}
		}
		return exprs
	}
	var rewritten hclsyntax.Expression
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return expr, expr.Val.Type() == cty.String && !expr.Val.RawEquals(cty.StringVal(""))
	case *hclsyntax.ParenthesesExpr:
		rewritten = follow(expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		rewritten = follow(expr.Wrapped)
	case *hclsyntax.TemplateExpr:
		rewritten = &hclsyntax.TemplateExpr{Parts: each(expr.Parts, everyArgument), SrcRange: expr.SrcRange}
	case *hclsyntax.TemplateJoinExpr:
		rewritten = &hclsyntax.TemplateJoinExpr{Tuple: follow(expr.Tuple)}
	case *hclsyntax.TupleConsExpr:
		list := *expr
		list.Exprs, rewritten = each(expr.Exprs, everyArgument), &list
	case *hclsyntax.ObjectConsExpr:
		object := *expr
		object.Items, rewritten = slices.Clone(expr.Items), &object
		for i, item := range expr.Items {
			object.Items[i].ValueExpr = follow(item.ValueExpr)
		}
	case *hclsyntax.ConditionalExpr:
		choice := *expr
		choice.TrueResult, choice.FalseResult, rewritten = follow(expr.TrueResult), follow(expr.FalseResult), &choice
	case *hclsyntax.ForExpr:
		loop := *expr
		loop.ValExpr, rewritten = follow(expr.ValExpr), &loop
	case *hclsyntax.IndexExpr:
		index := *expr
		index.Collection, rewritten = follow(expr.Collection), &index
	case *hclsyntax.RelativeTraversalExpr:
		member := *expr
		member.Source, rewritten = follow(expr.Source), &member
	case *hclsyntax.ScopeTraversalExpr:
		if local := b.scope.runbook.locals[stepName(expr.Traversal, 1)]; expr.Traversal.RootName() == rootLocal && local != nil && b.budget > 0 {
			b.budget--
			if rewritten = follow(local.Expr); len(expr.Traversal) > 2 {
				rewritten = &hclsyntax.RelativeTraversalExpr{Source: rewritten, Traversal: expr.Traversal[2:], SrcRange: expr.SrcRange}
			}
		}
	case *hclsyntax.FunctionCallExpr:
		call := *expr
		switch only, passes := passers[expr.Name]; {
		case expr.Name == rawFunction, expr.Name == "file":
			written = true
		case expr.Name == templateFileFunction:
			call.Name, written = templateFunction, true
		case expr.Name == "lookup", expr.Name == "replace":
			if call.Args = each(expr.Args, 0); written {
				call.Args = each(call.Args, 2)
			}
		case passes:
			call.Args = each(expr.Args, only)
		}
		rewritten = &call
	}
	if written {
		return rewritten, true
	}
	at := expr.Range()
	return &hclsyntax.FunctionCallExpr{Name: valueFunction, Args: []hclsyntax.Expression{expr}, NameRange: at, OpenParenRange: at, CloseParenRange: at}, false
}

// plainWord allows an equals sign within a word, which means nothing after a command's name.
func plainWord(text string) bool {
	text = text[:1] + strings.ReplaceAll(text[1:], "=", "-")
	return step.Quote(text) == text
}

// setAside replaces each string in a value that a shell would not take for part of one plain word.
func (b *fixBuilder) setAside() function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType, AllowDynamicType: true, AllowNull: true}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			value := args[0]
			if value.Type().IsSetType() && !value.IsNull() && value.LengthInt() > 0 { // which would be sorted anew
				value = cty.ListVal(value.AsValueSlice())
			}
			return cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) {
				if part.Type() != cty.String || !part.IsKnown() || part.IsNull() {
					return part, nil
				} else if text := part.AsString(); text == "belay" || text != "" && !plainWord(text) {
					return cty.StringVal(b.builder.Value(text)), nil
				}
				return part, nil
			})
		},
	})
}
