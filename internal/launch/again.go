package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

// Repetition asks for a new run with the runbook and the variables of an earlier one.
// Its Request names no runbook. Its Limit and Cluster, where set, replace the recorded ones.
type Repetition struct {
	Request
	From journal.Record
	// Foreign says that From is an export, so its variable files are another machine's.
	Foreign bool
	// NoCluster drops the recorded cluster.
	NoCluster bool
}

// Again starts a run from the record of another. With an error, nothing has run.
//
// What says what to do is taken from the record: the runbooks, the files that they read, and the
// values that the operator gave. What says where, and what is allowed, is not: the inventory and
// its values, the environment, the SSH configuration, approvals and waivers.
func (e Env) Again(ctx context.Context, req Repetition) (Result, error) {
	r, err := repeatable(req.From)
	if err != nil {
		return Result{}, err
	}
	p, err := e.prepareAgain(ctx, r, req)
	if err != nil {
		return Result{}, err
	}
	proc, err := e.begin(p, &req.Request)
	if err != nil {
		return Result{}, err
	}
	for _, text := range p.departures(r) {
		proc.notice("", text)
	}
	return proc.drive(ctx, req.Control), nil
}

// repeatable reads a record, and refuses one from which no run can be made.
func repeatable(from journal.Record) (*recorded, error) {
	r := new(recorded)
	extent, err := from.Read(r.add)
	setup, _ := r.setup.Body.(*journal.Setup)
	switch {
	case err != nil:
		return nil, err
	case len(extent.Damage) > 0:
		return nil, fmt.Errorf("%s: %w; the lost line could be part of what the run was made from", from.Where(), extent.Damage[0])
	case setup == nil || len(setup.Sources) == 0:
		return nil, fmt.Errorf("%s holds no runbook: the run was killed before it had begun", from.Where())
	case r.started.Mode == journal.ModeRollback:
		return nil, fmt.Errorf("%s is a rollback, which has no runbook of its own; the run that it undoes is %s", r.started.ID, r.started.Undoes)
	}
	return r, nil
}

func (e Env) prepareAgain(ctx context.Context, r *recorded, req Repetition) (*prepared, error) {
	prints := noFingerprints()
	if !req.Foreign {
		var err error
		if prints, err = e.fingerprints(r.started.ID); err != nil {
			return nil, err
		}
	}
	restore := prints.restorer(e.Secrets)
	e.knowSudoPassword()
	stored := r.setup.Body.(*journal.Setup)
	world := &config.World{Loader: e.Loader(), Cluster: req.Cluster, Starting: true}
	p := &prepared{world: world, limit: req.Limit, workDir: e.Dir}
	if len(req.Limit) == 0 {
		p.limit = stored.Limit // without it, the run would reach further than the first did
	}
	if req.Cluster == "" && !req.NoCluster {
		world.Cluster = stored.Cluster
	}

	var diags hcl.Diagnostics
	world.Inventory, diags = world.Loader.Inventory(req.Inventory)
	fresh, more := world.Given(req.VarFiles, req.Vars)
	diags = append(diags, more...)
	variables := slices.Clone(stored.Variables)
	for i, v := range variables {
		_, offered := fresh[v.Name]
		if v.Sensitive && config.Origin(v.From) == config.FromFile && (offered || req.Foreign || !exists(v.File)) {
			variables[i].From = string(config.FromPrompt)
		}
	}
	given, more := retake(world, variables, fresh, world.Inventory)
	diags = append(diags, more...)

	event := restore(r.setup)
	setup := event.Body.(*journal.Setup)
	diags = append(diags, carryVariables(world, setup.Variables, given, fresh)...)
	world.Recorded = map[string]string{}
	for _, source := range setup.Sources {
		if !event.Masked || !strings.Contains(string(source.Text), secret.MaskStart) {
			world.Recorded[source.Path] = string(source.Text)
		} else if req.Foreign || !exists(source.Path) {
			return nil, lacksSecret(source.Path)
		}
	}
	for _, event := range r.inputs {
		event = restore(event)
		if input := *event.Body.(*journal.Input); input.Function == "file" && !event.Masked {
			p.inherit(input)
		}
	}
	p.runbook, more = world.Runbook(setup.Sources[0].Path)
	if err := e.prepare(ctx, p, given, append(diags, more...)); err != nil {
		return nil, explainNarrowing(err, req)
	}
	for _, source := range stored.Sources {
		if unchanged(world, []journal.Source{source}) != nil {
			return nil, lacksSecret(source.Path)
		}
	}
	return p, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func lacksSecret(path string) error {
	return fmt.Errorf("%s had a secret in its text, which the record lacks, and the file is not at hand as it was; "+
		"put the secret back into the run's copy, runbook.hcl, best as a sensitive variable, and run that", path)
}

// carryVariables adds to given the values that the operator gave then, and over them those given
// now. A BELAY_VAR_ that happens to be set does not displace a recorded value or a default.
func carryVariables(world *config.World, variables []journal.Variable, given, fresh map[string]config.Given) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, v := range variables {
		switch from := config.Origin(v.From); {
		case v.Sensitive, from == config.FromDefault:
		case from == config.FromInventory: // the value is the old site's, and the default was not good enough there
			world.Require(v.Name)
			if value, ok := fresh[v.Name]; ok {
				given[v.Name] = value
			}
		default:
			value, err := config.FromJSON(v.Value)
			if err != nil {
				diags = append(diags, unreadableValue(v, err))
				continue
			}
			given[v.Name] = config.Given{From: from, File: v.File, Value: value}
		}
	}
	for name, value := range fresh {
		if value.From != config.FromEnvironment {
			given[name] = value
		}
	}
	return diags
}

// explainNarrowing says where a --limit or a --cluster came from that the operator did not type.
func explainNarrowing(err error, req Repetition) error {
	if input, ok := errors.AsType[*InputError](err); ok {
		for _, mistake := range input.Mistakes {
			if mistake.Summary == "Invalid --limit" && len(req.Limit) == 0 {
				mistake.Detail += " The earlier run had this --limit; give another, such as --limit all,local."
			} else if mistake.Summary == "Invalid --cluster" && req.Cluster == "" {
				mistake.Detail += ` The earlier run had this --cluster; give another, or --cluster "" for none.`
			}
		}
	}
	return err
}

// departures says what the run is made from, and each way in which that differs from the record.
func (p *prepared) departures(r *recorded) []string {
	world, was := p.world, r.setup.Body.(*journal.Setup)
	where := "with no inventory"
	if world.Inventory.Path != "" {
		where = "on the inventory " + world.Inventory.Path
	}
	if len(p.limit) > 0 {
		where += ", with --limit " + strings.Join(p.limit, ",")
	}
	if world.Cluster != "" {
		where += ", with --cluster " + world.Cluster
	}
	texts := []string{fmt.Sprintf("the runbook and variables of %s, %s", r.started.ID, where)}
	for _, v := range was.Variables {
		now, declared := p.bound.Values[v.Name]
		source := p.bound.Sources[v.Name]
		from := cmp.Or(source.File, string(source.From))
		switch then, err := config.FromJSON(v.Value); {
		case !declared:
		case v.Sensitive || world.HoldsSecret(now):
			texts = append(texts, fmt.Sprintf("the secret %s was taken afresh (%s)", v.Name, from))
		case err == nil && string(config.ToJSON(now)) != string(config.ToJSON(then)):
			texts = append(texts, fmt.Sprintf("%s = %s (%s), where it was %s", v.Name, config.Show(now), from, config.Show(then)))
		}
	}
	changed := map[string]bool{}
	for _, event := range r.inputs {
		if input := event.Body.(*journal.Input); input.Function == "env" && !event.Masked {
			// Its value is not shown: this run may yet learn that it is a secret.
			if now, set := os.LookupEnv(string(input.Argument)); cty.NormalizeString(now) != string(input.Value) || set == input.Unset {
				changed[fmt.Sprintf("env(%q) is not what it was", input.Argument)] = true
			}
		}
	}
	return append(texts, slices.Sorted(maps.Keys(changed))...)
}
