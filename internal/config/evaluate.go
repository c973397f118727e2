package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/belay-run/belay/internal/functions"
)

// The names with which a reference can begin.
const (
	rootVar    = "var"
	rootLocal  = "local"
	rootHost   = "host"
	rootHosts  = "hosts"
	rootGroups = "groups"
	rootEach   = "each"
	rootSelf   = "self"
	rootStep   = "step"
	rootCheck  = "check"
)

var allRoots = []string{rootVar, rootLocal, rootHost, rootHosts, rootGroups, rootEach, rootSelf, rootStep, rootCheck}

// evaluate returns the value of expr, which is unknown if there are mistakes.
func (s *Scope) evaluate(expr hclsyntax.Expression) (cty.Value, hcl.Diagnostics) {
	e := &evaluation{Scope: s}
	value, diags := e.value(expr)
	if diags == nil && e.suspects != nil && !value.IsWhollyKnown() {
		diags = e.whyUnknown()
	}
	return value, diags
}

func (s *Scope) context(expr hclsyntax.Expression) (*hcl.EvalContext, hcl.Diagnostics) {
	e := &evaluation{Scope: s}
	return e.context(expr)
}

// evaluation is the work on one expression and the locals that it needs. Locals are evaluated
// where they are used, so they can refer to host, each and the results of steps.
type evaluation struct {
	*Scope
	locals    map[string]known
	open      []string // the locals that are being evaluated
	meter     functions.Meter
	functions *hcl.EvalContext

	grounds      // of the innermost open local, or else of the expression
	faulty  bool // a local has a mistake, and stands as unknown in others
}

func (e *evaluation) value(expr hclsyntax.Expression) (cty.Value, hcl.Diagnostics) {
	ctx, diags := e.context(expr)
	return e.valueIn(ctx, expr, diags)
}

// valueIn goes on after mistakes in references, which stand as unknown values, to find the rest.
func (e *evaluation) valueIn(ctx *hcl.EvalContext, expr hclsyntax.Expression, diags hcl.Diagnostics) (cty.Value, hcl.Diagnostics) {
	if e.offline && e.world.past != nil {
		return cty.DynamicVal, e.world.past
	}
	value, more := e.meter.Value(expr, ctx)
	for _, diag := range more {
		e.explain(diag, expr, ctx)
	}
	if value.ContainsMarked() || more.HasErrors() { // a function's error may quote its argument
		e.world.concealDerived(&e.meter, expr, ctx)
	}
	if past := e.meter.Past(); past != nil {
		if e.offline {
			e.world.past = past
		}
		return cty.DynamicVal, past
	}
	if diags = append(diags, more...); diags == nil && !value.IsWhollyKnown() {
		diags = e.unreadableVars(expr, ctx)
	}
	if diags == nil && e.offline {
		diags = e.loopMistakes(expr, ctx)
	}
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	return value, nil
}

// context holds only what expr refers to, so that its cost does not grow with the runbook.
func (e *evaluation) context(expr hclsyntax.Expression) (*hcl.EvalContext, hcl.Diagnostics) {
	if e.functions == nil {
		from := reading{e.dir, e.secret}
		e.functions = e.world.functions(from).NewChild()
		e.functions.Functions = map[string]function.Function{templateFileFunction: e.world.templateFile(from, &e.meter, nil, nil)}
	}
	ctx := e.functions.NewChild()
	ctx.Variables = map[string]cty.Value{}
	members := map[string]map[string]cty.Value{}
	var diags hcl.Diagnostics
	for _, traversal := range expr.Variables() {
		var more hcl.Diagnostics
		switch root := traversal.RootName(); root {
		case rootVar, rootLocal, rootStep, rootCheck:
			if members[root] == nil {
				members[root] = map[string]cty.Value{}
			}
			name := stepName(traversal, 1)
			if members[root][name], more = e.member(root, name, traversal); more != nil {
				members[root][name] = cty.DynamicVal
			}
		default:
			e.add(e.rootGrounds(traversal))
			if ctx.Variables[root], more = e.root(root, traversal.SourceRange()); more != nil {
				ctx.Variables[root] = cty.DynamicVal
			}
		}
		diags = append(diags, more...)
	}
	for root, values := range members {
		ctx.Variables[root] = cty.ObjectVal(values)
		if _, unnamed := values[""]; unnamed {
			ctx.Variables[root] = cty.DynamicVal
		}
	}
	return ctx, diags
}

func (e *evaluation) root(name string, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	if e.runbook == nil {
		return cty.NilVal, mistake(at, "Unknown name", "Nothing can be referred to here. If %q is text, put it in quotes.", name)
	}
	value, absence := cty.NilVal, ""
	switch name {
	case rootHosts:
		value, _ = e.world.site()
	case rootGroups:
		_, value = e.world.site()
	case rootHost:
		value, absence = e.host, `"host" is the block's subject, and here there is none yet. Use hosts["NAME"].`
	case rootEach:
		value, absence = e.each, `"each" exists only in a step that has for_each.`
	case rootSelf:
		value, absence = e.self, `"self" exists only in a check's condition, message and fix.`
	default:
		absence = fmt.Sprintf("There is nothing called %q. ", name)
		_, isVariable := e.vars[name]
		switch offer := didYouMean(name, allRoots); {
		case isVariable:
			absence += fmt.Sprintf("Did you mean var.%s?", name)
		case offer != "" && name != strings.ToUpper(name):
			absence += offer
		default:
			absence += fmt.Sprintf("If it is text, put it in quotes. For the shell's own variable, write $${%s} or $%s.", name, name)
		}
	}
	if value.Type() == cty.NilType {
		return value, mistake(at, "Unknown name", "%s", absence)
	}
	return value, nil
}

func (e *evaluation) member(root, name string, traversal hcl.Traversal) (cty.Value, hcl.Diagnostics) {
	at := traversal.SourceRange()
	switch {
	case e.runbook == nil:
		return e.root(root, at)
	case name == "":
		return cty.NilVal, mistake(at, "Incomplete reference", "Write %s.NAME.", root)
	case root == rootVar:
		if value, ok := e.vars[name]; ok {
			return value, nil
		}
		return cty.NilVal, mistake(at, "Unknown variable", "The runbook has no variable %q. %s", name, Suggest(name, sortedKeys(e.vars)))
	case root == rootLocal:
		return e.local(name, at)
	}
	e.add(e.resultGrounds(reference{root, name}, traversal))
	return e.result(reference{root, name}, at)
}

// explain replaces HCL's "no such attribute" by what there is instead, or by why it is missing,
// and likewise "no such function".
func (e *evaluation) explain(diag *hcl.Diagnostic, expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	if unknown, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](diag); ok {
		name := unknown.CalledFunctionName()
		diag.Summary, diag.Detail = "Unknown function", strings.TrimSpace(fmt.Sprintf("There is no function %q. %s", name, didYouMean(name, functionNames())))
	}
	if diag.Subject == nil {
		return
	}
	for _, traversal := range expr.Variables() {
		i := slices.IndexFunc(traversal, func(t hcl.Traverser) bool { return t.SourceRange() == *diag.Subject })
		if i < 1 {
			continue
		}
		parent, diags := traversal[:i].TraverseAbs(ctx)
		name := stepName(traversal, i)
		if diags.HasErrors() || !parent.Type().IsObjectType() || name == "" || parent.Type().HasAttribute(name) {
			return
		}
		owner := e.source(traversal[:i].SourceRange())
		if root := traversal.RootName(); root == rootHost && e.hostName != "" {
			owner += " of " + e.hostName
		} else if why := e.whyMissing(reference{root, stepName(traversal, 1)}, name); why != "" {
			diag.Summary, diag.Detail = "No such output", fmt.Sprintf("%s has no %q: %s", owner, name, why)
			return
		}
		diag.Summary = "Unknown attribute"
		diag.Detail = strings.TrimSpace(fmt.Sprintf("%s has no %q. %s", owner, name, Suggest(name, sortedKeys(parent.Type().AttributeTypes()))))
		if traversal.RootName() == rootGroups {
			diag.Detail += importHint(e.world.Inventory, name)
		}
	}
}

// stepName returns the name that step i of a traversal takes, as .name or as ["name"].
func stepName(traversal hcl.Traversal, i int) string {
	if i < len(traversal) {
		switch step := traversal[i].(type) {
		case hcl.TraverseAttr:
			return step.Name
		case hcl.TraverseIndex:
			if step.Key.Type() == cty.String {
				return step.Key.AsString()
			}
		}
	}
	return ""
}
