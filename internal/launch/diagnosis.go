package launch

import (
	"path/filepath"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/diagnosis"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
)

// onlyLooks reports whether the runbook has no step that could change anything.
func (p *prepared) onlyLooks() bool {
	for _, block := range p.runbook.Walk() {
		if s, ok := block.(*config.Step); ok && s.Kind.Bind(s.Kind.NewArgs()).Apply != nil {
			return false
		}
	}
	return true
}

// onlyReported reports whether a run failed by its check blocks alone, and has no step that
// could change anything.
func (p *prepared) onlyReported(outcome engine.Outcome) bool {
	stopped := slices.ContainsFunc(outcome.Obstacles, func(o engine.Obstacle) bool {
		return o.Step != "" || o.Check == "" && o.Cause == journal.CauseRunbook // a step, or an output
	})
	return outcome.Status == journal.RunFailed && len(outcome.Obstacles) > 0 && !stopped && p.onlyLooks()
}

// diagnose returns nil unless a run of checks alone has come to its end. It goes by what the
// journal holds, so a replay comes to the same.
func (p *prepared) diagnose(outcome engine.Outcome, sshConfig string) *journal.Diagnosis {
	if len(outcome.Checks) == 0 || !p.onlyReported(outcome) && (outcome.Status != journal.RunDone || !p.onlyLooks()) {
		return nil
	}
	blocks := map[string]*config.Check{}
	for address, block := range p.runbook.Walk() {
		if check, ok := block.(*config.Check); ok {
			blocks[address] = check
		}
	}
	looks := map[string]int{}
	for _, end := range outcome.Checks {
		looks[end.Name]++
	}
	results := make([]diagnosis.Result, len(outcome.Checks))
	for i, end := range outcome.Checks {
		host, _ := p.world.Inventory.Host(end.On)
		results[i] = diagnosis.Result{CheckFinished: end, About: end.On, Address: host.Address}
		// A kind with a group judges a whole cluster, and its host is only the one that was asked.
		switch block := blocks[end.Name]; {
		case block.Kind.Group != "" && host.Cluster != "":
			results[i].About = host.Cluster
		case block.Kind.Group != "" && looks[end.Name] == 1, end.On == step.Local:
			results[i].About = ""
		}
	}
	return diagnosis.Of(results, p.carried(sshConfig))
}

// carried returns the flags with which another command reaches the same hosts from the same folder.
func (p *prepared) carried(sshConfig string) (flags []diagnosis.Flag) {
	near := func(path string) string {
		if relative, err := filepath.Rel(p.world.Dir, path); err == nil && filepath.IsLocal(relative) {
			return relative
		}
		return path
	}
	if p.world.Cluster != "" {
		flags = append(flags, diagnosis.Flag{Name: "--cluster", Value: p.world.Cluster})
	}
	if path := near(p.world.Inventory.Path); path != "" && path != config.DefaultInventory {
		flags = append(flags, diagnosis.Flag{Name: "-i", Value: path})
	}
	if sshConfig != "" {
		flags = append(flags, diagnosis.Flag{Name: "--ssh-config", Value: near(sshConfig)})
	}
	return flags
}
