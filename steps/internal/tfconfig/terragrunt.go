package tfconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// UnitFile is the file that makes a folder a unit of Terragrunt.
const UnitFile = "terragrunt.hcl"

const unitCache = ".terragrunt-cache"

// inputs are the variables that a unit gives, with those of the files that it includes.
type inputs struct {
	values map[string]cty.Value
	// partial says that it may give others, and overruled that files of variables may win over all.
	partial, overruled bool
	source             cty.Value // NilVal if it names none
}

// loadUnit reads the unit, and returns the folder of its root module.
func (c *Config) loadUnit() (dir string, err error) {
	if c.unit, err = c.parse(path.Join(c.Dir, UnitFile), true); err != nil {
		return "", err
	}
	source := (&evaluation{Config: c}).readInputs().source
	text, known := Text(source)
	if source == cty.NilVal {
		return c.Dir, nil
	} else if known && (path.IsAbs(text) || strings.HasPrefix(text, ".")) {
		return from(c.Dir, text), nil
	}
	if dir, err = c.workingDir(); err == nil && dir == "" {
		err = fmt.Errorf("the source in %s has not been downloaded, or %s has several; remove that folder, and run terragrunt init", UnitFile, unitCache)
	}
	return dir, err
}

// workingDir returns the folder that the program runs in, or "" if Terragrunt has not made just one.
func (c *Config) workingDir() (string, error) {
	if !c.Terragrunt {
		return c.Dir, nil
	}
	const deepest = 8 // two folders named by hashes, and then the module's path in its source
	names, err := c.source.Walk(path.Join(c.Dir, unitCache), deepest)
	var copies []string
	for _, name := range names {
		if path.Base(name) == UnitFile && slices.Contains(names, path.Join(path.Dir(name), ".terragrunt-module-manifest")) {
			copies = append(copies, path.Join(c.Dir, unitCache, path.Dir(name)))
		}
	}
	if len(copies) != 1 {
		return "", err
	}
	return copies[0], err
}

// input returns what the unit gives a variable, and reports whether it may give anything.
func (e *evaluation) input(name string) (cty.Value, bool) {
	if e.inputs == nil {
		e.inputs = e.readInputs()
	}
	if value, given := e.inputs.values[name]; given && (!e.inputs.overruled || isTable(name)) {
		return value, true
	}
	return cty.DynamicVal, !isTable(name) && (e.inputs.partial || e.inputs.overruled)
}

func (e *evaluation) readInputs() *inputs {
	all, included := &inputs{values: map[string]cty.Value{}}, map[string]cty.Value{}
	own := e.unitScope(e.unit, e.unit, 0)
	var deep bool
	for _, b := range e.unit.body.nested {
		if b.kind != "include" || b.attrs["path"] == nil {
			continue
		}
		name, _ := Text(own.eval(b.attrs["path"], nil))
		parent, err := e.read(from(e.Dir, name), true)
		if err != nil {
			all.partial = true
			continue
		}
		s := e.unitScope(parent, parent, 0)
		included[b.label()] = s.exposed(parent)
		if strategy := constant(b.attrs["merge_strategy"]); strategy != "no_merge" {
			all.add(s, parent, false)
			deep = deep || strategy == "deep"
		}
	}
	for label, value := range included {
		own.values["include."+label] = value
	}
	all.add(own, e.unit, deep)
	return all
}

// add lays a file over those before it. With deep, Terragrunt would merge what both give.
func (in *inputs) add(s *scope, f *file, deep bool) {
	settings := f.body.child("terraform")
	if source := settings.attrs["source"]; source != nil {
		in.source = s.eval(source, nil)
	}
	for _, extra := range settings.nested {
		in.overruled = in.overruled || extra.kind == "extra_arguments" && strings.Contains(string(extra.braces.SliceBytes(f.Text)), "var")
	}
	for _, part := range merged(f.body.attrs["inputs"]) {
		given := s.eval(part, nil)
		if kind := given.Type(); !given.IsKnown() || given.IsNull() || !kind.IsObjectType() && !kind.IsMapType() {
			in.values, in.partial = map[string]cty.Value{}, true
			continue
		}
		for name, value := range given.AsValueMap() {
			if _, both := in.values[name]; deep && (both || in.partial) && !value.Type().IsPrimitiveType() && !isTable(name) {
				s.hidden, value = append(s.hidden, sighting{part.Range(), value}), cty.DynamicVal
			}
			in.values[name] = value
		}
	}
}

// merged returns the objects that an expression lays over one another. One that is unknown hides only those before it.
func merged(expr hclsyntax.Expression) []hclsyntax.Expression {
	if call, ok := expr.(*hclsyntax.FunctionCallExpr); ok && call.Name == "merge" && !call.ExpandFinal && len(call.Args) > 0 {
		var parts []hclsyntax.Expression
		for _, arg := range call.Args {
			parts = append(parts, merged(arg)...)
		}
		return parts
	} else if expr == nil {
		return nil
	}
	return []hclsyntax.Expression{expr}
}

// exposed returns what another file sees of f.
func (s *scope) exposed(f *file) cty.Value {
	locals := map[string]cty.Value{}
	for _, name := range sortedKeys(s.module.locals) {
		locals[name] = s.lookUp("local." + name)
	}
	parts := map[string]cty.Value{"locals": cty.ObjectVal(locals)}
	if expr := f.body.attrs["inputs"]; expr != nil {
		parts["inputs"] = s.eval(expr, nil)
	}
	return cty.ObjectVal(parts)
}

// unitScope returns the scope of one of Terragrunt's files. parent is the one that the unit has included.
func (e *evaluation) unitScope(f, parent *file, depth int) *scope {
	m := &module{locals: map[string]hclsyntax.Expression{}}
	for _, b := range f.body.nested {
		if b.kind == "locals" {
			maps.Copy(m.locals, b.attrs)
		}
	}
	fixed := func(text string) function.Function {
		return define(func([]cty.Value) (cty.Value, error) { return cty.StringVal(text), nil })
	}
	s := e.newScope(m, nil)
	s.functions = s.functions.NewChild()
	s.functions.Functions = map[string]function.Function{
		"get_terragrunt_dir":     fixed(e.Dir),
		"find_in_parent_folders": define(func(args []cty.Value) (cty.Value, error) { return e.findAbove(args[0].AsString()) }, aString),
		"get_repo_root": define(func([]cty.Value) (cty.Value, error) {
			root, err := e.repositoryRoot()
			return cty.StringVal(root), err
		}),
		"get_path_to_repo_root": define(func([]cty.Value) (cty.Value, error) {
			root, err := e.repositoryRoot()
			return cty.StringVal(path.Clean(strings.Repeat("../", strings.Count(strings.TrimPrefix(e.Dir, root), "/")))), err
		}),
		"read_terragrunt_config": define(func(args []cty.Value) (cty.Value, error) {
			other, err := e.read(from(path.Dir(f.name), args[0].AsString()), true)
			if err != nil || depth > maxDepth {
				return cty.DynamicVal, err
			}
			return e.unitScope(other, parent, depth+1).exposed(other), nil
		}, aString),
	}
	if parent != e.unit {
		s.functions.Functions["get_parent_terragrunt_dir"] = fixed(path.Dir(parent.name))
	}
	return s
}

func (c *Config) repositoryRoot() (string, error) {
	head, err := c.findAbove(".git/HEAD")
	name, _ := Text(head)
	return path.Dir(path.Dir(name)), err
}

func (c *Config) findAbove(name string) (cty.Value, error) {
	for dir := path.Dir(c.Dir); ; dir = path.Dir(dir) {
		if _, err := c.source.Read(path.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) || dir == "/" {
			return cty.StringVal(path.Join(dir, name)), err
		}
	}
}
