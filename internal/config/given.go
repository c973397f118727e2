package config

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/internal/yamlfile"
)

// envPrefix begins the name of an environment variable that gives a runbook's variable.
const envPrefix = "BELAY_VAR_"

// Origin says where a variable's value came from.
type Origin string

// The origins, from the weakest to the strongest.
const (
	FromDefault     Origin = "default"
	FromInventory   Origin = "inventory"
	FromEnvironment Origin = "environment"
	FromFile        Origin = "file"
	FromFlag        Origin = "flag"
	FromPrompt      Origin = "prompt"
	fromInclude     Origin = "vars"
)

// Given is a value offered for a variable.
type Given struct {
	From Origin
	File string // with FromFile

	Value cty.Value // cty.NilVal if there is only Typed
	Typed string    // as a person typed it, to be read by the variable's type
	at    hcl.Range
}

// Means reports whether the value that was typed is value.
func (g Given) Means(value cty.Value) bool {
	want := value.Type()
	if want.IsTupleType() {
		want = cty.List(cty.String)
	}
	typed, err := readTyped(g.Typed, want)
	if err == nil {
		typed, err = convert.Convert(typed, want)
	}
	value, convertErr := convert.Convert(value, want)
	return err == nil && convertErr == nil && typed.RawEquals(value)
}

func (g Given) describe(v *Variable) string {
	switch g.From {
	case FromEnvironment:
		return envPrefix + v.Name
	case FromFlag:
		return "--var"
	case FromFile:
		return g.File
	}
	return "the " + string(g.From)
}

// Given gathers the values that the operator gives: the environment, then each file, then each
// NAME=VALUE of --var. A later one wins.
func (w *World) Given(files, flags []string) (map[string]Given, hcl.Diagnostics) {
	given := map[string]Given{}
	for _, entry := range os.Environ() {
		if rest, ok := strings.CutPrefix(entry, envPrefix); ok {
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
		if !utf8.Valid(text) { // the parser would put U+FFFD in its place
			at := bytes.IndexRune(text, utf8.RuneError)
			return explainSyntax(text, path, mistake(rangeOf(path, text, []int{at, at}), notUTF8, ""))
		}
		if diags = screen(text, path, hclsyntax.LexConfig); diags == nil {
			var file *hcl.File
			if file, diags = hcljson.Parse(text, path); diags.HasErrors() {
				diags = explainSyntax(text, path, diags[:1])
			}
			body = file.Body
		}
	default:
		body, diags = Parse(text, path)
	}
	if diags.HasErrors() {
		return unquoted(diags[:1]) // the rest follow from the first
	}
	attrs, diags := body.JustAttributes()
	if diags.HasErrors() {
		return unquoted(diags)
	}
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

// repeats are the summaries of HCL's own mistakes for a name that stands twice.
var repeats = []string{"Attribute redefined", "Duplicate attribute definition", "Duplicate object attribute"}

// punctuation is the advice for those of HCL's own mistakes that no quotes would mend, by their summaries.
var punctuation = map[string]string{
	"Trailing comma in object":          "Remove the comma after the last item.",
	"Trailing comma in array":           "Remove the comma after the last item.",
	"Missing attribute seperator comma": "Put a comma between two items.", //nolint:misspell // as HCL spells it
	"Missing property value colon":      "Put a colon between a name and its value.",
	"Extraneous data after value":       "Remove what follows the last closing brace, such as a comma.",
	"Unclosed object":                   "Add the closing brace or bracket.",
	"Mismatched braces":                 "Close a { with a }.",
	"Mismatched brackets":               "Close a [ with a ].",
}

// unquoted takes out of mistakes in a file of variables the details, which may quote a secret.
func unquoted(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, diag := range diags {
		if slices.Contains(repeats, diag.Summary) {
			diag.Summary = duplicateKey
		} else if !isSlip(diag) && pastLimit(hcl.Diagnostics{diag}) == nil {
			diag.Detail = "The line is not shown, as it may hold a secret. " + cmp.Or(punctuation[diag.Summary], "Text must stand in double quotes.")
		}
	}
	return diags
}

func readYAML(path string, text []byte, given map[string]Given) hcl.Diagnostics {
	invalid := func(err *yamlfile.Error) hcl.Diagnostics {
		return mistake(lineOf(path, err.Line), "Invalid --var-file", "%s", sentence(errors.New(err.Reason)))
	}
	root, err := yamlfile.Parse(text)
	if err != nil {
		return invalid(err)
	}
	entries, err := yamlfile.Entries(root)
	if err != nil {
		return invalid(err)
	}
	for _, entry := range entries {
		value, err := yamlfile.Value(entry.Value)
		if err = cmp.Or(entry.Twice, err); err != nil {
			return invalid(err)
		}
		given[entry.Key] = Given{From: FromFile, File: path, Value: value, at: lineOf(path, entry.Line)}
	}
	return nil
}
