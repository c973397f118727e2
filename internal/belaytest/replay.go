package belaytest

import (
	"context"
	"testing"

	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/replay"
	"github.com/belay-run/belay/internal/secret"
)

// WhatIf replays a run with another runbook, given as for [Site.Run], or with "" as it was.
func (s *Site) WhatIf(run *Outcome, runbook string, vars ...string) replay.Verdict {
	s.t.Helper()
	recording, err := replay.Load(s.Store().Record(run.ID))
	if err != nil {
		s.t.Fatal(err)
	}
	// It is given no way to any host.
	env := launch.Env{Store: s.Store(), Dir: s.Dir, Version: s.Version, Kinds: s.Kinds, Secrets: new(secret.Set)}
	verdict, err := env.Replay(context.WithoutCancel(s.t.Context()), recording, launch.Sources{Runbook: s.runbook("what-if.hcl", runbook), Vars: vars})
	if err != nil {
		s.t.Fatalf("replay: %v\n%s", err, run.Screen)
	}
	return verdict
}

// mustReplay holds every run of every test to its record.
func (s *Site) mustReplay(run *Outcome) {
	s.t.Helper()
	if _, timed := s.t.(*testing.B); timed || s.NoReplay {
		return
	}
	for _, d := range s.WhatIf(run, "").Differences {
		s.t.Errorf("the run does not replay: %s %s: %s\n%s", d.Key, d.Check, d.Text, run.Screen)
	}
}
