package belaytest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// Kill calls start as if belay were killed right after the given number of journal events. The
// journal then ends there and no further write starts, while those that had been sent take effect.
//
// It returns an operator who knows what became of each write, for the run to be resumed with.
func (s *Site) Kill(events int, start func() *Outcome) (killed *Outcome, witness func(prompt.Question) string) {
	return s.KillAfter(events, func(journal.Event) bool { return true }, start)
}

// KillAfter is [Site.Kill] where only some events count.
func (s *Site) KillAfter(events int, counts func(journal.Event) bool, start func() *Outcome) (killed *Outcome, witness func(prompt.Question) string) {
	saved := *s
	defer func() { *s = saved }()
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()

	disk := &dyingDisk{counts: counts}
	disk.left.Store(int64(events))
	inFlight, sent := map[string]bool{}, map[string]bool{}
	s.Context = ctx
	s.Disk = func(file journal.File) journal.File {
		disk.File = file
		return disk
	}
	s.Observe = func(e journal.Event) {
		switch body := e.Body.(type) {
		case *journal.WriteStarted:
			inFlight[lostWrite(e, body.Name)] = true
		case *journal.Call:
			if write := lostWrite(e, body.Name); inFlight[write] {
				delete(inFlight, write)
				sent[write] = sent[write] || !body.NotStarted
			}
		}
		if disk.dead() && len(inFlight) == 0 {
			cancel()
		}
	}
	killed = start()
	return killed, func(q prompt.Question) string {
		for write, happened := range sent {
			if strings.HasPrefix(q.Context, write) {
				return map[bool]string{true: journal.OutcomeDone, false: journal.OutcomeRedo}[happened]
			}
		}
		if saved.Answer == nil {
			s.t.Errorf("unexpected question: %s\n%s", q.Context, q.Text)
			return q.Choices[len(q.Choices)-1]
		}
		return saved.Answer(q)
	}
}

// lostWrite returns how the question about a write's outcome begins.
func lostWrite(e journal.Event, name journal.Text) string {
	return fmt.Sprintf("%s: the outcome of %q", e.Key, name)
}

var errKilled = errors.New("belay was killed")

// dyingDisk takes so many events, and then nothing.
type dyingDisk struct {
	journal.File
	counts func(journal.Event) bool
	left   atomic.Int64
}

func (d *dyingDisk) dead() bool { return d.left.Load() <= 0 }

func (d *dyingDisk) Write(event []byte) (int, error) {
	if d.dead() {
		return 0, errKilled
	}
	var e journal.Event
	if err := e.UnmarshalJSON(event); err != nil {
		return 0, err
	} else if d.counts(e) {
		d.left.Add(-1)
	}
	return d.File.Write(event)
}

// Sync leaves the file alone, which is quicker: killing a process loses nothing that it wrote.
func (d *dyingDisk) Sync() error {
	if d.dead() {
		return errKilled
	}
	return nil
}
