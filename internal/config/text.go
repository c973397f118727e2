package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
	data, err = decode(path, data)
	return plainLines(data), err
}

func decode(path string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("the file %s has NUL bytes, so it is no text, or is UTF-16 without a byte order mark; save it as UTF-8", path)
	}
	return data, nil
}

func plainLines(text []byte) []byte {
	if !bytes.Contains(text, []byte("\n")) {
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

// plainScript returns a script from a file of its own without what Windows adds and a shell trips on.
func plainScript(text string) string {
	return string(plainLines([]byte(strings.TrimPrefix(text, "\ufeff"))))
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
	if !bytes.HasSuffix(text, []byte("\n")) { // a here-document ends only with its line
		text = append(bytes.Clone(text), '\n')
	}
	tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
	if diags := screen(tokens); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, explainSyntax(text, path, diags)
	}
	body := file.Body.(*hclsyntax.Body)
	if diags := duplicateKeys(body); diags != nil {
		return nil, diags
	}
	return body, nil
}

// rangeOf returns the place of the bytes from span[0] to span[1], which are on one line.
func rangeOf(path string, text []byte, span []int) hcl.Range {
	position := func(offset int) hcl.Pos {
		lineStart := bytes.LastIndexByte(text[:offset], '\n') + 1
		return hcl.Pos{Line: bytes.Count(text[:offset], []byte("\n")) + 1, Column: utf8.RuneCount(text[lineStart:offset]) + 1, Byte: offset}
	}
	return hcl.Range{Filename: path, Start: position(span[0]), End: position(span[1])}
}

// screen finds what the parser would not survive, since it recurses.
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
		}
		if len(chains) > maxNesting || chains[len(chains)-1] > maxNesting {
			return mistake(token.Range, "Nested too deeply", "The limit is %d levels.", maxNesting)
		}
	}
	return nil
}
