package tfconfig

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
)

// Want is a string that an argument of a resource should be. It must need no escaping.
type Want struct {
	Path  string // as [Flatten] gives it
	Value string
}

// Rewrite returns the edits that give a resource the wanted arguments and change nothing else, in
// its own workspace or in any of the others. If there are none such, it returns why, and what a
// person should write.
//
// It works by experiment. A string is the source of an argument if another value in its place
// arrives there untouched, and it is the resource's own if the configuration means the same in
// every other respect once it is changed.
func (c *Config) Rewrite(address string, wants []Want, otherWorkspaces []string) ([]Splice, []step.Problem) {
	var problems []step.Problem
	values, expected := map[*hclsyntax.TemplateExpr]Want{}, map[spot]bool{}
	for _, want := range wants {
		if now, _ := Text(c.argument(address, want.Path)); now == want.Value {
			continue
		}
		source, obstacle := c.sourceOf(address, want.Path)
		if other, taken := values[source.expr]; obstacle == "" && taken && other.Value != want.Value {
			obstacle = fmt.Sprintf("comes from %s, which it shares with %s", source.Place, other.Path)
		}
		if obstacle != "" {
			problems = append(problems, c.refusal(address, want, obstacle))
			continue
		}
		values[source.expr], expected[spot{address, want.Path}] = want, true
	}

	var splices []Splice
	for _, source := range c.literals() { // for their order
		if want, ok := values[source.expr]; ok {
			switch other, shared := c.sharer(source, want.Value, expected, otherWorkspaces); {
			case strings.HasPrefix(other, "validation["):
				problems = append(problems, step.Problem{
					Reason: fmt.Sprintf("%q at %s would not pass %s", want.Value, source.Place, other),
					Fix:    "Let that condition accept it. Then run this again.",
				})
			case shared:
				problems = append(problems, c.refusal(address, want, fmt.Sprintf("comes from %s, which it shares with %s", source.Place, other)))
			default:
				problems = append(problems, c.overriders(address, want, source)...)
			}
			splices = append(splices, source.splice(want.Value))
		}
	}
	if problems != nil {
		return nil, problems
	}
	return splices, nil
}

func (c *Config) find(address string) *instance {
	if found := c.evaluate(c.Workspace).all(address); len(found) > 0 {
		found[0].evaluate()
		return found[0]
	}
	return nil
}

func (c *Config) argument(address, where string) cty.Value {
	if in := c.find(address); in != nil {
		return Flatten(in.arguments)[where]
	}
	return cty.NilVal
}

// probe is a value that no configuration holds, and that functions of text do not leave alone.
const probe = " belay-Probe_1.x "

// sourceOf returns the string that an argument comes from, or how it is that there is none.
func (c *Config) sourceOf(address, where string) (_ Literal, obstacle string) {
	value := c.argument(address, where)
	now, known := Text(value)
	switch {
	case value == cty.NilVal || value.IsNull():
		return Literal{}, "is not written in the configuration"
	case !known:
		return Literal{}, "depends on something that only Terraform can tell, such as a data source or a variable that is given when it runs"
	}
	for _, candidate := range c.literals() {
		if !candidate.Whole || candidate.Text != now {
			continue
		}
		restore := candidate.set(probe)
		arrived, _ := Text(c.argument(address, where))
		restore()
		switch at := candidate.expr.SrcRange; {
		case arrived != probe:
			continue
		case !candidate.plain || candidate.file.Text[at.Start.Byte] != '"':
			return Literal{}, "is computed, at " + candidate.Place
		case c.downloaded(candidate.Path):
			return Literal{}, "comes from a downloaded module, at " + candidate.Place
		case !candidate.file.values && (!within(c.Dir, candidate.Path) || candidate.file.Path != candidate.Path):
			return Literal{}, "comes from " + candidate.Place + ", a file outside this root that others may use"
		}
		return candidate, ""
	}
	return Literal{}, fmt.Sprintf("is %q, which is computed, is also a key, or comes from the environment or a data file", now)
}

// sharer returns something else that would change with source.
func (c *Config) sharer(source Literal, value string, expected map[spot]bool, otherWorkspaces []string) (string, bool) {
	if slices.Contains(c.VarFiles, source.Path) {
		otherWorkspaces = nil // such a file is how workspaces are told apart
	}
	for _, workspace := range append([]string{c.Workspace}, otherWorkspaces...) {
		before := c.meaning(workspace, nil)
		restore := source.set(value)
		after := c.meaning(workspace, nil)
		restore()
		if workspace != c.Workspace {
			expected = nil
		}
		if other, found := c.difference(before, after, expected); found && workspace != c.Workspace {
			return other + " in the workspace " + workspace, true
		} else if found {
			return other, true
		}
	}
	return "", false
}

func (c *Config) refusal(address string, want Want, obstacle string) step.Problem {
	fix, where := c.advice(c.find(address), want), spot{address, want.Path}
	before, after := c.meaning(c.Workspace, nil), c.meaning(c.Workspace, map[spot]string{where: want.Value})
	if follower, found := c.difference(before, after, map[spot]bool{where: true}); found {
		fix = fmt.Sprintf("However this guest gets its new value, %s follows it. Unless that is meant, first write its present value out there.", follower)
	}
	return step.Problem{Reason: fmt.Sprintf("%s of %s %s", want.Path, address, obstacle), Fix: fix + " Then run this again."}
}

// overriders finds the files of variables that lie unused in the root and give the guest the place
// that it has now. If Terraform is run with one, changing source would be of no use.
func (c *Config) overriders(address string, want Want, source Literal) []step.Problem {
	var problems []step.Problem
	given := c.given
	defer source.set(want.Value)()
	defer func() { c.given = given }()
	for _, name := range c.spare {
		f, err := c.read(name, true)
		if err != nil {
			continue // Terraform could not be run with it either
		}
		c.given = maps.Clone(given)
		maps.Copy(c.given, f.body.attrs)
		if now, _ := Text(c.argument(address, want.Path)); now == source.Text {
			problems = append(problems, step.Problem{
				Reason: fmt.Sprintf("%s of %s comes from %s, unless Terraform is given %s, which sets it too", want.Path, address, source.Place, path.Base(name)),
				Fix:    "If you apply with that file, name it in var_files. If not, give it a name that does not end in .tfvars.",
			})
		}
	}
	return problems
}

// advice says what to write so that one instance, and no other, gets a value.
func (c *Config) advice(in *instance, want Want) string {
	name, value := want.Path[strings.LastIndexByte(want.Path, '.')+1:], strconv.Quote(want.Value)
	expr := in.written[want.Path]
	if expr == nil {
		within := strings.TrimSuffix(" to "+strings.TrimSuffix(want.Path, name), " to ")
		return fmt.Sprintf("At %s, add %s = %s%s, for this guest alone.", c.place(in.placeOf(want.Path)), name, value, strings.TrimSuffix(within, "."))
	}
	// The place for it is the outermost call that hands the value in.
	for in.key == cty.NilVal && in.scope.call != nil {
		reference, ok := expr.(*hclsyntax.ScopeTraversalExpr)
		if !ok || len(reference.Traversal) != 2 || reference.Traversal.RootName() != "var" {
			break
		}
		in, name = in.scope.call, referenceName(reference.Traversal)[1]
		if expr = in.block.attrs[name]; expr == nil {
			return fmt.Sprintf("At %s, add %s = %s, for %s alone.", c.place(in.block.at), name, value, in.address)
		}
	}
	at := expr.Range()
	if old := string(at.SliceBytes(c.file(at.Filename).Text)); in.key != cty.NilVal && !strings.HasSuffix(at.Filename, ".json") {
		key := map[bool]string{true: "each.key", false: "count.index"}[in.key.Type() == cty.String]
		value = fmt.Sprintf("%s == %s ? %s : %s", key, hclwrite.TokensForValue(in.key).Bytes(), value, old)
	}
	if in.scope.call != nil || strings.Contains(want.Path, "[") {
		return fmt.Sprintf("At %s, write %s = %s, in such a way that nothing else changes.", c.place(at), name, value)
	}
	return fmt.Sprintf("At %s, write %s = %s.", c.place(at), name, value)
}
