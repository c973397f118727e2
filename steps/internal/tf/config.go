package tf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tfconfig"
)

// Folders is [Args.OpenAll] for a kind that only reads files, and so needs no program.
func (a Args) Folders(ctx context.Context, r step.Reader) ([]Root, error) {
	blocks, err := a.blocks(r)
	if err != nil {
		return nil, err
	}
	var roots []Root
	for _, block := range blocks {
		root := a.rootOf(r, block)
		result, err := root.Reader.Query(ctx, step.Sh(`case $1 in '~' | '~/'*) set -- "$HOME${1#?}" ;; esac; CDPATH= cd -- "$1" && pwd`, block.Dir))
		if err = cmp.Or(err, result.Err("cd")); err != nil {
			return nil, fmt.Errorf("enter the root module %s on %s: %w", block.Dir, block.On, err)
		}
		root.Dir = result.Text()
		unit, err := root.Reader.Stat(ctx, step.FileRef{Path: path.Join(root.Dir, tfconfig.UnitFile), Secret: true})
		if err != nil {
			return nil, err
		} else if unit.Type == step.Regular {
			root.Binary = cmp.Or(root.Binary, "terragrunt")
		}
		root.Binary = cmp.Or(root.Binary, "tofu")
		roots = append(roots, root)
	}
	return roots, nil
}

var environmentEntry = regexp.MustCompile(`(?m)^[A-Za-z_][A-Za-z0-9_-]*=`)

// Config reads the root's configuration, with the variables that the program would be given.
func (r Root) Config(ctx context.Context) (*tfconfig.Config, error) { return r.ConfigWith(ctx, "") }

// ConfigWith is [Root.Config] with an instance that exists, as its state shows, whatever the files leave unknown.
func (r Root) ConfigWith(ctx context.Context, instance string) (*tfconfig.Config, error) {
	c := r.script(`env && printf 'BELAY_SELECTED=%s\n' "$(cat "${TF_DATA_DIR:-.terraform}/environment" 2>/dev/null)"`)
	c.SecretStdout = true
	result, err := r.Reader.Query(ctx, c)
	if err = cmp.Or(err, step.Result{ExitCode: result.ExitCode, Stderr: result.Stderr}.Err("env")); err != nil {
		return nil, err
	}
	options := tfconfig.Options{
		Dir: r.Dir, Vars: map[string]string{}, Assumed: instance,
		Terragrunt: r.terragrunt(), OpenTofu: r.terragrunt() || strings.Contains(path.Base(r.Binary), "tofu"),
	}
	env := map[string]string{}
	values := environmentEntry.Split(string(result.Stdout), -1)[1:]
	for i, entry := range environmentEntry.FindAllString(string(result.Stdout), -1) {
		name, value := strings.TrimSuffix(entry, "="), strings.TrimSuffix(values[i], "\n")
		if variable, ok := strings.CutPrefix(name, "TF_VAR_"); ok {
			options.Vars[variable] = value
		} else if env[name] = value; strings.HasPrefix(name, "TF_CLI_ARGS") && strings.Contains(value, "-var") {
			return nil, &step.Problem{Reason: name + " gives variables, which belay does not follow", Fix: "Unset it, and give the files as var_files."}
		}
	}
	options.Workspace = cmp.Or(env[workspaceVariable], env["BELAY_SELECTED"])
	for _, file := range r.VarFiles {
		if !path.IsAbs(file) {
			file = path.Join(r.Dir, file)
		}
		options.VarFiles = append(options.VarFiles, file)
	}
	config, err := tfconfig.Load(tfconfig.OnHost(ctx, r.Reader), options)
	if err != nil {
		return nil, fmt.Errorf("read the configuration of %s: %w", r, err)
	}
	return config, nil
}

// OtherWorkspaces returns those, besides the root's own, that manage something or may do so.
func (r Root) OtherWorkspaces(ctx context.Context) ([]string, error) {
	listing, err := r.read(ctx, "workspace list")
	if problem, ok := errors.AsType[*step.Problem](err); ok && strings.Contains(problem.Output, "workspaces not supported") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var others []string
	for line := range strings.Lines(string(listing)) {
		if !strings.HasPrefix(line, "  ") { // its own has a star
			continue
		}
		r.Workspace = strings.TrimSpace(line)
		if state, err := r.Pull(ctx); !errors.Is(err, ErrEmptyState) && (err != nil || len(state.Instances) > 0) {
			others = append(others, r.Workspace)
		}
	}
	return others, nil
}

// Unknown stands in a configured guest for a node or a storage that the files do not decide.
const Unknown = "(known only to Terraform)"

// bpgDefaultStorage is where bpg puts what names no storage.
const bpgDefaultStorage = "local-lvm"

// Configured returns a guest of a state as the configuration would have it, and reports whether
// the configuration has it at all.
func Configured(config *tfconfig.Config, guest Guest) (Guest, tfconfig.Resource, bool) {
	resource, found := config.Resource(guest.Address.String())
	if !found {
		return Guest{}, resource, false
	}
	arguments, _ := cty.Transform(resource.Arguments, func(at cty.Path, value cty.Value) (cty.Value, error) { // it returns no error
		switch kind := value.Type(); {
		case !value.IsKnown() && (kind == cty.String || kind == cty.DynamicPseudoType):
			return cty.StringVal(Unknown), nil
		case !value.IsKnown():
			return cty.NullVal(kind), nil
		case guest.Family == BPG && !guest.Container && len(at) == 2 && kind.IsObjectType() && !value.IsNull() && !kind.HasAttribute("datastore_id"):
			attributes := map[string]cty.Value{"datastore_id": cty.StringVal(bpgDefaultStorage)}
			maps.Copy(attributes, value.AsValueMap())
			return cty.ObjectVal(attributes), nil
		}
		return value, nil
	})
	raw, _ := json.Marshal(ctyjson.SimpleJSONValue{Value: arguments}) // what has no JSON says nothing of a place
	configured, _ := AsGuest(Instance{Address: guest.Address, Attributes: Attributes{raw}})
	if nodes := configured.Attributes.value().at("target_nodes"); configured.Node == "" && len(nodes.keys()) > 0 {
		// Any of them will do for the provider.
		names := make([]string, len(nodes.keys()))
		for i, key := range nodes.keys() {
			names[i] = nodes.at(key).text()
		}
		configured.Nodes, configured.Node = names, names[max(slices.Index(names, guest.Node), 0)]
	}
	return configured, resource, true
}

// InConfig returns the path as a configuration's arguments have it: "disk[0].datastore_id".
func (p Path) InConfig() string {
	var text string
	for _, part := range p {
		if _, err := strconv.Atoi(part); err == nil {
			text += "[" + part + "]"
		} else {
			text += "." + part
		}
	}
	return strings.TrimPrefix(text, ".")
}

// InState is the reverse of [Path.InConfig].
func InState(argument string) Path {
	return strings.FieldsFunc(argument, func(r rune) bool { return strings.ContainsRune(".[]", r) })
}
