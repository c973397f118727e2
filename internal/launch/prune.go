package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// Pruner removes old runs, with what they have kept on hosts.
type Pruner struct {
	env       Env
	inventory string
	// Runs that had the same hosts share connections, passwords, and what is known to be down.
	pools map[string]*remote.Pool
}

// Pruner returns one that reaches hosts as each run did, or as the given inventory says.
func (e Env) Pruner(inventory string) *Pruner {
	return &Pruner{env: e, inventory: inventory, pools: map[string]*remote.Pool{}}
}

// Remove deletes a run. If a host cannot be cleared, the run stays to say what is there.
func (p *Pruner) Remove(ctx context.Context, run journal.Old) error {
	return p.env.Store.Remove(run, func() error {
		if len(run.Elsewhere) == 0 {
			return nil
		}
		machine, err := p.machines(run.ID)
		if err != nil {
			return err
		}
		var failures error
		for _, folder := range run.Elsewhere {
			m, err := machine(folder.Host)
			if err == nil {
				err = door.RemoveFolders(ctx, m, folder.Sudo, run.ID)
			}
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s stays on %s: %w", folder.Path, folder.Host, err))
			}
		}
		return failures
	})
}

func (p *Pruner) machines(id string) (func(host string) (remote.Machine, error), error) {
	r := new(recorded)
	if _, err := p.env.Store.Read(id, r.add); err != nil {
		return nil, err
	}
	setup, ok := r.setup.Body.(*journal.Setup)
	if !ok {
		return nil, errors.New("its inventory is not on the record")
	}
	e := p.env.inherit(r)
	world := &config.World{Loader: e.Loader()}
	present, diags := e.presentInventory(world, setup, p.inventory)
	if err := Mistakes(world.Loader, diags); err != nil {
		return nil, err
	} else if p.inventory != "" {
		world.Inventory = present
	} else if err := reviveInventory(world, setup.Inventory, present, false); err != nil {
		return nil, err
	}

	hosts, _ := json.Marshal(world.Inventory.Hosts) // it has been through JSON
	site := e.SSH.SSHConfig + string(hosts)
	if p.pools[site] == nil {
		p.pools[site] = remote.NewPool(e.sshOptions())
		p.pools[site].RememberFailures()
	}
	return func(host string) (remote.Machine, error) {
		if _, known := world.Inventory.Host(host); !known {
			return nil, errors.New("the inventory has no such host")
		}
		return p.pools[site].Machine(e.target(world.Inventory, host, "")), nil
	}, nil
}

// Close drops the connections.
func (p *Pruner) Close() {
	for _, pool := range p.pools {
		pool.Abandon()
	}
}
