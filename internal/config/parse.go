package config

import (
	"bytes"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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
