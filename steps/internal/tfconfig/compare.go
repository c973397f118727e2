package tfconfig

import (
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// meaning is all that a configuration asks for, in a form that can be compared.
type meaning struct {
	leaves map[spot]leaf
	order  []spot
	hidden []sighting
}

// spot is an argument of an instance, or with no path the instance itself.
type spot struct{ address, path string }

type leaf struct {
	value cty.Value
	at    hcl.Range
}

func (c *Config) meaning(workspace string) meaning {
	if m, known := c.meanings[workspace]; known {
		return m
	}
	root := c.evaluate(workspace)
	m := meaning{leaves: map[spot]leaf{}}
	for _, in := range root.all("") {
		m.add(spot{in.address, ""}, leaf{cty.True, in.block.at})
		leaves := Flatten(in.evaluate())
		for _, path := range sortedKeys(leaves) {
			m.add(spot{in.address, path}, leaf{leaves[path], in.placeOf(path)})
		}
	}
	m.hidden = root.hidden
	c.meanings[workspace] = m
	return m
}

func (m *meaning) add(where spot, l leaf) {
	m.leaves[where], m.order = l, append(m.order, where)
}

// Flatten returns the primitive and the unknown parts of an object by their paths, which read
// "disk[0].datastore_id".
func Flatten(object cty.Value) map[string]cty.Value { return flatten("", object) }

func flatten(path string, value cty.Value) map[string]cty.Value {
	if !value.IsKnown() || value.IsNull() || !value.CanIterateElements() {
		return map[string]cty.Value{path: value}
	}
	leaves, i := map[string]cty.Value{}, 0
	for key, element := range value.Elements() {
		below := fmt.Sprintf("%s[%d]", path, i)
		if kind := value.Type(); kind.IsObjectType() || kind.IsMapType() {
			below = strings.TrimPrefix(path+"."+key.AsString(), ".")
		}
		maps.Copy(leaves, flatten(below, element))
		i++
	}
	return leaves
}

// expressionOf returns the expression that gives the argument at path, or one that it is part of.
func (in *instance) expressionOf(path string) hclsyntax.Expression {
	for in.written[path].expr == nil && path != "" {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return in.written[path].expr
}

func (in *instance) placeOf(path string) hcl.Range {
	if expr := in.expressionOf(path); expr != nil {
		return expr.Range()
	}
	return in.block.at
}

// difference returns the first thing, but for those that may, that two meanings disagree on.
func (c *Config) difference(before, after meaning, may func(where spot, now cty.Value) bool) (what string, found bool) {
	for _, m := range []meaning{before, after} {
		for _, where := range m.order {
			old, had := before.leaves[where]
			now, has := after.leaves[where]
			if (had != has || !alike(old.value, now.value)) && !may(where, now.value) {
				return fmt.Sprintf("%s (%s)", strings.TrimPrefix(where.path+" of "+where.address, " of "), c.place(m.leaves[where].at)), true
			}
		}
	}
	for i := range max(len(before.hidden), len(after.hidden)) {
		if i >= len(before.hidden) {
			return "the expression at " + c.place(after.hidden[i].at), true
		} else if i >= len(after.hidden) || !alike(before.hidden[i].value, after.hidden[i].value) {
			return "the expression at " + c.place(before.hidden[i].at), true
		}
	}
	return "", false
}

// alike reports whether two values are the same. Two that are unknown are, if all that went into them is.
func alike(a, b cty.Value) bool { return a.RawEquals(b) || !a.IsKnown() && !b.IsKnown() }
