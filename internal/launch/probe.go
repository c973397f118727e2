package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/remote"
)

// Probed is a host, and how far it lets a run come.
type Probed struct {
	inventory.Host
	remote.Probe
}

// Probe tries the hosts and groups that are named, side by side, and returns them in inventory
// order. It is no run: it leaves no record, and trusts no key. It may ask for a password.
// notice is told of each part of the inventory that could not be read, and of a login that stalls.
func (e Env) Probe(ctx context.Context, inventoryPath string, names []string, parallel int, notice func(text string)) ([]Probed, error) {
	loader := e.Loader()
	inv, diags := loader.Inventory(inventoryPath)
	if err := Mistakes(loader, diags); err != nil {
		return nil, err
	} else if inv.Path == "" {
		return nil, fmt.Errorf("there is no %s here; name another with -i, or have `belay init` write one", config.DefaultInventory)
	}
	for _, text := range inv.Notices {
		notice(text)
	}
	hosts, unknown := inv.Expand(names)
	if len(unknown) > 0 {
		return nil, UnknownHost(inv, unknown[0])
	}
	if inv.Sort(hosts); len(hosts) == 0 {
		return nil, fmt.Errorf("%s has no hosts yet", inv.Path)
	} else if hosts[0] == step.Local {
		return nil, errors.New(`"local" is this machine, which is not reached by SSH`)
	}
	first := hosts[0]
	hosts = slices.DeleteFunc(hosts, func(name string) bool {
		host, _ := inv.Host(name)
		return targetOf(inv, host).Local
	})
	if len(hosts) == 0 {
		return nil, fmt.Errorf("%q is this machine, which is not reached by SSH", first)
	}

	options := e.sshOptions()
	options.AcceptNew, options.DeclineNew = false, true
	options.OnNotice = func(host, text string) { notice(host + ": " + text) }
	pool := remote.NewPool(options)
	defer pool.Abandon()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // there is no step to finish, so the first Ctrl-C ends it
		select {
		case <-e.Stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	found := make([]Probed, len(hosts))
	var probes errgroup.Group
	probes.SetLimit(parallel)
	for i, name := range hosts {
		probes.Go(func() error {
			host, _ := inv.Host(name)
			found[i] = Probed{host, pool.Probe(ctx, targetOf(inv, host), host.Sudo)}
			return ctx.Err()
		})
	}
	return found, probes.Wait()
}

// UnknownHost is the error for a name on the command line that the inventory lacks.
func UnknownHost(inv *inventory.Inventory, name string) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("the inventory has no host or group %q. %s", name, config.Suggest(name, inv.Names()))))
}
