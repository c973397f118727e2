package config

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// grounds is what a value was made from, besides the variables and the inventory.
type grounds struct {
	roots   roots // self counts as each
	entries map[reference]*entry

	suspects []suspect
	pending  bool // a result is one that a plan cannot know
}

func (g *grounds) add(more grounds) {
	if g.entries == nil && more.entries != nil {
		g.entries = map[reference]*entry{}
	}
	maps.Copy(g.entries, more.entries)
	g.roots, g.pending = g.roots|more.roots, g.pending || more.pending
	for _, s := range more.suspects {
		if !slices.ContainsFunc(g.suspects, func(old suspect) bool { return old.traversal.SourceRange() == s.traversal.SourceRange() }) {
			g.suspects = append(g.suspects, s)
		}
	}
}

func (s *Scope) rootGrounds(traversal hcl.Traversal) (g grounds) {
	switch traversal.RootName() {
	case rootHost:
		g.roots = usesHost
	case rootEach:
		g.roots = usesEach
	case rootSelf:
		if g.roots = usesEach; s.selfUnusable != nil {
			g.suspects = []suspect{{traversal, s.selfUnusable}}
		}
	}
	return g
}

func (s *Scope) resultGrounds(ref reference, traversal hcl.Traversal) grounds {
	found := s.results.find(ref)
	g := grounds{entries: map[reference]*entry{ref: s.results.recorded(ref)}, pending: found.pending || found.undecided}
	if !slices.Contains([]string{"status", "changed", "hosts"}, stepName(traversal, 2)) {
		g.roots = usesOwnResult
	}
	if found.unusable != nil {
		g.suspects = []suspect{{traversal, found.unusable}}
	}
	return g
}

// known is the value of a local.
type known struct {
	value cty.Value
	grounds
	secrets int // how many the run had, since a new one may be in what file or env returned
}

// memory keeps the locals of one runbook from one evaluation to the next. Without it, a local
// that holds all the items would be made again for each of them.
type memory struct{ locals sync.Map } // memoryKey to known

type memoryKey struct {
	name, host      string
	secret, judging bool
}

func (e *evaluation) local(name string, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	attr := e.runbook.locals[name]
	local, done := e.locals[name]
	var diags hcl.Diagnostics
	if attr == nil {
		return cty.NilVal, mistake(at, "Unknown local value", "The runbook has no local value %q. %s",
			name, Suggest(name, sortedKeys(e.runbook.locals)))
	} else if !done {
		local, done = e.recall(name)
	}
	if !done {
		if i := slices.Index(e.open, name); i >= 0 {
			return cty.NilVal, mistake(at, "Cycle in local values", "%s → %s.", strings.Join(e.open[i:], " → "), name)
		} else if len(e.open) == maxLocalDepth {
			return cty.NilVal, mistake(at, "Local values nested too deeply", "The limit is %d that each need the next.", maxLocalDepth)
		}
		outer := e.grounds
		e.open, e.grounds, local.secrets = append(e.open, name), grounds{}, e.world.Secrets.Len()
		local.value, diags = e.value(attr.Expr)
		e.open, e.grounds, local.grounds = e.open[:len(e.open)-1], outer, e.grounds
		if e.faulty = e.faulty || diags != nil; !e.faulty {
			e.remember(name, local)
		}
	}
	if e.locals == nil {
		e.locals = map[string]known{}
	}
	e.locals[name] = local
	e.add(local.grounds)
	return local.value, diags
}

// remember keeps a local that other hosts or other items can use.
func (e *evaluation) remember(name string, local known) {
	switch {
	case local.roots == 0:
		e.memory.locals.Store(memoryKey{name, "", e.secret, e.judging}, local)
	case local.roots&usesEach == 0 && e.hostName != "" && e.each.Type() != cty.NilType:
		e.memory.locals.Store(memoryKey{name, e.hostName, e.secret, e.judging}, local)
	}
}

func (e *evaluation) recall(name string) (known, bool) {
	for _, host := range []string{"", e.hostName} {
		if stored, ok := e.memory.locals.Load(memoryKey{name, host, e.secret, e.judging}); ok && e.stillHolds(stored.(known)) {
			return stored.(known), true
		}
	}
	return known{}, false
}

func (e *evaluation) stillHolds(local known) bool {
	for ref, results := range local.entries {
		if e.results.recorded(ref) != results || e.runbook.named[ref].Header().position >= e.position {
			return false
		}
	}
	return local.secrets == e.world.Secrets.Len()
}
