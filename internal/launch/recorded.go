package launch

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// recorded is what a journal says that its run was made from.
type recorded struct {
	started  journal.RunStarted
	setup    journal.Event
	inputs   []journal.Event
	finished journal.RunFinished // the zero value if its last process did not say
	last     time.Time           // of its last event
	// earlier is the run as it was each time that a resume replaced its setup.
	earlier []recorded
}

func (r *recorded) hadSecret(name string) bool {
	return slices.ContainsFunc(r.setup.Body.(*journal.Setup).Variables, func(v journal.Variable) bool { return v.Name == name && v.Sensitive })
}

// workDir returns the folder in which the run began.
func (r *recorded) workDir() string {
	if len(r.earlier) > 0 {
		r = &r.earlier[0]
	}
	return r.setup.Body.(*journal.Setup).Dir
}

func (r *recorded) add(e journal.Event) {
	r.last = e.Time
	switch body := e.Body.(type) {
	case *journal.RunStarted:
		r.started = *body
	case *journal.Setup:
		if r.setup.Body != nil {
			r.earlier = append(r.earlier, recorded{started: r.started, setup: r.setup, inputs: r.inputs})
		}
		r.setup = e
	case *journal.Input:
		r.inputs = append(r.inputs, e)
	case *journal.RunResumed:
		r.finished = journal.RunFinished{}
	case *journal.RunFinished:
		r.finished = *body
	}
}

// history folds a run's journal, and returns the number of its last event too. The run's secrets
// must be known by then. A damaged journal is refused: a lost line could be the only trace of a change.
func (e Env) history(id string, restore restorer) (history *journal.History, lastSeq int, err error) {
	history = new(journal.History)
	extent, err := e.Store.Read(id, func(event journal.Event) { history.Add(restore(event)) })
	if err == nil && len(extent.Damage) > 0 {
		err = fmt.Errorf("%s: %w; `belay show %s` shows the rest", e.Store.Path(id), extent.Damage[0], id)
	}
	return history, extent.LastSeq, err
}

// Recall makes known those secrets of a run that can be taken again without asking, so that text
// which is added to its record can be masked. What cannot be read is passed over.
func (e Env) Recall(record journal.Record) {
	r := new(recorded)
	_, _ = record.Read(r.add)
	if setup, ok := r.setup.Body.(*journal.Setup); ok {
		world := &config.World{Loader: e.Loader()}
		fresh, _ := world.Given(nil, nil)
		present, _ := e.presentInventory(world, setup, "")
		_, _ = retake(world, setup.Variables, fresh, present)
	}
}

// unreadableValue reports a variable whose recorded value is no JSON.
func unreadableValue(v journal.Variable, err error) *hcl.Diagnostic {
	return flagMistake("journal", "The value of %s cannot be read: %v.", v.Name, err)
}
