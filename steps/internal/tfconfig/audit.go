package tfconfig

import "github.com/zclconf/go-cty/cty"

// Audit checks a configuration in which somebody else has given an argument its new value. It puts the
// old one back in memory, and returns anything else that then differs and that the state does not have
// as it is now. stored returns an attribute of an instance, and reports whether the state has the instance.
func (c *Config) Audit(address string, old Want, stored func(address, path string) (string, bool)) (other string, found bool) {
	s, found := c.sourceOf(address, old.leaf())
	if !found {
		return "", false
	}
	before := c.with(s.set(old.Value))
	if before == nil {
		return "", false
	}
	return c.difference(before.meaning(c.Workspace), c.meaning(c.Workspace), func(where spot, now cty.Value) bool {
		was, exists := stored(where.address, where.path)
		if !exists || where == (spot{address, old.leaf()}) {
			return true
		} else if now == cty.NilVal {
			return false
		}
		text, known := keyText(now)
		return where.path == "" || known && text == was
	})
}
