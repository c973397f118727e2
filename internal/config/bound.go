package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Require has the named variable go without a value rather than take its default.
func (w *World) Require(name string) { w.required = append(w.required, name) }

// Bound is the variables of a runbook.
type Bound struct {
	// Values has every variable. One that is missing or wrong is unknown.
	Values  map[string]cty.Value
	Sources map[string]Given
	Missing []*Variable
}

// Public returns the values with each secret unknown.
func (b Bound) Public() map[string]cty.Value {
	values := maps.Clone(b.Values)
	for name, value := range values {
		if value.ContainsMarked() {
			values[name] = cty.UnknownVal(value.Type()).Mark(sensitiveMark)
		}
	}
	return values
}

// Bind gives each variable its value: the one given, else the site's, else its default.
// A missing value is no mistake here, since the caller may ask for it or do without.
func (w *World) Bind(rb *Runbook, given map[string]Given) (Bound, hcl.Diagnostics) {
	bound := Bound{Values: map[string]cty.Value{}, Sources: map[string]Given{}}
	var all hcl.Diagnostics
	for _, v := range rb.Variables {
		source, found, diags := w.choose(rb, v, given)
		value := cty.UnknownVal(v.Type.WithoutOptionalAttributesDeep())
		if !found && !w.unread {
			bound.Missing = append(bound.Missing, v)
		} else if found && !diags.HasErrors() {
			value, diags = w.accept(v, source)
		}
		if v.Sensitive {
			value = value.Mark(sensitiveMark)
			w.concealVariable(v.Name, value)
		}
		bound.Values[v.Name], bound.Sources[v.Name] = value, source
		all = append(all, diags...)
	}
	for name, source := range given {
		if _, declared := bound.Values[name]; !declared && source.From != FromEnvironment && !rb.broken {
			all = append(all, mistake(source.at, fmt.Sprintf("Unknown variable %q", name), "The runbook %s has no such variable. %s",
				rb.Name, Suggest(name, sortedKeys(bound.Values)))...)
		}
	}
	scope := w.NewScope(rb, bound.Values)
	for _, v := range rb.Variables {
		if w.StandIns && bound.Values[v.Name].ContainsMarked() {
			continue
		}
		diags := scope.checkRules(v, bound.Sources[v.Name])
		if value := bound.Values[v.Name]; diags.HasErrors() { // so that each use of it is not reported too
			bound.Values[v.Name] = cty.UnknownVal(value.Type()).WithSameMarks(value)
		}
		all = append(all, diags...)
	}
	return bound, all
}

func (w *World) choose(rb *Runbook, v *Variable, given map[string]Given) (Given, bool, hcl.Diagnostics) {
	source, found := given[v.Name]
	if !found && w.Inventory != nil {
		source = Given{From: FromInventory}
		source.Value, found = w.Inventory.Vars[v.Name]
	}
	required := slices.Contains(w.required, v.Name) && rb.Path == w.Paths()[0]
	// A null from another runbook means "not given", as it does in an argument.
	null := source.Value.Type() != cty.NilType && source.Value.IsNull()
	if found && (!null || !v.notNull && source.From != fromInclude) || v.Required() || required {
		return source, found, nil
	}
	value, diags := (&Scope{world: w, dir: rb.dir}).evaluate(v.defaultValue.Expr)
	return Given{From: FromDefault, Value: value, at: v.defaultValue.Expr.Range()}, true, diags
}

// accept converts a value to the variable's type.
func (w *World) accept(v *Variable, source Given) (cty.Value, hcl.Diagnostics) {
	value, unknown := source.Value, cty.UnknownVal(v.Type.WithoutOptionalAttributesDeep())
	var err error
	if value.Type() == cty.NilType {
		value, err = readTyped(source.Typed, v.Type)
	} else if (v.Type == cty.Bool || v.Type == cty.Number) && value.Type() == cty.String && value.IsKnown() && !value.IsNull() && !value.IsMarked() {
		value, err = readTyped(value.AsString(), v.Type) // YAML's yes and 0x10 are text until here
	}
	if err == nil {
		if v.defaults != nil {
			value = v.defaults.Apply(value)
		}
		value, err = convert.Convert(value, v.Type)
	}
	switch at := cmp.Or(source.at, v.at); {
	case err != nil && v.Sensitive: // the reason could quote the secret
		return unknown, mistake(at, "Wrong type for "+v.Name, "The value from %s is not a %s.", source.describe(v), TypeString(v.Type))
	case err != nil:
		return unknown, mistake(at, "Wrong type for "+v.Name, "The value from %s is not a %s: %v.", source.describe(v), TypeString(v.Type), err)
	case value.IsNull() && v.notNull:
		return unknown, mistake(at, "Null value for "+v.Name, "The variable is not nullable.")
	}
	return w.markSecrets(value), nil
}

func (s *Scope) checkRules(v *Variable, source Given) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, r := range v.rules {
		holds, err := s.truth(r.condition)
		if diags = append(diags, Diagnostics(err)...); err != nil || holds {
			continue
		}
		message, more := s.evaluate(r.message.Expr)
		diags = append(diags, more...)
		if text, err := convert.Convert(printable(message), cty.String); err == nil && !text.IsNull() {
			diags = append(diags, mistake(r.condition.Expr.Range(), "Invalid value for "+v.Name, "%s The value from %s is %s.",
				text.AsString(), source.describe(v), Show(s.vars[v.Name]))...)
		}
	}
	return diags
}

// MissingError reports a variable that has no value.
func (v *Variable) MissingError() hcl.Diagnostics {
	how := fmt.Sprintf("Give it with --var %s=VALUE, in a --var-file, or as %s%s.", v.Name, envPrefix, v.Name)
	if v.Sensitive {
		how = fmt.Sprintf("It is a secret: give it as %s%s, or in a --var-file.", envPrefix, v.Name)
	}
	return mistake(v.at, "No value for "+v.Name, "%s", strings.TrimSpace(v.Description+"\n"+how))
}

// Enter returns the scope of an included runbook.
func (s *Scope) Enter(include *Include) (*Scope, error) {
	given := map[string]Given{}
	at := include.Range
	if include.vars != nil {
		at = include.vars.Expr.Range()
		vars, diags := s.evaluate(include.vars.Expr)
		vars, marks := vars.Unmark()
		isMap := vars.Type().IsObjectType() || vars.Type().IsMapType()
		switch {
		case diags.HasErrors():
			return nil, diags
		case !isMap && vars.Type() != cty.DynamicPseudoType || vars.IsNull():
			return nil, mistake(at, "Wrong type", `"vars" must be a map: { name = value }.`)
		case !vars.IsKnown():
			return nil, ErrNotKnownYet
		}
		for name, value := range vars.AsValueMap() {
			given[name] = Given{From: fromInclude, Value: value.WithMarks(marks), at: at}
		}
	}
	bound, diags := s.world.Bind(include.Runbook, given)
	for _, v := range bound.Missing {
		if s.world.Inventory != nil { // or else the site may have it
			diags = append(diags, mistake(at, "No value for "+v.Name, "The runbook %s needs it in vars. %s", include.Runbook.Name, v.Description)...)
		}
	}
	inner := s.world.NewScope(include.Runbook, bound.Values)
	inner.offline = s.offline
	return inner, outcome(diags, true)
}
