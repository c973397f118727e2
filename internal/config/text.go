package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText reads a file that a person wrote, whichever editor saved it: the result has no byte
// order mark, is UTF-8 and ends its lines with LF.
func ReadText(path string) ([]byte, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !bytes.Contains(data, []byte("\n")) {
		return bytes.ReplaceAll(data, []byte("\r"), []byte("\n")), nil
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), nil
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, readError(path, err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return data, nil
}

func readError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// resolvePath makes path absolute: ~ is the home folder, and a relative path starts at dir.
func resolvePath(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || rest[0] == '/') {
		if home, err := os.UserHomeDir(); err == nil {
			return home + rest
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	if strings.HasSuffix(path, "/") { // it says "a folder", which Join would drop
		return filepath.Join(dir, path) + "/"
	}
	return filepath.Join(dir, path)
}

// Parse parses HCL. The body is nil if there are mistakes.
func Parse(text []byte, path string) (*hclsyntax.Body, hcl.Diagnostics) {
	tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
	if diags := screen(tokens); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if at := spacedMarker.FindSubmatchIndex(text); diags.HasErrors() && at != nil {
		return nil, mistake(rangeOf(path, text, at[2:]), "Space after a here-document's marker", "The line must end with the marker. Remove the space.")
	} else if diags.HasErrors() {
		return nil, diags
	}
	return file.Body.(*hclsyntax.Body), nil
}

var spacedMarker = regexp.MustCompile(`=\s*<<-?\w+([ \t]+)\n`)

// rangeOf returns the place of the bytes from span[0] to span[1], which are on one line.
func rangeOf(path string, text []byte, span []int) hcl.Range {
	position := func(offset int) hcl.Pos {
		lineStart := bytes.LastIndexByte(text[:offset], '\n') + 1
		return hcl.Pos{Line: bytes.Count(text[:offset], []byte("\n")) + 1, Column: utf8.RuneCount(text[lineStart:offset]) + 1, Byte: offset}
	}
	return hcl.Range{Filename: path, Start: position(span[0]), End: position(span[1])}
}

// screen finds what the parser would not survive, since it recurses, or would not name.
func screen(tokens hclsyntax.Tokens) hcl.Diagnostics {
	chains := []int{0} // for each open bracket, the operators since the last separator
	for _, token := range tokens {
		last := len(chains) - 1
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			chains = append(chains, 0)
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			chains = chains[:max(last, 1)]
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion:
			chains[last]++
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			chains[last] = 0
		case hclsyntax.TokenInvalid:
			if bytes.HasPrefix(token.Bytes, []byte("\u00a0")) {
				return mistake(token.Range, "Non-breaking space",
					"This looks like a space but is U+00A0, as pasted from a web page. Type a plain space.")
			}
		}
		if len(chains) > maxNesting || chains[len(chains)-1] > maxNesting {
			return mistake(token.Range, "Nested too deeply", "The limit is %d levels.", maxNesting)
		}
	}
	return nil
}
