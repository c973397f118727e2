package launch

import (
	"context"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
)

// Look runs a runbook of one check on hosts that no file lists yet, and returns how the check
// ended on each. With an error, nothing has run.
func (e Env) Look(ctx context.Context, name, runbook string, inv *inventory.Inventory, control Control) (map[string]*journal.CheckFinished, Result, error) {
	ends, observe := map[string]*journal.CheckFinished{}, e.Observe
	e.Observe = func(event journal.Event) {
		if end, ok := event.Body.(*journal.CheckFinished); ok {
			ends[end.On] = end
		}
		observe(event)
	}
	inv.Index()
	path, loader := config.BuiltinPrefix+name, e.Loader()
	loader.Recorded = map[string]string{path: runbook}
	p := &prepared{world: &config.World{Loader: loader, Inventory: inv}}
	rb, diags := loader.Runbook(path)
	p.runbook = rb
	if err := e.prepare(ctx, p, nil, diags); err != nil {
		return nil, Result{}, err
	}
	proc, err := e.create(p, journal.RunStarted{Mode: journal.ModeRun})
	if err != nil {
		return nil, Result{}, err
	}
	return ends, proc.drive(ctx, control), nil
}
