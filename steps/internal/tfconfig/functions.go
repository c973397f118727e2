package tfconfig

import (
	"maps"
	"path"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/belay-run/belay/internal/functions"
)

// functions returns the functions that can be evaluated here. A call of any other is unknown.
func (c *Config) functions() *hcl.EvalContext {
	if c.context != nil {
		return c.context
	}
	texts := map[string]File{}
	read := func(name string) (string, error) {
		var err error
		if _, done := texts[name]; !done {
			texts[name], err = c.source.Read(c.absolute(name))
		}
		if err != nil {
			delete(texts, name)
		}
		return string(texts[name].Text), err
	}
	all := functions.Pure()
	all["file"] = functions.OfText(read)
	all["basename"] = functions.OfText(func(name string) (string, error) { return path.Base(name), nil })
	same := function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.DynamicPseudoType, AllowNull: true, AllowUnknown: true, AllowDynamicType: true}},
		Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return args[0], nil },
	})
	all["sensitive"], all["nonsensitive"] = same, same
	inTemplates := maps.Clone(all)
	all["templatefile"] = function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}, {Type: cty.DynamicPseudoType}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			text, err := read(args[0].AsString())
			template, diags := hclsyntax.ParseTemplate([]byte(text), args[0].AsString(), hcl.InitialPos)
			if kind := args[1].Type(); err != nil || diags.HasErrors() || !kind.IsObjectType() && !kind.IsMapType() {
				return cty.DynamicVal, err
			}
			return valueOf(template, &hcl.EvalContext{Functions: inTemplates, Variables: args[1].AsValueMap()}), nil
		},
	})
	c.context = &hcl.EvalContext{Functions: all}
	return c.context
}
