package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/secret"
)

// BuiltinPrefix begins the path of a built-in runbook.
const BuiltinPrefix = "builtin:"

// Loader reads the files of one run. Set its exported fields before the first call.
type Loader struct {
	Kinds    []step.Kind
	Builtins fs.FS  // NAME.hcl for each built-in runbook
	Dir      string // the working folder, absolute
	Secrets  *secret.Set
	Inputs   *Inputs
	// SSHConfig is the file that is read in place of ~/.ssh/config, if any.
	SSHConfig string

	// Recorded holds runbooks, by path, that are taken in place of what is there now.
	Recorded map[string]string
	// AsIfIn, if set, returns the folder that the paths in a runbook's expressions start from,
	// given the one that the runbook is in.
	AsIfIn func(dir string) string

	texts    map[string][]byte // every file that was read, by path
	runbooks map[string]*Runbook
	order    []string // the runbooks' paths, as they were first met
	varUses  []varUse // of all the runbooks
	contexts sync.Map // the *hcl.EvalContext with the functions of each folder
	open     []string // the chain of includes that is being loaded
}

// Text returns a file as it was read, or nil.
func (l *Loader) Text(path string) []byte { return l.texts[path] }

// Line returns one line of a file that was read, or "".
func (l *Loader) Line(path string, number int) string {
	lines := strings.SplitN(string(l.texts[path]), "\n", number+1)
	if number < 1 || number > len(lines) {
		return ""
	}
	return lines[number-1]
}

// Paths returns the paths of the runbooks that were loaded, the first one first.
func (l *Loader) Paths() []string { return l.order }

// Declares reports whether a loaded runbook has a variable of that name, and whether any has it
// as a secret.
func (l *Loader) Declares(name string) (declared, sensitive bool) {
	for _, rb := range l.runbooks {
		for _, v := range cmp.Or(rb, &Runbook{}).Variables {
			if v.Name == name {
				declared, sensitive = true, sensitive || v.Sensitive
			}
		}
	}
	return declared, sensitive
}

// BuiltinNames returns the names of the built-in runbooks.
func (l *Loader) BuiltinNames() []string {
	names, _ := fs.Glob(l.Builtins, "*.hcl") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".hcl")
	}
	return names
}

// Runbook loads the runbook that ref names: a built-in by its name, or a file. It is nil if the
// file cannot be read or parsed. With other mistakes it can still be given to [World.Validate].
func (l *Loader) Runbook(ref string) (*Runbook, hcl.Diagnostics) {
	return l.load(ref, l.Dir, hcl.Range{})
}

func (l *Loader) load(ref, dir string, from hcl.Range) (*Runbook, hcl.Diagnostics) {
	path := l.locate(ref, dir)
	if i := slices.Index(l.open, path); i >= 0 {
		var names []string
		for _, link := range append(l.open[i:len(l.open):len(l.open)], path) {
			names = append(names, filepath.Base(link))
		}
		return nil, mistake(from, "Include cycle", "A runbook cannot include itself: %s.", strings.Join(names, " → "))
	}
	rb, loaded := l.runbooks[path]
	if len(l.open) > maxIncludeDepth || rb != nil && len(l.open)+rb.depth > maxIncludeDepth {
		return nil, mistake(from, "Includes nested too deeply", "The limit is %d runbooks inside one another.", maxIncludeDepth)
	}
	if loaded {
		return rb, nil
	}
	text, err := l.readRunbook(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, mistake(from, "Unknown runbook", "%q is neither a file nor a built-in runbook. %s", ref, l.suggestRunbook(ref, dir))
	} else if err != nil {
		return nil, mistake(from, "Unreadable runbook", "%s", sentence(err))
	}
	if l.runbooks == nil {
		l.runbooks = map[string]*Runbook{}
	}
	l.order = append(l.order, path)
	body, diags := l.parse(path, text)
	_, recorded := l.Recorded[path]
	if masks := secret.FindMasks(string(text)); !recorded && body != nil && len(masks) > 0 {
		body, diags = nil, mistake(rangeOf(path, text, []int{masks[0].From, masks[0].To}), "A secret is missing",
			"This is the mark that stands for a secret in a run's copy of its runbook. Put the secret back, best as a sensitive variable.")
	}
	if body != nil {
		l.open, l.varUses = append(l.open, path), append(l.varUses, varUses(body)...)
		rb, diags = l.decodeRunbook(path, body)
		l.open = l.open[:len(l.open)-1]
	}
	l.runbooks[path] = rb
	return rb, diags
}

// Locate returns the path of the runbook that ref names.
func (l *Loader) Locate(ref string) string { return l.locate(ref, l.Dir) }

// locate prefers a built-in for a bare name, so that a stray file cannot stand in for one.
func (l *Loader) locate(ref, dir string) string {
	_, recorded := l.Recorded[BuiltinPrefix+ref]
	switch {
	case strings.HasPrefix(ref, BuiltinPrefix):
		return ref
	case recorded || slices.Contains(l.BuiltinNames(), ref):
		return BuiltinPrefix + ref
	}
	path := resolvePath(dir, ref)
	exists := func(path string) bool {
		_, recorded := l.Recorded[path]
		info, err := os.Stat(path)
		return recorded || err == nil && !info.IsDir()
	}
	if !exists(path) && exists(path+".hcl") {
		return path + ".hcl"
	}
	return path
}

func (l *Loader) readRunbook(path string) ([]byte, error) {
	if text, ok := l.Recorded[path]; ok {
		return []byte(text), nil
	}
	if name, ok := strings.CutPrefix(path, BuiltinPrefix); ok {
		return fs.ReadFile(l.Builtins, name+".hcl")
	}
	return ReadText(path)
}

func (l *Loader) suggestRunbook(ref, dir string) string {
	choices := l.BuiltinNames()
	for _, name := range RunbooksIn(filepath.Dir(resolvePath(dir, ref))) {
		choices = append(choices, filepath.Join(filepath.Dir(ref), name))
	}
	return Suggest(ref, choices)
}

// RunbooksIn returns the names of the files in a folder that may be runbooks.
func RunbooksIn(dir string) []string {
	var names []string
	entries, _ := os.ReadDir(dir) // what cannot be read is not offered
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".hcl") && name != DefaultInventory {
			names = append(names, name)
		}
	}
	return names
}

// RunbookName returns the name of the runbook at a path.
func RunbookName(path string) string {
	return strings.TrimSuffix(filepath.Base(strings.TrimPrefix(path, BuiltinPrefix)), ".hcl")
}

func (l *Loader) parse(path string, text []byte) (*hclsyntax.Body, hcl.Diagnostics) {
	l.keep(path, text)
	return Parse(text, path)
}

func (l *Loader) keep(path string, text []byte) {
	if l.texts == nil {
		l.texts = map[string][]byte{}
	}
	l.texts[path] = text
}

func (l *Loader) kind(name string, at hcl.Range) (step.Kind, hcl.Diagnostics) {
	names := make([]string, len(l.Kinds))
	for i, kind := range l.Kinds {
		if kind.Name == name {
			return kind, nil
		}
		names[i] = kind.Name
	}
	hint := Suggest(name, append(names, includeKind))
	if name == includeKind {
		hint = "A runbook can be a step, but not a check."
	} else if slices.Contains(l.BuiltinNames(), name) {
		hint = fmt.Sprintf(`It is a runbook: write step "runbook" "NAME" { source = %q }.`, name)
	}
	return step.Kind{}, mistake(at, "Unknown kind", "There is no kind %q. %s", name, hint)
}
