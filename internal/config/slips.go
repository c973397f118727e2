package config

import (
	"bytes"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/internal/functions"
)

// slip is something that an editor or a web page puts in a file, and that a parser misnames.
type slip struct {
	// pattern matches a line that has it. Its group is the place.
	pattern         *regexp.Regexp
	summary, detail string
}

// outsideQuotes matches the start of a line, up to any place that is in no string and no comment.
const outsideQuotes = `^(?:[^"#]|"(?:[^"\\]|\\.)*")*?`

var slips = []slip{
	{regexp.MustCompile("^(```)"), "Markdown fence", "This line came along from a page or a chat. Remove it, and the one at the end."},
	{regexp.MustCompile(outsideQuotes + `(?:"[^"]*?([“”])[^"]*$|([“”‘’„]))`), "Smart quotes", `These are curly quotes, as a word processor writes them. Type straight ones: ".`},
	{regexp.MustCompile(outsideQuotes + `([\x{a0}\x{2007}\x{202f}])`), "Non-breaking space", "This looks like a space but is U+00A0 or its like, as pasted from a web page. Type a plain space."},
	{regexp.MustCompile(outsideQuotes + `([\p{Cf}\x{2000}-\x{200a}\x{3000}])`), "Invisible character", "There is one here, as pasted from a web page. Type the line again."},
	{regexp.MustCompile(`=\s*<<-?\w+([ \t]+)$`), "Space after a here-document's marker", "The line must end with the marker. Remove the space."},
}

const (
	duplicateKey = "Duplicate key"
	notUTF8      = "Not UTF-8"
)

// isSlip reports whether a mistake is one of this file's, whose details quote no value.
func isSlip(diag *hcl.Diagnostic) bool {
	return diag.Summary == duplicateKey || diag.Summary == notUTF8 || slices.ContainsFunc(slips, func(s slip) bool { return s.summary == diag.Summary })
}

// explainSyntax replaces a parser's mistakes by the slip that is on the line of the first, if there is one.
func explainSyntax(text []byte, path string, diags hcl.Diagnostics) hcl.Diagnostics {
	first := slices.MinFunc(diags, func(a, b *hcl.Diagnostic) int { return offsetOf(a, text) - offsetOf(b, text) })
	start := bytes.LastIndexByte(text[:offsetOf(first, text)], '\n') + 1
	line, _, _ := bytes.Cut(text[start:], []byte("\n"))
	if !utf8.Valid(line) {
		return mistake(rangeOf(path, text, []int{start, start}), notUTF8, "This line is in another encoding, such as Windows-1252. Save the file as UTF-8.")
	}
	for _, s := range slips {
		if at := s.pattern.FindSubmatchIndex(line); at != nil {
			return mistake(rangeOf(path, text, []int{start + max(at[2], at[len(at)-2]), start + max(at[3], at[len(at)-1])}), s.summary, "%s", s.detail)
		}
	}
	return diags
}

func offsetOf(diag *hcl.Diagnostic, text []byte) int {
	if diag.Subject == nil {
		return len(text)
	}
	return min(diag.Subject.Start.Byte, len(text))
}

// duplicateKeys finds a key that stands twice in one map, of which HCL would keep the last without a word.
func duplicateKeys(body *hclsyntax.Body) hcl.Diagnostics {
	return hclsyntax.VisitAll(body, func(node hclsyntax.Node) (diags hcl.Diagnostics) {
		object, ok := node.(*hclsyntax.ObjectConsExpr)
		if !ok {
			return nil
		}
		lines := map[string]int{}
		for _, item := range object.Items {
			key, computed := functions.Evaluate(item.KeyExpr, nil)
			key, err := convert.Convert(key, cty.String)
			if computed.HasErrors() || err != nil || key.IsNull() || !key.IsKnown() {
				continue
			}
			at := item.KeyExpr.Range()
			if line, twice := lines[key.AsString()]; twice {
				diags = append(diags, mistake(at, duplicateKey, "%q is also on line %d. Remove one.", key.AsString(), line)...)
			}
			lines[key.AsString()] = at.Start.Line
		}
		return diags
	})
}
