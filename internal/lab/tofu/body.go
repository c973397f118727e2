package tofu

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// A body is the content of a block, checked against its schema but not yet evaluated.
type body struct {
	at         hcl.Range
	attributes hcl.Attributes
	blocks     map[string][]*body
	// A dynamic block has a collection, and a name for each of its elements.
	collection hcl.Expression
	iterator   string
}

func decodeBody(source hcl.Body, at hcl.Range, s *schema) (*body, error) {
	wanted := &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "dynamic", LabelNames: []string{"type"}}}}
	for _, name := range sortedKeys(s.attributes) {
		if !s.attributes[name].is(readOnly) {
			wanted.Attributes = append(wanted.Attributes, hcl.AttributeSchema{Name: name})
		}
	}
	for _, name := range sortedKeys(s.blocks) {
		wanted.Blocks = append(wanted.Blocks, hcl.BlockHeaderSchema{Type: name})
	}
	content, diags := source.Content(wanted)
	if diags.HasErrors() {
		return nil, diags
	}
	b := &body{at: at, attributes: content.Attributes, blocks: map[string][]*body{}}
	for _, block := range content.Blocks {
		var nested *body
		var err error
		name := block.Type
		if name == "dynamic" {
			name = block.Labels[0]
			nested, err = decodeDynamic(block, s.blocks[name])
		} else {
			nested, err = decodeBody(block.Body, block.DefRange, s.blocks[name])
		}
		if err != nil {
			return nil, err
		}
		b.blocks[name] = append(b.blocks[name], nested)
	}
	return b, nil
}

func decodeDynamic(block *hcl.Block, s *schema) (*body, error) {
	content, diags := block.Body.Content(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "for_each", Required: true}, {Name: "iterator"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "content"}},
	})
	switch {
	case diags.HasErrors():
		return nil, diags
	case s == nil:
		return nil, problemAt(block.DefRange, "Unsupported block type", "Blocks of type %q are not expected here.", block.Labels[0])
	case len(content.Blocks) != 1:
		return nil, problemAt(block.DefRange, "Missing dynamic content block", "A dynamic block must have one nested block of type \"content\".")
	}
	b, err := decodeBody(content.Blocks[0].Body, block.DefRange, s)
	if err != nil {
		return nil, err
	}
	b.collection, b.iterator = content.Attributes["for_each"].Expr, block.Labels[0]
	if iterator := content.Attributes["iterator"]; iterator != nil {
		b.iterator = hcl.ExprAsKeyword(iterator.Expr)
	}
	return b, nil
}

// override applies the body of a block in an override file.
func (b *body) override(by *body) {
	maps.Copy(b.attributes, by.attributes)
	maps.Copy(b.blocks, by.blocks)
}

// expr returns the expression of an argument, or nil.
func (b *body) expr(name string) hcl.Expression {
	if a := b.attributes[name]; a != nil {
		return a.Expr
	}
	return nil
}

// flag reads an argument that must be a literal.
func (b *body) flag(name string) bool { return b.literal(name) == "true" }

// literal returns a constant argument as text, or nothing.
func (b *body) literal(name string) string {
	if b.expr(name) == nil {
		return ""
	}
	v, _ := b.expr(name).Value(nil)
	if v.Type().IsPrimitiveType() && text(v) == "" && present(v) {
		return string(plainJSON(v))
	}
	return text(v)
}

// references returns all that the body's expressions refer to.
func (b *body) references() (all []hcl.Traversal) {
	for _, name := range sortedKeys(b.attributes) {
		all = append(all, b.expr(name).Variables()...)
	}
	for _, name := range sortedKeys(b.blocks) {
		for _, nested := range b.blocks[name] {
			all = append(all, nested.references()...)
		}
	}
	if b.collection != nil {
		all = slices.DeleteFunc(all, func(t hcl.Traversal) bool { return t.RootName() == b.iterator })
		all = append(all, b.collection.Variables()...)
	}
	return all
}
