package door

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

var errUnfinished = errors.New("the step did not come to its last write")

// UnmatchedError reports writes on the record that the kind no longer asks for by their ids. What
// it asks for instead may be the same changes.
type UnmatchedError struct{ Writes []journal.Text }

func (e *UnmatchedError) Error() string {
	return fmt.Sprintf("%v: the step was under way, and this build of belay cannot match its writes %s",
		step.ErrOutcomeUnknown, strings.Trim(fmt.Sprintf("%q", e.Writes), "[]"))
}

func (e *UnmatchedError) Unwrap() error { return step.ErrOutcomeUnknown }

// recorded returns the writes that the door's attempt has begun.
func (d *Door) recorded() map[journal.Text]journal.Write {
	if d.opts.Review != nil {
		return d.opts.Review.Writes
	}
	return d.world.History.Attempt(d.lane.Key).Writes
}

// past returns what the history knows of a write.
func (d *Door) past(id string) (journal.Write, bool, error) {
	switch {
	case d.halt != nil:
		return journal.Write{}, false, d.halt
	case d.named[id] || id == "":
		return journal.Write{}, false, fmt.Errorf("the kind has a fault: it gives two writes the name %q", id)
	case d.named == nil:
		d.named = map[string]bool{}
	}
	d.named[id] = true
	writes := d.recorded()
	if past, known := writes[journal.Text(id)]; known {
		return past, true, nil
	}
	if masked := d.world.Secrets.Mask(id); writes[journal.Text(masked)].NameMasked && !d.named[masked] {
		d.named[masked] = true
		return writes[journal.Text(masked)], true, nil
	}
	if d.halt = d.unmatched(); d.opts.Review != nil {
		d.halt = errUnfinished
	}
	return journal.Write{}, false, d.halt
}

// unmatched returns an error if the kind has passed over writes whose ids may have changed.
func (d *Door) unmatched() error {
	var left []journal.Text
	for id, write := range d.recorded() {
		if !d.named[string(id)] && write.On != "" && (write.Version != d.world.Version || write.NameMasked) {
			left = append(left, id)
		}
	}
	if len(left) == 0 {
		return nil
	}
	slices.Sort(left)
	return &UnmatchedError{left}
}
