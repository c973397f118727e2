package config

import (
	"bytes"
	"fmt"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// byteOrderMarks are those that [ReadText] knows.
var byteOrderMarks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": encoding.Nop,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// Format returns an HCL file in its canonical layout, or nil if it has that already. The result
// has the file's encoding, byte order mark and line endings. The error may be hcl.Diagnostics.
func Format(path string) ([]byte, error) {
	saved, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	decoded, err := decode(path, saved)
	if err != nil {
		return nil, err
	}
	text := plainLines(decoded)
	if _, diags := Parse(text, path); diags.HasErrors() {
		return nil, diags
	}
	// A here-document at the very end needs a newline to be one.
	formatted := bytes.TrimSuffix(hclwrite.Format(append(bytes.Clone(text), '\n')), []byte("\n"))
	if bytes.Equal(formatted, text) {
		return nil, nil
	}
	if bytes.Contains(decoded, []byte("\r\n")) {
		formatted = bytes.ReplaceAll(formatted, []byte("\n"), []byte("\r\n"))
	} else if !bytes.Contains(decoded, []byte("\n")) {
		formatted = bytes.ReplaceAll(formatted, []byte("\n"), []byte("\r"))
	}
	for mark, form := range byteOrderMarks {
		if rest, marked := bytes.CutPrefix(saved, []byte(mark)); marked {
			if again, err := form.NewEncoder().Bytes(decoded); err != nil || !bytes.Equal(again, rest) {
				return nil, fmt.Errorf("%s has bytes that are not valid in its encoding, and would be lost", path)
			}
			formatted, err = form.NewEncoder().Bytes(formatted)
			return append([]byte(mark), formatted...), err
		}
	}
	return formatted, nil
}
