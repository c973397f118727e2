package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// EnvPrefix begins the name of an environment variable that gives a runbook's variable.
const EnvPrefix = "BELAY_VAR_"

// Given gathers the values that the operator gives: the environment, then each file, then each
// NAME=VALUE of --var. A later one wins.
func (w *World) Given(files, flags []string) (map[string]Given, hcl.Diagnostics) {
	given := map[string]Given{}
	for _, entry := range os.Environ() {
		if rest, ok := strings.CutPrefix(entry, EnvPrefix); ok {
			name, text, _ := strings.Cut(rest, "=")
			given[name] = Given{From: FromEnvironment, Typed: text}
		}
	}
	var diags hcl.Diagnostics
	for _, file := range files {
		more := w.readVarFile(resolvePath(w.Dir, file), given)
		diags, w.unread = append(diags, more...), w.unread || more.HasErrors()
	}
	for i, flag := range flags {
		name, text, ok := strings.Cut(flag, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			// It is not quoted, as it may be a secret that lost its name.
			diags = append(diags, mistake(hcl.Range{}, "Invalid --var", "Number %d has no name. Write --var NAME=VALUE.", i+1)...)
			continue
		}
		given[name] = Given{From: FromFlag, Typed: text}
	}
	return given, diags
}

// readVarFile adds the values of a file. Its text is not kept for messages to quote, since it
// is where secrets go, and a line with a mistake cannot be told from one with a secret.
func (w *World) readVarFile(path string, given map[string]Given) hcl.Diagnostics {
	text, err := ReadText(path)
	if err != nil {
		return mistake(hcl.Range{}, "Unreadable --var-file", "%s", sentence(err))
	}
	var body hcl.Body
	var diags hcl.Diagnostics
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml":
		return readYAML(path, text, given)
	case ".json":
		tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
		if diags = screen(tokens); diags == nil {
			var file *hcl.File
			file, diags = hcljson.Parse(text, path)
			body = file.Body
		}
	default:
		body, diags = Parse(text, path)
	}
	if diags.HasErrors() {
		return unquoted(diags[:1]) // the rest follow from the first
	}
	attrs, diags := body.JustAttributes()
	// What the file reads is no input of the run's, to be recorded: it may hold other secrets too.
	apart := &World{Loader: &Loader{Secrets: w.Secrets, Inputs: new(Inputs)}}
	for name, attr := range attrs {
		var value cty.Value
		var more hcl.Diagnostics
		if expr, native := attr.Expr.(hclsyntax.Expression); native {
			value, more = (&Scope{world: apart, dir: filepath.Dir(path)}).evaluate(expr)
		} else {
			value, more = attr.Expr.Value(nil)
		}
		diags = append(diags, unquoted(more)...)
		given[name] = Given{From: FromFile, File: path, Value: value, at: attr.NameRange}
	}
	return diags
}

// unquoted takes out of mistakes in a file of variables the details, which may quote a secret.
func unquoted(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, diag := range diags {
		diag.Detail = "The line is not shown, as it may hold a secret. Text must stand in double quotes."
	}
	return diags
}

func readYAML(path string, text []byte, given map[string]Given) hcl.Diagnostics {
	values, err := decodeYAML(text)
	if err != nil {
		return mistake(hcl.Range{}, "Invalid --var-file", "%s: %s.", path, yamlQuotation.ReplaceAllString(err.Error(), " (put the value in quotes)"))
	}
	for name, value := range values {
		given[name] = Given{From: FromFile, File: path, Value: value}
	}
	return nil
}

var (
	quotedList = regexp.MustCompile(`^(\[[^"]*)?"`)
	// listItem runs up to a comma that is not in quotes: an item may be a["x,y"].
	listItem = regexp.MustCompile(`("[^"]*"|[^,])+`)
)

// readTyped reads a value as a person types it. A string is taken as it is, a list may be
// a,b or [a, b], and anything else is HCL.
func readTyped(text string, want cty.Type) (cty.Value, error) {
	trimmed := strings.TrimSpace(text)
	switch {
	case want == cty.String || want == cty.DynamicPseudoType:
		return cty.StringVal(text), nil
	case want == cty.Bool:
		word := strings.ToLower(trimmed)
		return cty.StringVal(strings.NewReplacer("yes", "true", "no", "false").Replace(word)), nil
	case want.IsPrimitiveType():
		return cty.StringVal(trimmed), nil
	case (want.IsListType() || want.IsSetType()) && want.ElementType().IsPrimitiveType() && !quotedList.MatchString(trimmed):
		if strings.HasPrefix(trimmed, "[") && strings.HasSuffix(trimmed, "]") {
			trimmed = trimmed[1 : len(trimmed)-1]
		}
		var items []string
		for _, item := range listItem.FindAllString(trimmed, -1) {
			if item = strings.Trim(strings.TrimSpace(item), "'"); item != "" {
				items = append(items, item)
			}
		}
		return stringList(items), nil
	}
	body, diags := Parse([]byte("value = "+trimmed), "value")
	if diags.HasErrors() || len(body.Attributes) != 1 {
		return cty.NilVal, errors.New(`write a list as ["a", "b"] and a map as { a = "b" }`)
	}
	value, diags := body.Attributes["value"].Expr.Value(nil)
	if diags.HasErrors() {
		return cty.NilVal, fmt.Errorf("put text in double quotes (%s)", strings.ToLower(diags[0].Summary))
	}
	return value, nil
}
