package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Old is a run that is old enough to be pruned, and what would become of it.
type Old struct {
	Summary
	// Stays says why the run must stay. It is empty if it may go.
	Stays string `json:"stays,omitempty"`
	// Backups are on this machine, and Elsewhere on hosts.
	Backups   []Backup `json:"backups,omitempty"`
	Elsewhere []Folder `json:"elsewhere,omitempty"`

	lastSeq int
}

// Backup is a file that a run has kept on this machine.
type Backup struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// Folder is where a run has kept files outside belay's home.
type Folder struct {
	Host string `json:"host"`
	Path string `json:"path"`
	Sudo bool   `json:"sudo,omitempty"`
}

// keptDir returns the folder that a kind is given for a run's backups on this machine.
func (s Store) keptDir(id string) string { return filepath.Join(s.Home(), "kept", id) }

// OlderThan returns the runs whose last event came before a time, and those whose age is unknown.
// It removes nothing.
func (s Store) OlderThan(cutoff time.Time) ([]Old, error) {
	runs, err := s.List()
	if err != nil {
		return nil, err
	}
	needed, err := s.needed(runs)
	if err != nil {
		return nil, err
	}
	var old []Old
	for _, run := range runs {
		if run.Last.Before(cutoff) {
			old = append(old, Old{Summary: run, Stays: needed[run.ID]})
		}
	}
	inParallel(len(old), func(i int) {
		if run := &old[i]; run.Stays == "" {
			if err := s.survey(run); err != nil {
				*run = Old{Summary: run.Summary, Stays: fmt.Sprintf("it cannot be read in full: %v", err)}
			}
		}
	})
	return old, nil
}

// over reports whether a run is known to have ended for good.
func (s Summary) over() bool {
	return s.Status == RunDone || s.Status == RunRolledBack || s.Status == RunPartlyRolledBack || s.Reported || s.Mode == ModePlan && s.stopped()
}

// needed returns, by id, why runs must stay.
func (s Store) needed(runs []Summary) (map[string]string, error) {
	needed, open := map[string]string{}, map[string]bool{}
	for _, run := range runs {
		if open[run.ID] = !run.over(); !open[run.ID] {
			continue
		}
		unreadable := run.Status == RunUnreadable
		if needed[run.ID] = "it is unfinished"; unreadable {
			needed[run.ID] = "it cannot be read"
		}
		// Such as a restore, from the snapshot that an earlier run took.
		const kept = "/kept/"
		_, err := s.search(run.ID, []byte(kept), func(before, line []byte) bool {
			rest := line[len(before)+len(kept):]
			if end := bytes.IndexAny(rest, `/"\ `); end > 0 && needed[string(rest[:end])] == "" {
				needed[string(rest[:end])] = "the unfinished run " + run.ID + " refers to its backups"
			}
			return false
		})
		if err != nil && !unreadable { // of such a run, what can be found counts
			return nil, err
		}
	}
	for _, run := range runs {
		if open[run.ID] && run.Undoes != "" {
			needed[run.Undoes] = "its rollback " + run.ID + " is unfinished"
		} else if open[run.Rollback] {
			needed[run.ID] = "its rollback " + run.Rollback + " is unfinished"
		}
	}
	return needed, nil
}

// survey reads all of a run, and finds its backups.
func (s Store) survey(run *Old) error {
	kept := s.keptDir(run.ID)
	var last Event
	extent, err := s.Read(run.ID, func(e Event) {
		last = e
		if call, ok := e.Body.(*Call); ok && (call.Op == OpKeep || call.Op == OpUndoFolder && run.Mode != ModePlan) {
			folder := Folder{Host: call.On, Sudo: call.Sudo}
			here := json.Unmarshal(call.Response, &folder.Path) != nil || call.On == "local" && folder.Path == kept
			if !here && !slices.Contains(run.Elsewhere, folder) {
				run.Elsewhere = append(run.Elsewhere, folder)
			}
		}
	})
	switch {
	case err != nil:
		return err
	case len(extent.Damage) > 0:
		return extent.Damage[0]
	case !last.Time.Equal(run.Last):
		return errMovedOn
	}
	run.lastSeq = extent.LastSeq
	return filepath.WalkDir(kept, func(path string, entry fs.DirEntry, err error) error {
		if path == kept && errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			run.Backups = append(run.Backups, Backup{path, info.Size()})
		}
		return err
	})
}

var errMovedOn = errors.New("it has gone on since it was looked at")

// Remove deletes a run and its backups on this machine, if first succeeds. It holds the run's lock
// meanwhile, and refuses if a resume or a rollback has it, or has added to the journal since
// [Store.OlderThan].
func (s Store) Remove(run Old, first func() error) error {
	if run.Stays != "" {
		return errors.New(run.Stays)
	}
	file, err := openLocked(s.Path(run.ID), 0)
	if err != nil {
		return err
	}
	if last, ok := lastEvent(file.File); !ok || last.Seq != run.lastSeq {
		err = errMovedOn
	} else if err = first(); err == nil {
		err = os.RemoveAll(s.keptDir(run.ID))
	}
	if err == nil { // last, so that no backup is left that no run names
		err = os.RemoveAll(s.Dir(run.ID))
	}
	return errors.Join(err, file.Close())
}
