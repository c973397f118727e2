package tf

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

// secrets are the strings that a plan marks as sensitive anywhere. A mark is lost when a provider
// copies a value, so it is the text that is looked for. Few plans need that, and the values are
// decoded only then.
type secrets struct {
	pending []marked
	texts   []string // the longest first
	judged  map[string]bool
}

type marked struct{ value, mask Attributes }

// wholly is the mask of a value that is sensitive as a whole.
var wholly = Attributes{raw: []byte("true")}

// minSecret keeps a sensitive "1" from hiding every number.
const minSecret = 4

func (s *secrets) note(value, mask Attributes) {
	if bytes.Contains(mask.raw, wholly.raw) {
		s.pending = append(s.pending, marked{value, mask})
	}
}

func (s *secrets) all() []string {
	if s.pending != nil {
		found := map[string]bool{}
		for _, m := range s.pending {
			collect(m.value.value(), m.mask.value(), found)
		}
		s.texts = slices.SortedFunc(maps.Keys(found), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
		s.pending = nil
	}
	return s.texts
}

func collect(v, mask value, found map[string]bool) {
	if text, ok := v.data.(string); ok && mask.set() {
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); len(line) >= minSecret {
				found[line] = true
			}
		}
	}
	keys := mask.keys()
	if mask.set() {
		keys = v.keys()
	}
	for _, key := range keys {
		collect(v.at(key), mask.under(key), found)
	}
}

// in reports whether text holds a secret.
func (s *secrets) in(text string) bool {
	holds, ok := s.judged[text]
	if !ok {
		holds = slices.ContainsFunc(s.all(), func(secret string) bool { return strings.Contains(text, secret) })
		if s.judged == nil {
			s.judged = map[string]bool{}
		}
		s.judged[text] = holds
	}
	return holds
}

// redact returns text without the secrets in it.
func (s *secrets) redact(text string) string {
	for _, secret := range s.all() {
		text = strings.ReplaceAll(text, secret, "(sensitive value)")
	}
	return text
}
