package engine

import "github.com/belay-run/belay/internal/journal"

// danger is what a group says is unsafe from its first change until its end.
type danger struct {
	key  journal.Key
	text string
}

// raise puts on the record the dangers of the groups around a change that is about to be made.
func (r *run) raise(dangers []danger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range dangers {
		if !r.history.InDanger(d.key) {
			r.record(journal.Lane{Key: d.key}, &journal.Danger{Text: journal.Text(d.text)})
		}
	}
}

// lift records that a group has come to its end.
func (r *run) lift(key journal.Key) {
	if r.history.InDanger(key) {
		r.record(journal.Lane{Key: key}, &journal.Danger{Over: true})
	}
}
