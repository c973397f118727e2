package remote

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/shell"
)

// maxJobShells is how many requests about jobs a side makes at once. Each is brief.
const maxJobShells = 3

// places are where a run's folder may go. Memory comes first, because a job's output is stored
// unmasked, and /run/lock before /dev/shm, which logind empties when a user logs out.
var places = []string{"/run", "/run/lock", "/dev/shm", "/tmp", "/var/tmp"}

// lease is a side's hold on its host.
type lease struct {
	requests turns
	joining  turns
	renewal  sync.Once

	guard sync.Mutex
	// generation names the shells that may start jobs. It changes whenever a request may have
	// gone astray, and the next shell to join then unseats the others for good.
	generation string
	seated     []*session
	since      time.Time
	attached   bool // the host turned out to have no room or no tools for jobs
	ledger
}

func newLease() lease {
	return lease{requests: make(turns, maxJobShells), joining: make(turns, 1), generation: newID()}
}

func newID() string { return strings.ToLower(rand.Text()) }

// seat is what a shell found when it joined the run.
type seat struct {
	generation string
	token      string     // of the run's folder; empty if there is none
	leased     bool       // it may start jobs
	busy       *BusyError // why not, unless there is nowhere to write
}

// Claim implements [Machine].
func (m *machine) Claim(ctx context.Context, sudo bool) (ticket Ticket, err error) {
	err = repeat(func() error {
		s, err := m.side(ctx, sudo)
		if err != nil {
			return unreachable(err)
		}
		ticket, err = s.claim(ctx)
		return err
	})
	return ticket, err
}

func (s *side) claim(ctx context.Context) (Ticket, error) {
	at, attached := s.holding()
	if attached {
		return Ticket{}, nil
	}
	if at == nil {
		err := s.withSeat(ctx, func(sh *session) error {
			at = sh.seat
			return nil
		})
		if err != nil {
			return Ticket{}, unreachable(err)
		}
	}
	switch {
	case at.busy != nil:
		return Ticket{}, at.busy
	case !at.leased:
		return Ticket{}, nil
	}
	return Ticket{Job: s.issue(), Token: at.token}, nil
}

// holding returns the seat of a shell that is believed to hold the lease, if there is one.
func (s *side) holding() (at *seat, attached bool) {
	s.guard.Lock()
	defer s.guard.Unlock()
	s.seated = slices.DeleteFunc(s.seated, func(sh *session) bool { return sh.Gone() })
	for _, sh := range s.seated {
		if sh.seat.generation == s.generation {
			return sh.seat, false
		}
	}
	return nil, s.attached || s.m.target.Attached
}

// retire ends a generation, unless that has been done.
func (s *side) retire(generation string) {
	s.guard.Lock()
	defer s.guard.Unlock()
	if s.generation == generation {
		s.generation = newID()
	}
}

// withSeat calls f with a shell that has joined the run. If f fails, the shell is not used again.
func (s *side) withSeat(ctx context.Context, f func(*session) error) error {
	if err := s.requests.take(ctx); err != nil {
		return err
	}
	defer s.requests.give()
	sh, err := s.seatedShell(ctx)
	if err != nil {
		return err
	}
	if err := f(sh); err != nil {
		s.retire(sh.seat.generation)
		_ = sh.Close()
		return err
	}
	s.put(sh)
	return nil
}

func (s *side) seatedShell(ctx context.Context) (*session, error) {
	for {
		sh, err := s.take(ctx)
		if err != nil {
			return nil, err
		}
		if sh.seat == nil || !sh.seat.leased {
			if err := s.join(ctx, sh); err != nil {
				_ = sh.Close()
				return nil, err
			}
		}
		s.guard.Lock()
		current := sh.seat.generation == s.generation
		s.guard.Unlock()
		if current {
			return sh, nil
		}
		_ = sh.Close()
	}
}

// leaseNote is the content of a lease file, which runs of other versions read too.
type leaseNote struct {
	Run      string    `json:"run"`
	Runbook  string    `json:"runbook"`
	Operator string    `json:"operator"`
	Since    time.Time `json:"since"`
}

func (s *side) join(ctx context.Context, sh *session) error {
	if err := s.joining.take(ctx); err != nil {
		return err
	}
	defer s.joining.give()
	s.guard.Lock()
	at := &seat{generation: s.generation}
	if s.since.IsZero() || !s.issued {
		s.since = time.Now().UTC().Truncate(time.Second)
	}
	since, forgotten := s.since, strings.Join(s.forgotten, " ")
	s.visited = s.visited || sh.resident
	s.guard.Unlock()

	if !sh.resident {
		s.settle(sh, at, "flock or setsid is missing")
		return nil
	}
	o := s.m.pool.options
	note, err := json.Marshal(leaseNote{o.Run.RunID, o.Run.Runbook, o.Run.Operator, since})
	if err != nil {
		return err
	}
	holder := &newCaptures(nil).stdout
	reply, err := s.ask(sh, fmt.Sprintf("%sb_generation=%s b_me=%s b_about=%s b_patience=%d b_blocks=%d b_forgotten=%s\njoin %s",
		s.introduction(), at.generation, newID(), step.Quote(string(note)), seconds(o.Lease), storedOutput/512,
		step.Quote(forgotten), s.places(),
	), holder, io.Discard).Wait(ctx)
	if err != nil {
		return err
	}

	found := parseWords(reply.Header)
	at.token, at.leased = found.value("token"), found.has("leased")
	if text, held := strings.CutPrefix(string(holder.Head), "held"); held {
		at.busy = busyError(text)
	}
	if fs := found.value("fs"); at.leased && fs != "tmpfs" && fs != "ramfs" && o.HostDir == "" {
		s.m.noticeOnce("no folder in memory can be written, so the output of changes is kept on disk until the run ends")
	}
	if found.has("mortal") {
		s.m.noticeOnce("logind kills this user's processes at logout, so a lost link ends a running change; use sudo or log in as root")
	}
	obstacle := "no folder can be written"
	if o.HostDir != "" {
		obstacle = "BELAY_HOST_DIR names " + o.HostDir + ", which is no folder that can be written here"
	}
	s.settle(sh, at, obstacle)
	return nil
}

// settle records what a shell found. obstacle is why it has no lease, if nobody else has.
func (s *side) settle(sh *session, at *seat, obstacle string) {
	attached := !at.leased && at.busy == nil
	s.guard.Lock()
	sh.seat, s.attached = at, attached
	if at.leased {
		s.seated = append(s.seated, sh)
	}
	s.guard.Unlock()

	switch {
	case at.leased:
		s.renewal.Do(func() { go s.renew() })
	case attached && !s.m.target.Attached:
		s.m.noticeOnce(obstacle + ", so changes run attached: the host is not locked, and an interrupted change has an unknown outcome")
	}
}

func busyError(text string) *BusyError {
	note := leaseNote{Run: "unknown", Runbook: "an unknown runbook", Operator: "somebody"}
	_ = json.Unmarshal([]byte(text), &note) // the lease counts even if it cannot be read
	return &BusyError{Holder{RunID: note.Run, Runbook: note.Runbook, Operator: note.Operator}, note.Since}
}

// introduction defines the functions for jobs and leases, and the names that they go by. A folder
// belongs to a run, an inventory name and a side, and a lease keeps out only other runs.
func (s *side) introduction() string {
	run, host := s.m.pool.options.Run.RunID, sha256.Sum256([]byte(s.m.target.Name))
	name := fmt.Sprintf("belay.%s.%x%s", run, host[:6], s.letter())
	return fmt.Sprintf("%sb_run=%s b_name=%s\n", jobFunctions, step.Quote(run), step.Quote(name))
}

func (s *side) places() string {
	if dir := s.m.pool.options.HostDir; dir != "" {
		return step.Quote(dir)
	}
	return step.Quote(places...)
}

// ask makes a request that takes the host no time to speak of.
func (s *side) ask(sh *session, script string, stdout, stderr io.Writer) *shell.Exchange {
	x := sh.Ask(script, stdout, stderr)
	x.Patience = slowStart * s.m.pool.options.ConnectTimeout
	return x
}

// renew sends heartbeats for as long as the pool lasts. A lease that was lost with its link is taken
// again as soon as something else has reconnected.
func (s *side) renew() {
	life := s.m.pool.life
	var retaking sync.Mutex
	for pause(life, s.m.pool.options.Lease/4) == nil {
		at, attached := s.holding()
		s.guard.Lock()
		seated, left := slices.Clone(s.seated), s.left
		s.guard.Unlock()
		for _, sh := range seated {
			sh.Tell("beat")
		}
		if at == nil && !attached && !left && (s.m.host == nil || s.m.host.Connected()) && retaking.TryLock() {
			go func() {
				defer retaking.Unlock()
				_ = s.withSeat(life, func(*session) error { return nil }) // the next Claim reports a failure
			}()
		}
	}
}

// leave releases the lease and removes what the run no longer needs.
func (s *side) leave(ctx context.Context, sweep bool) error {
	s.guard.Lock()
	visited, forgotten, mode := s.visited, slices.Clone(s.forgotten), "tidy"
	if sweep {
		mode = "sweep"
	} else if len(s.outstanding) > 0 {
		// The folder's token is the proof that a ticket has not been used.
		mode = "keep"
	}
	s.left = true
	s.guard.Unlock()
	if !visited {
		return nil
	}
	// No shell joins after this one has left.
	if err := s.joining.take(ctx); err != nil {
		return err
	}
	return repeat(func() error {
		sh, err := s.take(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = sh.Close() }()
		if !sh.resident {
			return nil
		}
		script := fmt.Sprintf("%s{ locate %s && forget %s\nleave %s %[2]s\n} >/dev/null 2>&1\nframe\nframe",
			s.introduction(), s.places(), step.Quote(forgotten...), mode)
		_, err = sh.Ask(script, io.Discard, io.Discard).Wait(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("it does not answer")
		}
		return err
	})
}

// seconds rounds up.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// words is the header of a reply: flags, and pairs of the form key=value, in order.
type words []string

func parseWords(header string) words { return strings.Fields(header) }

func (w words) has(word string) bool { return slices.Contains(w, word) }

func (w words) value(key string) string {
	for _, word := range w {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return ""
}
