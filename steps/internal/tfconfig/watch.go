package tfconfig

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// sighting is a value on its way into something unknown.
type sighting struct {
	at    hcl.Range
	value cty.Value
}

// watch notes the values that vanish into an unknown result, or that choose among unknown ones.
// Comparing results alone would miss that "${var.node}-${random_id.x.hex}" changes with var.node, and
// so does template[var.node].id. lost says that the value of expr is itself about to vanish.
func (e *evaluation) watch(expr hclsyntax.Expression, ctx *hcl.EvalContext, lost bool) {
	if call := recognise(expr); call != nil {
		expr = call.Args[2] // so that an override changes no sighting by itself
	}
	value := valueOf(expr, ctx)
	if lost {
		e.hidden = append(e.hidden, sighting{expr.Range(), value})
	}
	if value.IsWhollyKnown() {
		return
	}
	unknown := !value.IsKnown()
	switch expr := expr.(type) {
	// Picking an unknown part out of a value loses nothing of the other parts.
	case *hclsyntax.RelativeTraversalExpr:
		e.watch(expr.Source, ctx, false)
	case *hclsyntax.SplatExpr:
		e.watch(expr.Source, ctx, false)
	case *hclsyntax.IndexExpr:
		e.watch(expr.Collection, ctx, !valueOf(expr.Key, ctx).IsKnown())
		e.watch(expr.Key, ctx, true)
	case *hclsyntax.ConditionalExpr:
		e.watch(expr.Condition, ctx, true)
		condition := valueOf(expr.Condition, ctx)
		if !condition.RawEquals(cty.False) {
			e.watch(expr.TrueResult, ctx, unknown)
		}
		if !condition.RawEquals(cty.True) {
			e.watch(expr.FalseResult, ctx, unknown)
		}
	case *hclsyntax.ForExpr:
		e.watchLoop(expr, ctx, unknown)
	case *hclsyntax.FunctionCallExpr:
		e.watchCall(expr, ctx, unknown)
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			if key := item.KeyExpr; unknown || len(key.Variables()) > 0 {
				e.watch(key, ctx, true)
			}
			e.watch(item.ValueExpr, ctx, unknown)
		}
	default:
		for _, child := range children(expr) {
			e.watch(child, ctx, unknown)
		}
	}
}

func (e *evaluation) watchCall(call *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext, unknown bool) {
	if call.Name == "templatefile" && len(call.Args) == 2 {
		if template, inner := e.template(valueOf(call.Args[0], ctx), valueOf(call.Args[1], ctx)); template != nil {
			e.watch(call.Args[0], ctx, true)
			e.watch(call.Args[1], ctx, false)
			e.watch(template, inner, false)
			return
		}
	}
	for _, arg := range call.Args {
		// Any other function may pick by an argument, as lookup does.
		picks := !slices.Contains(reshapers, call.Name) && valueOf(arg, ctx).IsWhollyKnown()
		e.watch(arg, ctx, unknown || picks)
	}
}

func (e *evaluation) watchLoop(loop *hclsyntax.ForExpr, ctx *hcl.EvalContext, unknown bool) {
	e.watch(loop.CollExpr, ctx, false)
	turn := func(key, value cty.Value) {
		inner := ctx.NewChild()
		inner.Variables = map[string]cty.Value{loop.KeyVar: key, loop.ValVar: value}
		for _, part := range []hclsyntax.Expression{loop.CondExpr, loop.KeyExpr} {
			if part != nil {
				e.watch(part, inner, true)
			}
		}
		e.watch(loop.ValExpr, inner, unknown)
	}
	collection := valueOf(loop.CollExpr, ctx)
	if !collection.IsKnown() || collection.IsNull() || !collection.CanIterateElements() {
		turn(cty.DynamicVal, cty.DynamicVal)
		return
	}
	for key, value := range collection.Elements() {
		turn(key, value)
	}
}
