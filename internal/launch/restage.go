package launch

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/replay"
	"github.com/belay-run/belay/internal/secret"
)

// restage prepares a process of a run from its record alone, with masks standing in for its
// secrets. Of this machine it reads only the edits.
func (e Env) restage(process *replay.Process, edits Sources) (*prepared, error) {
	world := &config.World{Loader: e.Loader(), Inventory: new(inventory.Inventory), StandIns: true}
	fresh, diags := world.Given(edits.VarFiles, edits.Vars)
	maps.DeleteFunc(fresh, func(_ string, given config.Given) bool { return given.From == config.FromEnvironment })
	for _, v := range process.Setup.Body.(*journal.Setup).Variables {
		if given, ok := fresh[v.Name]; ok && v.Sensitive {
			world.ConcealGiven(v.Name, given)
		}
	}
	setup := e.restoreForReplay(process.Setup).Body.(*journal.Setup)
	world.Cluster = setup.Cluster
	if err := json.Unmarshal(setup.Inventory, world.Inventory); err != nil {
		return nil, fmt.Errorf("read the recorded inventory: %w", err)
	}
	world.Inventory.Index()
	e.Secrets.Add(secret.Mask)

	p := &prepared{world: world, limit: setup.Limit}
	inputs := recordedInputs{events: process.Inputs}
	ref := setup.Sources[0].Path
	if edits.Runbook == "" {
		world.Recorded = setup.Texts()
	} else {
		inputs.then, ref = folderOf(ref, setup.Dir), world.Locate(edits.Runbook)
		inputs.now = folderOf(ref, inputs.then)
		world.AsIfIn = func(dir string) string { return moved(dir, inputs.now, inputs.then) }
	}
	world.Dir, world.Inputs.Instead = setup.Dir, inputs.read

	var more hcl.Diagnostics
	if p.runbook, more = world.Runbook(ref); more.HasErrors() && edits.Runbook == "" && process.Setup.Masked {
		more = append(more, flagMistake("record", "A secret of the run was also a word of its runbook, and was taken out there too. "+
			"Give that secret again with --var-file, or the runbook with --runbook."))
	}
	if p.runbook == nil {
		return nil, Mistakes(world.Loader, append(diags, more...))
	}
	given, yetMore := standIns(p, setup.Variables, edits.Runbook != "")
	diags = slices.Concat(diags, more, yetMore, p.narrow(), world.AdmitHostVars())
	maps.Copy(given, fresh)
	p.bound, more = world.Bind(p.runbook, given)
	for _, v := range p.bound.Missing {
		more = append(more, v.MissingError()...)
	}
	if edits.Runbook != "" {
		more = append(more, world.Validate(p.runbook, p.bound.Public())...)
	}
	return p, Mistakes(world.Loader, append(diags, more...))
}

// standIns returns the recorded variables that the runbook has. An edit may have changed a default.
func standIns(p *prepared, variables []journal.Variable, edited bool) (map[string]config.Given, hcl.Diagnostics) {
	given := map[string]config.Given{}
	var diags hcl.Diagnostics
	for _, v := range variables {
		i := slices.IndexFunc(p.runbook.Variables, func(declared *config.Variable) bool { return declared.Name == v.Name })
		from := config.Origin(v.From)
		if i < 0 || from == config.FromDefault && (edited || v.Sensitive) {
			continue
		}
		value := config.Given{From: from, File: v.File, Value: cty.DynamicVal}
		var err error
		if want := p.runbook.Variables[i].Type; !v.Sensitive {
			value.Value, err = config.FromJSON(v.Value)
		} else if want == cty.String || want == cty.DynamicPseudoType {
			value.Value = cty.StringVal(secret.MaskStart + " var." + v.Name + "]")
			p.world.ConcealGiven(v.Name, value)
		}
		if err != nil {
			diags = append(diags, unreadableValue(v, err))
		}
		given[v.Name] = value
	}
	return given, diags
}

// folderOf returns the folder that a runbook's relative paths start from.
func folderOf(path, working string) string {
	if strings.HasPrefix(path, config.BuiltinPrefix) {
		return working
	}
	return filepath.Dir(path)
}

// moved returns the path that stands to the folder to as path stands to from.
func moved(path, from, to string) string {
	relative, err := filepath.Rel(from, path)
	if err != nil {
		return path
	}
	return filepath.Join(to, relative)
}

// recordedInputs answers file and env in a replay.
type recordedInputs struct {
	events []journal.Event
	// then is the folder of the runbook that ran, and now that of an edited one.
	then, now string
}

// read takes a file below the edited runbook's folder for a part of the edit, unless it held a
// secret. Anything else is a fact about the operator's machine on that day.
func (in recordedInputs) read(function, argument string) (journal.Input, error) {
	var recorded *journal.Event
	for i, event := range in.events {
		if input := event.Body.(*journal.Input); input.Function == function && string(input.Argument) == argument {
			recorded = &in.events[i]
		}
	}
	relative, err := filepath.Rel(in.then, argument)
	if in.now != "" && function == "file" && err == nil && filepath.IsLocal(relative) && (recorded == nil || !recorded.Masked) {
		if text, err := new(config.Inputs).File(filepath.Join(in.now, relative)); err == nil {
			return journal.Input{Function: function, Argument: journal.Text(argument), Value: journal.Text(text)}, nil
		}
	}
	if recorded == nil {
		return journal.Input{}, fmt.Errorf("%s(%q) is %w", function, argument, door.ErrUnrecorded)
	}
	return *recorded.Body.(*journal.Input), nil
}
