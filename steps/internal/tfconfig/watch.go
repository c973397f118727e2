package tfconfig

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// sighting is a value on its way into something unknown.
type sighting struct {
	at    hcl.Range
	value cty.Value
}

// watch notes the values that vanish into an unknown result. Comparing results alone would miss
// that "${var.node}-${random_id.x.hex}" changes with var.node. lost says that the value of expr
// is itself about to vanish.
func (e *evaluation) watch(expr hclsyntax.Expression, ctx *hcl.EvalContext, lost bool) {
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
		e.watch(expr.Key, ctx, unknown)
	case *hclsyntax.ForExpr:
		e.watchLoop(expr, ctx, unknown)
	default:
		for _, child := range children(expr) {
			e.watch(child, ctx, unknown)
		}
	}
}

func (e *evaluation) watchLoop(loop *hclsyntax.ForExpr, ctx *hcl.EvalContext, unknown bool) {
	e.watch(loop.CollExpr, ctx, false)
	turn := func(key, value cty.Value) {
		inner := ctx.NewChild()
		inner.Variables = map[string]cty.Value{loop.KeyVar: key, loop.ValVar: value}
		for _, part := range []hclsyntax.Expression{loop.CondExpr, loop.KeyExpr, loop.ValExpr} {
			if part != nil {
				e.watch(part, inner, unknown)
			}
		}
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
