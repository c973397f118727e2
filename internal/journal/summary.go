package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"
)

// Summary is a run in one line.
type Summary struct {
	ID       string    `json:"id"`
	Mode     Mode      `json:"mode,omitempty"`
	Runbook  string    `json:"runbook,omitempty"`
	Operator string    `json:"operator,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Last     time.Time `json:"last,omitzero"` // of the last event
	Status   RunStatus `json:"status"`
	Changes  bool      `json:"changes,omitempty"` // known only of a run that said how it ended
}

// Unfinished reports whether there is something to resume.
func (s Summary) Unfinished() bool {
	return s.Mode != ModePlan && slices.Contains([]RunStatus{RunFailed, RunPaused, RunInterrupted, RunKilled}, s.Status)
}

// List returns all runs, the oldest first.
func (s Store) List() ([]Summary, error) {
	ids, err := s.ids()
	if err != nil {
		return nil, err
	}
	runs := make([]Summary, len(ids))
	for i, id := range ids {
		runs[i] = s.Summary(id)
	}
	slices.SortStableFunc(runs, func(a, b Summary) int { return cmp.Compare(a.order(), b.order()) })
	return runs, nil
}

// order puts runs of one second in the order in which they started.
func (s Summary) order() int64 {
	if s.Started.IsZero() {
		return 0
	}
	return s.Started.UnixNano()
}

// Summary reads only the two ends of a run's journal.
func (s Store) Summary(id string) Summary {
	summary := Summary{ID: id, Status: RunUnreadable}
	file, err := os.Open(s.Path(id))
	if err != nil {
		return summary
	}
	defer file.Close() //nolint:errcheck // it was only read

	var first Event
	line, _ := bufio.NewReader(io.LimitReader(file, 1<<20)).ReadBytes('\n')
	if first.UnmarshalJSON(line) != nil {
		return summary
	}
	started, ok := first.Body.(*RunStarted)
	if !ok || started.Format > Format {
		return summary
	}
	summary.Mode, summary.Runbook, summary.Operator = started.Mode, started.Runbook, started.Operator
	summary.Started, summary.Last = first.Time, first.Time

	summary.Status = RunKilled
	if last, ok := lastEvent(file); ok {
		summary.Last = last.Time
		if finished, ok := last.Body.(*RunFinished); ok {
			summary.Status, summary.Changes = finished.Status, finished.Changes
			return summary
		}
	}
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		summary.Status = RunRunning
	}
	return summary
}

// lastEvent reads backwards, in growing pieces, to the last line that is whole.
func lastEvent(file *os.File) (Event, bool) {
	info, err := file.Stat()
	if err != nil {
		return Event{}, false
	}
	for length := int64(4096); length <= maxLine; length *= 8 {
		offset := max(0, info.Size()-length)
		tail := make([]byte, info.Size()-offset)
		if _, err := file.ReadAt(tail, offset); err != nil {
			break
		}
		for _, line := range slices.Backward(bytes.Split(tail, []byte("\n"))) {
			var event Event
			if event.UnmarshalJSON(line) == nil {
				return event, true
			}
		}
		if offset == 0 {
			break
		}
	}
	return Event{}, false
}
