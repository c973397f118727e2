package functions

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// What things cost, in operations. Each element that an operation takes or gives costs one.
const (
	bytesPerStep = 64
	parseSteps   = 32
	callSteps    = 8
	mistakeSteps = 16
	pairsPerStep = 64 // of elements, whose types are compared when a tuple becomes a list
)

// A Meter evaluates expressions within one limit on their work, and within those on each value.
// Once it is past a limit, all that it evaluates is unknown and a mistake. The zero value is ready.
type Meter struct {
	steps int
	past  *hcl.Diagnostic
}

// Evaluate returns the value of an expression on a [Meter] of its own.
func Evaluate(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if native, ok := expr.(hclsyntax.Expression); ok {
		return new(Meter).Value(native, ctx)
	}
	return expr.Value(ctx)
}

// Value returns the value of expr.
func (m *Meter) Value(expr hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	const most = 100 // a loop repeats its mistakes
	value, diags := m.operand(expr).Value(ctx)
	if m.past != nil {
		return cty.DynamicVal, m.Past()
	}
	return value, diags[:min(len(diags), most)]
}

// Parses pays for a template that a function is about to parse.
func (m *Meter) Parses(text string) error { return m.spend(parseSteps + len(text)/2) }

// Past returns the mistake of being past a limit, if the meter is.
func (m *Meter) Past() hcl.Diagnostics {
	if m.past == nil {
		return nil
	}
	return hcl.Diagnostics{m.past}
}

func (m *Meter) refuse(err error, at hcl.Range) {
	if err != nil && m.past == nil {
		m.past = &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Too large", Detail: "Here " + err.Error() + ".", Subject: &at, Extra: err}
	}
}

func (m *Meter) spend(steps int) error {
	if m.steps += steps; m.steps > maxSteps {
		return errSteps
	}
	return nil
}

// watched is an expression whose value is judged before anything can use it.
type watched struct {
	hclsyntax.Expression
	meter *Meter
	judge func(cty.Value, *hcl.EvalContext) error
}

func (w watched) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	m := w.meter
	if m.past != nil {
		return cty.DynamicVal, nil //nolint:nilerr // the meter reports it once, where try cannot hide it
	}
	value, diags := w.Expression.Value(ctx)
	for _, diag := range diags {
		if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag); ok {
			if limit, ok := errors.AsType[LimitError](call.FunctionCallError()); ok {
				m.refuse(limit, w.Range())
			}
		}
	}
	if m.past == nil && value.Type() != cty.NilType {
		m.refuse(w.judge(value, ctx), w.Range())
	}
	if m.refuse(m.spend(1+mistakeSteps*len(diags)), w.Range()); m.past != nil {
		return cty.DynamicVal, nil //nolint:nilerr // the meter reports it once, where try cannot hide it
	}
	return value, diags
}

func (m *Meter) weigh(value cty.Value) (size, error) {
	var s size
	if err := s.add(value, 0); err != nil {
		return s, err
	}
	return s, m.spend(s.values + s.sorting + s.text/bytesPerStep)
}

// operand is an expression whose whole value is used, and so is paid for.
func (m *Meter) operand(expr hclsyntax.Expression) hclsyntax.Expression {
	return m.converted(expr, func(*hcl.EvalContext) bool { return false })
}

// converted is an operand that may be made a list or a map, in a time that grows with its square.
func (m *Meter) converted(expr hclsyntax.Expression, is func(*hcl.EvalContext) bool) hclsyntax.Expression {
	if expr == nil {
		return nil
	}
	return watched{m.copy(expr), m, func(value cty.Value, ctx *hcl.EvalContext) error {
		_, err := m.weigh(value)
		if n := width(value.Type()); err == nil && n*n > pairsPerStep && is(ctx) {
			return m.spend(n * n / 2 / pairsPerStep)
		}
		return err
	}}
}

func width(kind cty.Type) int {
	if kind.IsTupleType() {
		return kind.Length()
	} else if kind.IsObjectType() {
		return len(kind.AttributeTypes())
	}
	return 0
}

// number is an operand of arithmetic, which takes a string for the number that it spells.
func (m *Meter) number(expr hclsyntax.Expression) hclsyntax.Expression {
	return watched{m.copy(expr), m, func(value cty.Value, _ *hcl.EvalContext) error {
		_, err := m.weigh(value)
		return cmp.Or(err, spelled(value))
	}}
}

func spelled(value cty.Value) error {
	if value, _ = value.Unmark(); value.Type() == cty.String && value.IsKnown() && !value.IsNull() {
		return ScreenNumber(value.AsString())
	}
	return nil
}

// collection is an expression for each of whose elements the body is evaluated. All the turns
// are paid for beforehand.
func (m *Meter) collection(expr hclsyntax.Expression, body ...hclsyntax.Expression) hclsyntax.Expression {
	nodes := 1
	for _, part := range body {
		if part != nil {
			_ = hclsyntax.VisitAll(part, func(hclsyntax.Node) hcl.Diagnostics { nodes++; return nil }) // the visitor reports nothing
		}
	}
	return watched{m.copy(expr), m, func(value cty.Value, _ *hcl.EvalContext) error {
		if value, _ = value.Unmark(); value.IsKnown() && !value.IsNull() && value.CanIterateElements() {
			return m.spend(nodes * value.LengthInt())
		}
		return nil
	}}
}

// template refuses a text that is too long before its parts are joined.
func (m *Meter) template(expr hclsyntax.TemplateExpr) hclsyntax.Expression {
	length := 0
	expr.Parts = slices.Clone(expr.Parts)
	for i, part := range expr.Parts {
		expr.Parts[i] = watched{m.copy(part), m, func(value cty.Value, _ *hcl.EvalContext) error {
			s, err := m.weigh(value)
			if i == 0 {
				length = 0
			}
			if length += s.text; length > maxText {
				return errText
			}
			return err
		}}
	}
	return &expr
}

func (m *Meter) call(expr hclsyntax.FunctionCallExpr) hclsyntax.Expression {
	expr.Args = slices.Clone(expr.Args)
	for i, arg := range expr.Args {
		is := func(ctx *hcl.EvalContext) bool { return converts(ctx, expr.Name, i) }
		expr.Args[i] = m.converted(listed{m.copy(arg), is}, is)
	}
	return watched{&expr, m, func(cty.Value, *hcl.EvalContext) error { return m.spend(callSteps) }}
}

// listed makes a list of a long tuple of like elements that would become one anyway, only slowly.
type listed struct {
	hclsyntax.Expression
	wanted func(*hcl.EvalContext) bool
}

func (l listed) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, diags := l.Expression.Value(ctx)
	if kind := value.Type(); kind.IsTupleType() && kind.Length() > pairsPerStep && value.IsKnown() && !value.IsNull() && !value.IsMarked() && l.wanted(ctx) {
		first := kind.TupleElementType(0)
		if !first.HasDynamicTypes() && !slices.ContainsFunc(kind.TupleElementTypes(), func(t cty.Type) bool { return !t.Equals(first) }) {
			return cty.ListVal(value.AsValueSlice()), diags
		}
	}
	return value, diags
}

// converts reports whether a function makes a collection of one of its arguments.
func converts(ctx *hcl.EvalContext, name string, arg int) bool {
	for ; ctx != nil; ctx = ctx.Parent() {
		if f, ok := ctx.Functions[name]; ok {
			param := f.VarParam()
			if params := f.Params(); arg < len(params) {
				param = &params[arg]
			}
			return param != nil && param.Type.IsCollectionType() || name == "tolist" || name == "toset" || name == "tomap"
		}
	}
	return false
}

// copy returns expr with its operands watched. What is only indexed costs nothing, however large.
func (m *Meter) copy(expr hclsyntax.Expression) hclsyntax.Expression {
	always := func(*hcl.EvalContext) bool { return true }
	switch expr := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return edited(expr, func(e *hclsyntax.ParenthesesExpr) { e.Expression = m.copy(e.Expression) })
	case *hclsyntax.TemplateWrapExpr:
		return edited(expr, func(e *hclsyntax.TemplateWrapExpr) { e.Wrapped = m.copy(e.Wrapped) })
	case *hclsyntax.RelativeTraversalExpr:
		return edited(expr, func(e *hclsyntax.RelativeTraversalExpr) { e.Source = m.copy(e.Source) })
	case *hclsyntax.IndexExpr:
		return edited(expr, func(e *hclsyntax.IndexExpr) { e.Collection, e.Key = m.copy(e.Collection), m.operand(e.Key) })
	case *hclsyntax.UnaryOpExpr:
		return edited(expr, func(e *hclsyntax.UnaryOpExpr) { e.Val = m.operand(e.Val) })
	case *hclsyntax.BinaryOpExpr:
		side := m.operand
		if expr.Op.Type == cty.Number {
			side = m.number
		}
		return edited(expr, func(e *hclsyntax.BinaryOpExpr) { e.LHS, e.RHS = side(e.LHS), side(e.RHS) })
	case *hclsyntax.ConditionalExpr:
		return edited(expr, func(e *hclsyntax.ConditionalExpr) {
			e.Condition, e.TrueResult, e.FalseResult = m.operand(e.Condition), m.converted(e.TrueResult, always), m.converted(e.FalseResult, always)
		})
	case *hclsyntax.TupleConsExpr:
		return edited(expr, func(e *hclsyntax.TupleConsExpr) {
			e.Exprs = slices.Clone(e.Exprs)
			for i, element := range e.Exprs {
				e.Exprs[i] = m.operand(element)
			}
		})
	case *hclsyntax.ObjectConsExpr:
		return edited(expr, func(e *hclsyntax.ObjectConsExpr) {
			e.Items = slices.Clone(e.Items)
			for i, item := range e.Items {
				e.Items[i] = hclsyntax.ObjectConsItem{KeyExpr: m.operand(item.KeyExpr), ValueExpr: m.operand(item.ValueExpr)}
			}
		})
	case *hclsyntax.ObjectConsKeyExpr:
		return edited(expr, func(e *hclsyntax.ObjectConsKeyExpr) { e.Wrapped = m.copy(e.Wrapped) })
	case *hclsyntax.ForExpr:
		return edited(expr, func(e *hclsyntax.ForExpr) {
			e.CollExpr = m.collection(e.CollExpr, e.KeyExpr, e.ValExpr, e.CondExpr)
			e.KeyExpr, e.ValExpr, e.CondExpr = m.operand(e.KeyExpr), m.operand(e.ValExpr), m.operand(e.CondExpr)
		})
	case *hclsyntax.SplatExpr:
		return edited(expr, func(e *hclsyntax.SplatExpr) { e.Source, e.Each = m.collection(e.Source, e.Each), m.operand(e.Each) })
	case *hclsyntax.TemplateJoinExpr:
		return &hclsyntax.TemplateJoinExpr{Tuple: m.operand(expr.Tuple)}
	case *hclsyntax.TemplateExpr:
		return m.template(*expr)
	case *hclsyntax.FunctionCallExpr:
		return m.call(*expr)
	}
	return expr // a literal or a reference
}

func edited[E any](expr *E, edit func(*E)) *E {
	duplicate := *expr
	edit(&duplicate)
	return &duplicate
}
