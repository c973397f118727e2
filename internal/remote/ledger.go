package remote

import (
	"fmt"
	"regexp"
	"slices"
)

// Forgotten jobs are removed in batches, because each removal starts a process. Their output takes
// up memory on the host meanwhile, and /run/lock holds only 5 MB.
const (
	batchJobs  = 24
	batchBytes = 128 << 10
)

// ledger is the jobs that a side has files for. The lease's guard protects it.
type ledger struct {
	outstanding map[string]bool // not forgotten; true once a Run has had the ticket
	forgotten   []string
	stored      int // bytes of output since the last removal

	issued  bool // a ticket
	visited bool // there may be files on the host
	left    bool
}

// A job's name starts with its side's letter. It becomes a file name, and may come from a journal.
var jobName = regexp.MustCompile(`^[us]-[a-z0-9]+$`)

func (s *side) letter() string {
	if s.sudo {
		return "s"
	}
	return "u"
}

// owner returns the side that issued a ticket.
func (m *machine) owner(t Ticket) (*side, error) {
	switch {
	case !jobName.MatchString(t.Job):
		return nil, fmt.Errorf("%q is not the name of a job", t.Job)
	case t.Job[:1] == m.root.letter():
		return m.root, nil
	}
	return m.plain, nil
}

func (s *side) issue() string {
	job := s.letter() + "-" + newID()
	s.track(job, false)
	return job
}

// track notes that a job is outstanding, and reports whether it was already in use.
func (s *side) track(job string, used bool) (before bool) {
	s.guard.Lock()
	defer s.guard.Unlock()
	if s.outstanding == nil {
		s.outstanding = map[string]bool{}
	}
	before = s.outstanding[job]
	s.outstanding[job], s.issued = used, true
	return before
}

// Forget implements [Machine].
func (m *machine) Forget(t Ticket) {
	s, err := m.owner(t)
	if err != nil {
		return // no job, so no files
	}
	s.guard.Lock()
	defer s.guard.Unlock()
	delete(s.outstanding, t.Job)
	s.forgotten, s.visited = append(s.forgotten, t.Job), true
}

func (s *side) noteStored(bytes int) {
	s.guard.Lock()
	defer s.guard.Unlock()
	s.stored += bytes
}

// due returns the forgotten jobs if it is time to remove them.
func (s *side) due() []string {
	s.guard.Lock()
	defer s.guard.Unlock()
	if len(s.forgotten) < batchJobs && s.stored < batchBytes {
		return nil
	}
	return slices.Clone(s.forgotten)
}

func (s *side) removed(jobs []string) {
	if len(jobs) == 0 {
		return
	}
	s.guard.Lock()
	defer s.guard.Unlock()
	s.forgotten = slices.DeleteFunc(s.forgotten, func(job string) bool { return slices.Contains(jobs, job) })
	s.stored = 0
}
