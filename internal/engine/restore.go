package engine

import (
	"context"
	"encoding/json"

	"github.com/belay-run/belay/internal/journal"
)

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
		if found, err := w.look(ctx, d, false); err == nil && found.Satisfied() {
			outputs = found.Outputs
		}
	} else if past.Withheld && len(past.Writes) > 0 && !past.PlanMasked && r.survey == nil && r.Rules > 0 {
		outputs, _ = d.Apply(ctx, w.Task.Task, past.Intent.Plan) // with an error there are none
	}
	if outputs != nil {
		w.outputs, w.masked = outputs, false
	} else if past.Withheld && r.World.Secrets.Lose() {
		r.World.Notice("", "the secret output of "+w.key.String()+" is gone, so it cannot be masked; what commands print is hidden from here on")
	}
}
