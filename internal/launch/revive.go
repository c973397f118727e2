package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

// reviveRun is [Env.revive] for the setup in force, whose secrets must be those that the run had.
func (e Env) reviveRun(ctx context.Context, r *recorded, req *Continuation) (*prepared, *fingerprints, error) {
	prints, err := e.fingerprints(r.started.ID)
	if err != nil {
		return nil, nil, err
	}
	p, err := e.revive(ctx, r, req.Sources, nil, prints.restorer(e.Secrets))
	if err != nil {
		return nil, nil, err
	}
	if err := sameSecrets(p, r, prints, req.NewSecrets); err != nil {
		return nil, nil, err
	}
	return p, prints, p.resolve(&req.Control)
}

// revive prepares a run as it was. Secrets are taken from known, or again from where they came. A
// runbook or an inventory in edits takes the place of the recorded one.
func (e Env) revive(ctx context.Context, r *recorded, edits Sources, known map[string]config.Given, restore restorer) (*prepared, error) {
	if r.setup.Body == nil {
		return nil, errors.New("the run was killed before it had begun, so nothing was done; start it again")
	}
	stored := r.setup.Body.(*journal.Setup)
	world := &config.World{Loader: e.Loader(), Cluster: stored.Cluster}
	p := &prepared{world: world, limit: stored.Limit, workDir: r.workDir()}
	e.knowSudoPassword()

	fresh, diags := world.Given(edits.VarFiles, edits.Vars)
	for _, v := range stored.Variables {
		if value, ok := known[v.Name]; ok && v.Sensitive {
			fresh[v.Name] = value
		}
	}
	present, more := e.presentInventory(world, stored, edits.Inventory)
	diags = append(diags, more...)
	given, more := retake(world, stored.Variables, fresh, present)
	diags = append(diags, more...)

	event := restore(r.setup)
	setup := event.Body.(*journal.Setup)
	if edits.Inventory != "" {
		world.Inventory = present
	} else if err := reviveInventory(world, setup.Inventory, present, edits.Runbook != ""); err != nil {
		return nil, err
	}
	diags = append(diags, reviveVariables(setup.Variables, given, fresh, edits.Runbook != "")...)

	ref := edits.Runbook
	if ref == "" {
		ref, world.Dir, world.Recorded = setup.Sources[0].Path, setup.Dir, map[string]string{}
		for _, source := range setup.Sources {
			if !event.Masked || !strings.Contains(string(source.Text), secret.MaskStart) {
				world.Recorded[source.Path] = string(source.Text)
			}
		}
		for _, input := range r.inputs {
			if input = restore(input); !input.Masked {
				p.inherit(*input.Body.(*journal.Input))
			}
		}
	}
	p.runbook, more = world.Runbook(ref)
	if p.runbook != nil { // an edited runbook may have dropped a variable
		maps.DeleteFunc(given, func(name string, _ config.Given) bool {
			_, named := fresh[name]
			return !named && !slices.ContainsFunc(p.runbook.Variables, func(v *config.Variable) bool { return v.Name == name })
		})
	}
	if err := e.prepare(ctx, p, given, append(diags, more...)); err != nil {
		return nil, err
	}
	if edits.Runbook != "" {
		return p, nil
	}
	return p, unchanged(world, stored.Sources)
}

// unchanged checks the files that had to be read again because they hold secrets.
func unchanged(world *config.World, sources []journal.Source) error {
	for _, source := range sources {
		_, fromRecord := world.Recorded[source.Path]
		if !fromRecord && world.Secrets.Mask(string(world.Text(source.Path))) != string(source.Text) {
			return fmt.Errorf("%s holds a secret, so it was read again, and it has changed since the run began; "+
				"put it back, or go on with it as it is now with --runbook %s", source.Path, sources[0].Path)
		}
	}
	return nil
}

// presentInventory reads the inventory as it is now: the one named, or else the run's own,
// which is then only a place to take secrets from and may well be gone.
func (e Env) presentInventory(world *config.World, setup *journal.Setup, named string) (*inventory.Inventory, hcl.Diagnostics) {
	if named != "" {
		return world.Loader.Inventory(named)
	}
	var stored inventory.Inventory
	if json.Unmarshal(setup.Inventory, &stored) == nil && stored.Path != "" {
		loader := e.Loader()
		loader.Dir = setup.Dir // where an Ansible inventory had its second group_vars
		if present, diags := loader.Inventory(stored.Path); !diags.HasErrors() {
			return present, nil
		}
	}
	return &inventory.Inventory{}, nil
}

// retake finds the values of the secret variables. Those that it cannot find are asked for later.
func retake(world *config.World, variables []journal.Variable, fresh map[string]config.Given, present *inventory.Inventory) (map[string]config.Given, hcl.Diagnostics) {
	given := map[string]config.Given{}
	var diags hcl.Diagnostics
	for _, v := range variables {
		if !v.Sensitive {
			continue
		}
		value, found := fresh[v.Name]
		stronger := found && value.From != config.FromEnvironment
		switch from := config.Origin(v.From); {
		case stronger:
		case from == config.FromFile:
			inFile, more := world.Given([]string{v.File}, nil)
			if value, found = inFile[v.Name]; !found {
				diags = append(diags, more...)
			}
		case from == config.FromInventory && !found && present != nil:
			value = config.Given{From: from}
			value.Value, found = present.Vars[v.Name]
		}
		if found {
			given[v.Name] = value
			world.ConcealGiven(v.Name, value)
		} else if config.Origin(v.From) != config.FromDefault {
			world.Require(v.Name) // its default, if it has one, is not what the run began with
		}
	}
	return given, diags
}

// reviveVariables adds the recorded values to given, and those of fresh that are for new variables.
func reviveVariables(variables []journal.Variable, given, fresh map[string]config.Given, edited bool) hcl.Diagnostics {
	var diags hcl.Diagnostics
	known := map[string]bool{}
	for _, v := range variables {
		known[v.Name] = true
		if v.Sensitive {
			continue
		}
		value, err := config.FromJSON(v.Value)
		if err != nil {
			diags = append(diags, unreadableValue(v, err))
		} else if offered, ok := fresh[v.Name]; ok && offered.From == config.FromFlag && !offered.Means(value) {
			diags = append(diags, flagMistake("--var", "The run began with %s = %s, and goes on with that. For another value, start a new run.", v.Name, config.Show(value)))
		}
		if from := config.Origin(v.From); from != config.FromDefault || !edited {
			given[v.Name] = config.Given{From: from, File: v.File, Value: value}
		}
	}
	for name, value := range fresh {
		if !known[name] && (edited || value.From == config.FromFlag) {
			given[name] = value
		}
	}
	return diags
}

// withLoginOf gives a host from Ansible the way in that the run had, as far as that was recorded.
// Ansible's configuration depends on the environment, which need not be the same now.
func withLoginOf(recorded, now inventory.Host) inventory.Host {
	if recorded.Import == nil || recorded.Unusable != "" || strings.Contains(recorded.User+recorded.IdentityFile+recorded.KnownHosts+recorded.ProxyJump, secret.MaskStart) {
		return now
	}
	if now.User != recorded.User { // they are another account's
		now.Password, now.SudoPassword = "", ""
	}
	now.User, now.IdentityFile, now.KnownHosts, now.ProxyJump, now.Sudo = recorded.User, recorded.IdentityFile, recorded.KnownHosts, recorded.ProxyJump, recorded.Sudo
	return now
}

func reviveInventory(world *config.World, data journal.Data, present *inventory.Inventory, edited bool) error {
	inv := new(inventory.Inventory)
	if err := json.Unmarshal(data, inv); err != nil {
		return fmt.Errorf("read the recorded inventory: %w", err)
	}
	vars := inventory.Values{}
	if edited {
		maps.Copy(vars, present.Vars)
	}
	for name, value := range inv.Vars {
		if !bytes.Contains(config.ToJSON(value), []byte(secret.MaskStart)) {
			vars[name] = value
		} else if now, found := present.Vars[name]; found {
			vars[name] = now
		}
	}
	inv.Vars, inv.Notify = vars, present.Notify
	for i, host := range inv.Hosts {
		if text, _ := json.Marshal(host); bytes.Contains(text, []byte(secret.MaskStart)) {
			now, found := present.Host(host.Name)
			if !found || now.Address != host.Address || now.Port != host.Port {
				return fmt.Errorf("the host %s has secrets, which must be read again from %s, and it is gone or has moved there; "+
					"name the inventory to go on with, with -i", host.Name, inv.Path)
			}
			if host.ProxyCommand != "" && now.ProxyCommand == "" {
				return fmt.Errorf("the ProxyCommand of %s must be read again from %s or Ansible's configuration, and it is gone there; "+
					"put it back, or name the inventory to go on with, with -i", host.Name, inv.Path)
			}
			inv.Hosts[i] = withLoginOf(host, now)
		} else if now, _ := present.Host(host.Name); host.Import != nil && now.Import != nil {
			host.Import.Lookup = now.Import.Lookup // for the variables that only an edited runbook names
			if now.Address == host.Address && now.Port == host.Port && now.User == host.User {
				inv.Hosts[i].Password, inv.Hosts[i].SudoPassword = now.Password, now.SudoPassword
			}
		}
	}
	for i, root := range inv.Terraform {
		now := slices.IndexFunc(present.Terraform, func(other step.Terraform) bool { return other.Name == root.Name && other.Dir == root.Dir })
		if len(root.Env) == 0 {
			continue
		} else if now < 0 {
			return fmt.Errorf("the env of the terraform block %q must be read again from %s, and the block is gone or has moved there; "+
				"name the inventory to go on with, with -i", root.Name, inv.Path)
		}
		inv.Terraform[i].Env = present.Terraform[now].Env
	}
	inv.Index()
	world.Inventory = inv
	return nil
}
