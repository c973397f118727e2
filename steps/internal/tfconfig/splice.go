package tfconfig

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Splice replaces one quoted string in a file. It holds nothing else of the file but Diff, so it
// can go on the record.
type Splice struct {
	Path   string `json:"path"`
	Place  string `json:"place"`
	Offset int    `json:"offset"`
	Old    string `json:"old"`
	New    string `json:"new"`
	Diff   string `json:"-"`
}

// Credential matches the name of something that may be a secret.
var Credential = regexp.MustCompile(`(?i)pass(word|wd|phrase)|(\b|_)(pass|pwd?)\b|secret|token|(private|api|access)_?key|credential`)

func (l Literal) splice(value string) Splice {
	at, text := l.expr.SrcRange, l.file.Text
	s := Splice{Path: l.file.Path, Place: l.Place, Offset: at.Start.Byte, Old: string(at.SliceBytes(text)), New: `"` + value + `"`}
	before := string(text[bytes.LastIndexByte(text[:at.Start.Byte], '\n')+1 : at.Start.Byte])
	after, _, _ := strings.Cut(string(text[at.End.Byte:]), "\n")
	if rest := before + after; len(rest) > 160 || Credential.MatchString(rest) {
		before, after = "… ", " …" // the rest of the line may be a secret
	}
	after = strings.TrimSuffix(after, "\r")
	s.Diff = fmt.Sprintf("--- %[1]s\n+++ %[1]s\n@@ -%[2]d +%[2]d @@\n-%[3]s%[4]s%[6]s\n+%[3]s%[5]s%[6]s\n", s.Path, at.Start.Line, before, s.Old, s.New, after)
	return s
}

// Apply returns a file's text with its splices made, whether or not they had been already.
// It reports false if the text is in neither state.
func Apply(text []byte, splices []Splice) ([]byte, bool) {
	splices = slices.SortedFunc(slices.Values(splices), func(a, b Splice) int { return a.Offset - b.Offset })
	has := func(offset int, quoted string) bool {
		return offset <= len(text) && bytes.HasPrefix(text[offset:], []byte(quoted))
	}
	pending, made, shift := true, true, 0
	for _, s := range splices {
		pending, made = pending && has(s.Offset, s.Old), made && has(s.Offset+shift, s.New)
		shift += len(s.New) - len(s.Old)
	}
	if made || !pending {
		return text, made
	}
	edited := slices.Clone(text)
	for _, s := range slices.Backward(splices) {
		edited = slices.Replace(edited, s.Offset, s.Offset+len(s.Old), []byte(s.New)...)
	}
	return edited, true
}
