// Package secret keeps known secrets out of text.
package secret

import (
	"slices"
	"strings"
	"sync"
)

// A mask is "[redacted]", or "[redacted NAME]" where it stands for exactly the named secret.
const (
	// MaskStart begins every mask.
	MaskStart = "[redacted"
	// Mask stands for a secret that has no name.
	Mask = MaskStart + "]"
)

// Set is the secrets of one run. The zero value is empty, and it is safe for concurrent use.
type Set struct {
	mu      sync.RWMutex
	named   map[string]string // secret by name
	known   map[string]bool
	byFirst [256][]pattern // by first byte, so that most positions cost one look-up
}

// Add makes text a secret, in each form that [forms] lists.
func (s *Set) Add(text string) { s.AddNamed("", text) }

// AddNamed is Add for a secret that will be known by the same name when the run is resumed,
// so that [Set.Restore] can put it back. A name stays with the first secret that is given it.
func (s *Set) AddNamed(name, text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known, s.named = map[string]bool{}, map[string]string{}
	}
	if _, taken := s.named[name]; name != "" && !taken {
		s.named[name] = text
		s.byFirst[text[0]] = append(s.byFirst[text[0]], pattern{text: text, name: name})
	}
	if s.known[text] {
		return
	}
	s.known[text] = true
	for _, p := range forms(text) {
		if same := &s.byFirst[p.text[0]]; !slices.Contains(*same, p) {
			*same = append(*same, p)
		}
	}
}

// Mask returns text with each secret replaced.
func (s *Set) Mask(text string) string {
	spans, _ := s.find(text, false)
	return replace(text, spans)
}

// Contains reports whether text holds a secret.
func (s *Set) Contains(text string) bool {
	spans, _ := s.find(text, false)
	return len(spans) > 0
}

// Restore undoes Mask as far as it can, and reports whether it could undo all of it.
func (s *Set) Restore(text string) (string, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var restored strings.Builder
	whole := true
	for {
		before, rest, found := strings.Cut(text, MaskStart)
		restored.WriteString(before)
		if !found {
			return restored.String(), whole
		}
		name, after, closed := strings.Cut(rest, "]")
		if value, ok := s.named[strings.TrimPrefix(name, " ")]; ok && closed {
			restored.WriteString(value)
			text = after
		} else {
			restored.WriteString(MaskStart)
			text, whole = rest, false
		}
	}
}

// TrimCut returns the text on both sides of a cut, less what could be part of a secret that
// the cut went through.
func (s *Set) TrimCut(head, tail string) (string, string) {
	_, undecided := s.find(head, true)
	s.mu.RLock()
	defer s.mu.RUnlock()
	longest := 0
	for _, patterns := range s.byFirst {
		for _, p := range patterns {
			longest = max(longest, len(p.text)+len(p.text)/32) // with room for line breaks
		}
	}
	// Dropping the start of the tail is a new cut, so it is made in masked text.
	spans, _ := s.findLocked(tail, false)
	skip := min(longest, len(tail))
	for _, sp := range spans {
		if sp.start < skip {
			skip = max(skip, sp.end)
		}
	}
	return head[:undecided], tail[skip:]
}

// span is a stretch of text that is covered by secrets.
type span struct {
	start, end int
	name       string
}

// find returns the spans in order. If more text may follow, it stops where a secret could be
// beginning, and returns that offset; otherwise the offset is the length of text.
func (s *Set) find(text string, more bool) ([]span, int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.findLocked(text, more)
}

func (s *Set) findLocked(text string, more bool) (spans []span, undecided int) {
	if s.known == nil {
		return nil, len(text)
	}
	for at := range len(text) {
		for _, p := range s.byFirst[text[at]] {
			length, whole := p.match(text[at:])
			switch {
			case whole:
				spans = merge(spans, span{at, at + length, p.name})
			case more && at+length == len(text):
				if n := len(spans); n > 0 && spans[n-1].end > at {
					return spans[:n-1], spans[n-1].start
				}
				return spans, at
			}
		}
	}
	return spans, len(text)
}

// merge adds next, which starts no earlier than any of spans. Secrets that overlap become one
// span, or masking the first would leave the end of the second in view.
func merge(spans []span, next span) []span {
	if len(spans) == 0 || next.start >= spans[len(spans)-1].end {
		return append(spans, next)
	}
	last := &spans[len(spans)-1]
	switch {
	case next.start == last.start && (next.end > last.end || next.end == last.end && last.name == ""):
		*last = next
	case next.end > last.end:
		last.end, last.name = next.end, ""
	}
	return spans
}

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var masked strings.Builder
	done := 0
	for _, sp := range spans {
		masked.WriteString(text[done:sp.start])
		masked.WriteString(strings.TrimSpace(MaskStart+" "+sp.name) + "]")
		done = sp.end
	}
	masked.WriteString(text[done:])
	return masked.String()
}
