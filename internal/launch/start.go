package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

// Request asks for a new run.
type Request struct {
	Sources
	Control
	Limit   []string
	Cluster string
	Plan    bool // only inspect
}

// Start runs a runbook. With an error, nothing has run.
func (e Env) Start(ctx context.Context, req Request) (Result, error) {
	return e.start(ctx, e.Loader(), req)
}

func (e Env) start(ctx context.Context, loader *config.Loader, req Request) (Result, error) {
	p := &prepared{world: &config.World{Loader: loader, Cluster: req.Cluster, Starting: true}, limit: req.Limit, workDir: e.Dir}
	given, rb, diags := read(p.world, req.Sources)
	p.runbook = rb
	if err := e.prepare(ctx, p, given, diags); err != nil {
		return Result{}, err
	}
	proc, err := e.begin(p, &req)
	if err != nil {
		return Result{}, err
	}
	return proc.drive(ctx, req.Control), nil
}

// begin resolves the names in a request's flags, and creates its run or plan.
func (e Env) begin(p *prepared, req *Request) (*process, error) {
	if err := p.resolve(&req.Control); err != nil {
		return nil, err
	} else if req.Plan {
		return e.create(p, journal.RunStarted{Mode: journal.ModePlan})
	}
	return e.create(p, journal.RunStarted{Mode: journal.ModeRun})
}

// create begins the journal of a new run.
func (e Env) create(p *prepared, started journal.RunStarted) (*process, error) {
	started.Format, started.ID = journal.Format, journal.NewID(e.Clock.Now())
	started.Runbook, started.Description = p.runbook.Name, journal.Text(p.runbook.Description)
	started.Operator, started.Version = e.Operator, e.Version
	prints, err := e.fingerprints(started.ID)
	if err != nil {
		return nil, err
	}
	file, err := e.Store.Create(started.ID)
	if err != nil {
		return nil, fmt.Errorf("a run needs a journal, and none can be made: %w; set BELAY_HOME to a folder that can be written", err)
	}
	proc := e.newProcess(p, started, file, 0, new(journal.History), prints)
	proc.world.Record(journal.Lane{}, &started)
	if err := errors.Join(proc.keepVariables(), proc.recordSetup(), proc.world.Journal.Sync()); err != nil {
		return nil, errors.Join(err, file.Close(), os.RemoveAll(e.Store.Dir(started.ID)))
	}
	for _, input := range p.inherited { // so that this run's record is whole by itself
		proc.world.Record(journal.Lane{}, &input)
	}
	for _, text := range p.world.Inventory.Notices {
		proc.notice("", text)
	}
	return proc, nil
}

// recordSetup stores all that the run is made from, less its secrets.
func (p *process) recordSetup() error {
	world := p.prepared.world
	site, err := recordable(world)
	if err != nil {
		return err
	}
	setup := &journal.Setup{Dir: world.Dir, Inventory: site, Limit: p.limit, Cluster: world.Cluster, SSHConfig: p.env.SSH.SSHConfig}
	for _, path := range world.Paths() {
		setup.Sources = append(setup.Sources, journal.Source{Path: path, Text: journal.Text(world.Text(path))})
	}
	for _, v := range p.runbook.Variables {
		value, source := p.bound.Values[v.Name], p.bound.Sources[v.Name]
		variable := journal.Variable{Name: v.Name, Sensitive: world.HoldsSecret(value), From: string(source.From), File: source.File}
		if !variable.Sensitive {
			variable.Value = config.ToJSON(value)
		}
		setup.Variables = append(setup.Variables, variable)
	}
	p.world.Record(journal.Lane{}, setup)
	for _, input := range world.Inputs.Drain() {
		p.world.Record(journal.Lane{}, &input)
	}
	// The journal has it too. This copy is for people, to read, or to edit for resume --runbook.
	text := p.env.Secrets.Mask(string(world.Text(p.runbook.Path)))
	return os.WriteFile(filepath.Join(p.env.Store.Dir(p.started.ID), "runbook.hcl"), []byte(text), 0o600)
}

// recordable returns the inventory with only the site's variables that this run has a use for.
// The others may be the secrets of other runbooks, and so may Terraform's environment.
func recordable(world *config.World) (journal.Data, error) {
	site := inventory.Inventory{Path: world.Inventory.Path, Hosts: slices.Clone(world.Inventory.Hosts), Vars: inventory.Values{}, Declared: world.Inventory.Declared}
	for i, host := range site.Hosts {
		if host.ProxyCommand != "" { // a command line, which may have a password in it
			site.Hosts[i].ProxyCommand = secret.Mask
		}
		if host.Import != nil { // it has only the variables that the runbooks name
			site.Hosts[i].Vars = config.Masked(host.Vars)
		}
	}
	for name, value := range world.Inventory.Vars {
		if declared, sensitive := world.Declares(name); sensitive || declared && world.HoldsSecret(value) {
			site.Vars[name] = cty.StringVal(secret.Mask)
		} else if declared {
			site.Vars[name] = value
		}
	}
	for _, root := range world.Inventory.Terraform {
		root.Env = maps.Clone(root.Env)
		for name := range root.Env {
			root.Env[name] = secret.Mask
		}
		site.Terraform = append(site.Terraform, root)
	}
	return json.Marshal(&site)
}
