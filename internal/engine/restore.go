package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
)

// SecretOutputs tells, without storing them, whether a step's outputs are those that it had before.
type SecretOutputs interface {
	Keep(key journal.Key, outputs []byte) error
	Same(key journal.Key, outputs []byte) bool
}

// keepSecretOutputs notes what a sensitive step has read, which a later process must read again.
func (w *work) keepSecretOutputs() error {
	r := w.engine
	if !w.Sensitive || w.block == nil || r.planning || r.SecretOutputs == nil || !r.World.Secrets.Contains(string(w.outputs)) {
		return nil
	}
	return r.SecretOutputs.Keep(w.key, w.outputs)
}

// readAgain returns the outputs of a step that only read, unless they have changed.
func (w *work) readAgain(ctx context.Context, d *door.Door) json.RawMessage {
	r := w.engine
	found, err := w.look(ctx, d, false)
	if err != nil || !found.Satisfied() {
		return nil
	} else if !w.Sensitive || r.Rules == 0 {
		return found.Outputs
	}
	same, _ := d.Condition("the outputs are as they were", func() (bool, error) { return r.SecretOutputs.Same(w.key, found.Outputs), nil })
	if !same {
		r.World.Notice("", fmt.Sprintf("%s now reads another secret than before, so no step can use it; if the new one is right, add --new-secret %s",
			w.key, step.Quote(w.key.Step)))
		return nil
	}
	return found.Outputs
}

// restore takes a finished step's result from the history.
func (w *work) restore(ctx context.Context, past journal.Attempt) {
	if past.Finished == nil {
		w.setResult(journal.Skipped, nil, false)
		return
	}
	w.outputs, w.masked = past.Finished.Outputs, past.OutputsMasked
	if past.Secretive {
		var err error
		if w.job, err = w.prepare(); err == nil { // which makes its secret arguments known again
			w.recall(ctx, past)
		}
	}
	w.setResult(past.Finished.Status, w.outputs, w.masked)
}

// recall takes outputs that were too secret to record from where they came: it reads again what
// was read, and collects again what a change printed. A secret that is gone cannot be masked.
func (w *work) recall(ctx context.Context, past journal.Attempt) {
	r := w.engine
	if !w.masked {
		return
	}
	opening := w.door(w.key.Host)
	opening.Quiet, opening.Review = true, &past
	d := r.World.Open(journal.Lane{Key: w.key, Phase: "recall"}, opening)
	var outputs json.RawMessage
	if past.Applied == nil {
		outputs = w.readAgain(ctx, d)
	} else if past.Withheld && len(past.Writes) > 0 && !past.PlanMasked && r.survey == nil && r.Rules > 0 {
		outputs, _ = d.Apply(ctx, w.Task.Task, past.Intent.Plan) // with an error there are none
	}
	if outputs != nil {
		w.outputs, w.masked = outputs, false
	} else if past.Withheld && r.World.Secrets.Lose() {
		r.World.Notice("", "the secret output of "+w.key.String()+" is gone, so it cannot be masked; what commands print is hidden from here on")
	}
}
