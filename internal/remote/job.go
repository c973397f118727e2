package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/shell"
)

const (
	// quickJob is how long the request that starts a job waits for its end. After that, it is polled.
	quickJob = 200 * time.Millisecond
	// storedOutput is how much of each stream a host stores.
	storedOutput = step.MaxOutput + 64<<10
	// drainTime is how long the output of a job that has ended may take to reach its files.
	drainTime = 5 * time.Second
	// doubtTime is how long a job must look dead. Its supervisor may just be starting.
	doubtTime = time.Second
)

var (
	errNoJobs  = errors.New("the host can no longer hold jobs")
	errWiped   = errors.New("the host has rebooted, or the run's folder on it was removed")
	errDied    = errors.New("the command was started, and what watched over it was killed before it ended")
	errRefused = errors.New("the run's folder on the host is full")
)

// job follows one change on a host, over as many connections as it takes. See scripts/job.sh.
type job struct {
	side   *side
	id     string
	token  string
	change change

	program string
	// sent is whether the job may have started. It is cleared only on proof.
	sent       bool
	generation string // of the shell that it was last sent to
	refusals   int

	out            *captures
	stdout, stderr jobStream
	state          words
	began          bool
	deadSince      time.Time
	endedAt        time.Time
}

// jobStream is a job's output file, as far as it has been read.
type jobStream struct {
	*shell.Until
	name    string
	capture *capture
	read    int
}

func (s *jobStream) Write(data []byte) (int, error) {
	s.read += len(data)
	return s.Until.Write(data)
}

func newJob(s *side, t Ticket, c change) *job {
	j := &job{side: s, id: t.Job, token: t.Token, change: c, out: newCaptures(c.live)}
	j.sent = s.track(t.Job, true) || t.Resumed
	j.stdout = jobStream{Until: shell.NewUntil(j.endMark(), &j.out.stdout), name: "o", capture: &j.out.stdout}
	j.stderr = jobStream{Until: shell.NewUntil(j.endMark(), &j.out.stderr), name: "e", capture: &j.out.stderr}
	return j
}

// endMark follows a job's output. End of file would not do: a child may hold the stream for ever.
// Its first byte is rare in text, so that little is held back from the live view.
func (j *job) endMark() string { return "\x1f" + j.id + "-end" }

func (j *job) run(ctx context.Context) (Outcome, error) {
	// Requests outlast the deadline by a little, to kill the job and see it die.
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(j.side.m.pool.life, cancel)()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			_ = pause(grace, killGrace)
		}
		cancel()
	})()

	err := j.follow(ctx, grace)
	j.side.noteStored(j.stdout.read + j.stderr.read)
	if err != nil {
		return j.out.outcome(0), err
	}
	status := j.state.value("x")
	code, err := strconv.Atoi(status)
	if err != nil {
		return j.out.outcome(0), unknown(fmt.Errorf("the host recorded %q as the exit status", status))
	}
	if killed := slices.Index(j.state, "t="); killed >= 0 && killed < slices.Index(j.state, "x="+status) {
		err = step.ErrTimeout
	}
	return j.out.outcome(code), err
}

// follow returns nil when the job has ended and its output has been read.
func (j *job) follow(ctx, grace context.Context) error {
	began, link := time.Now(), outage{m: j.side.m}
	for {
		if !j.sent && j.program == "" {
			var err error
			if j.program, err = j.change.prepare(ctx); err != nil {
				return err
			}
		}
		var verdict error
		err := j.visit(ctx, grace, func(sh *session) (err error) {
			if verdict = j.obstacle(ctx, sh.seat); verdict == nil {
				verdict, err = j.exchange(ctx, grace, sh)
			}
			if errors.Is(verdict, errWiped) {
				// Seats went with the folder, so their shells are about to be killed.
				j.side.retire(sh.seat.generation)
			}
			return err
		})
		switch {
		case err != nil:
			if err := j.recover(grace, &link, err); err != nil {
				return err
			}
			continue
		case verdict != nil:
			return verdict
		}
		link.end()
		if !j.sent {
			continue
		}
		if j.finished() {
			j.fetchTails(grace)
			return nil
		}
		if err := j.checkAlive(); err != nil {
			return err
		}
		// A poll is due sooner after the start, and at the deadline.
		interval := min(max(time.Since(began)/8, 30*time.Millisecond), 500*time.Millisecond)
		if pause(ctx, interval) != nil && pause(grace, 30*time.Millisecond) != nil {
			return j.givenUp(ctx)
		}
	}
}

func (j *job) visit(ctx, grace context.Context, f func(*session) error) error {
	if j.sent {
		ctx = grace
	}
	if _, err := j.side.m.side(ctx, j.side.sudo); err != nil {
		return err
	}
	return j.side.withSeat(ctx, f)
}

// obstacle returns why the job can be neither followed nor started from a seat.
func (j *job) obstacle(ctx context.Context, at *seat) error {
	switch {
	case j.sent && at.token != j.token:
		return unknown(errWiped)
	case j.sent:
		return nil
	case ctx.Err() != nil:
		return unreachable(ctx.Err())
	case at.busy != nil:
		return unreachable(at.busy)
	case j.refusals > 2, !at.leased && at.token != "":
		return unreachable(&step.Problem{Reason: errRefused.Error(), Fix: "free some space in /run on the host, and resume"})
	case !at.leased:
		return errNoJobs
	}
	// If the folder is a new one, a later process finds the ticket's token gone, which is safe.
	j.token = at.token
	return nil
}

// exchange starts the job or polls it. verdict ends the following; err is about the link.
func (j *job) exchange(ctx, grace context.Context, sh *session) (verdict, err error) {
	var reply shell.Reply
	if j.sent {
		reply, err = j.poll(ctx, grace, sh)
	} else {
		reply, err = j.start(ctx, grace, sh)
	}
	if err != nil {
		return nil, err
	}
	j.state = parseWords(reply.Header)
	j.began = j.began || j.state.value("p") != ""
	switch {
	case j.state.has("refused"):
		j.sent = false
		j.refusals++
		j.side.retire(j.generation)
	case j.state.has("absent") && (j.began || j.generation == sh.seat.generation):
		return unknown(errWiped), nil
	case j.state.has("absent"):
		// This shell unseated the one that the job was sent to before it looked.
		j.sent = false
	}
	return nil, nil
}

func (j *job) start(ctx, grace context.Context, sh *session) (shell.Reply, error) {
	// The host's own deadline is the later one. It is for when belay is not there.
	var limit int64
	if deadline, ok := ctx.Deadline(); ok {
		limit = max(1, seconds(time.Until(deadline)))
	}
	stale := j.side.due()
	j.sent, j.generation = true, sh.seat.generation
	x := j.side.ask(sh, fmt.Sprintf("forget %s\nstart %s %d %s %s",
		step.Quote(stale...), j.id, limit, step.Quote(j.program), step.Quote(j.endMark()),
	), &j.stdout, &j.stderr)

	reply, err := waitFor(grace, x, quickJob)
	if errors.Is(err, context.DeadlineExceeded) {
		sh.Tell("hurry " + j.id)
		reply, err = x.Wait(grace)
	}
	if err == nil {
		j.side.removed(stale)
	}
	return reply, err
}

func (j *job) poll(ctx, grace context.Context, sh *session) (shell.Reply, error) {
	script := fmt.Sprintf("report %s %d %d", j.id, j.stdout.read+1, j.stderr.read+1)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		script = fmt.Sprintf("expire \"$b_dir/%s\" 2>/dev/null\n%s", j.id, script)
	}
	return j.side.ask(sh, script, &j.stdout, &j.stderr).Wait(grace)
}

// recover waits before the next try after a failure to reach the job, or returns the error to give up with.
func (j *job) recover(grace context.Context, link *outage, cause error) error {
	if !j.sent {
		// Nothing has begun, so only a link that was cut just now is worth another try.
		if link.tries++; link.tries < maxTries && errors.Is(cause, shell.ErrGone) {
			return nil
		}
		return unreachable(cause)
	}
	if grace.Err() == nil && !untrusted(cause) && link.wait(grace) {
		return nil
	}
	return unknown(fmt.Errorf("%w: %w", ErrOutOfReach, cause))
}

func (j *job) givenUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return unknown(errors.New("the command is past its deadline, and does not die"))
	}
	return unknown(fmt.Errorf("the change goes on running on the host: %w", context.Canceled))
}

func (j *job) finished() bool {
	if j.state.value("x") == "" {
		return false
	}
	if j.endedAt.IsZero() {
		j.endedAt = time.Now()
	}
	drained := func(s *jobStream) bool { return j.whole(s) || j.state.has("tail="+s.name) }
	return drained(&j.stdout) && drained(&j.stderr) || time.Since(j.endedAt) > drainTime
}

// whole reports whether all of a stream has been read.
func (j *job) whole(s *jobStream) bool { return s.Found() || j.state.has("empty="+s.name) }

func (j *job) checkAlive() error {
	switch {
	case j.state.has("running"), j.state.value("x") != "":
		j.deadSince = time.Time{}
	case j.deadSince.IsZero():
		j.deadSince = time.Now()
	case time.Since(j.deadSince) > doubtTime:
		return unknown(errDied)
	}
	return nil
}

// fetchTails marks the streams whose end mark did not fit on the host, and reads how they ended if it can.
func (j *job) fetchTails(ctx context.Context) {
	if j.whole(&j.stdout) && j.whole(&j.stderr) {
		return
	}
	tails := newCaptures(nil)
	err := j.side.withSeat(ctx, func(sh *session) error {
		_, err := j.side.ask(sh, "tails "+j.id, &tails.stdout, &tails.stderr).Wait(ctx)
		return err
	})
	for stream, tail := range map[*jobStream][]byte{&j.stdout: tails.stdout.Head, &j.stderr: tails.stderr.Head} {
		if j.whole(stream) {
			continue
		}
		stream.capture.Cut, stream.capture.Tail = true, nil
		if tail, _, ended := bytes.Cut(tail, []byte(j.endMark())); ended && err == nil {
			stream.capture.Tail = tail
		}
	}
}

// outage is a time during which a job cannot be reached.
type outage struct {
	m     *machine
	since time.Time
	tries int
}

// wait pauses before the next try, and reports whether there should be one.
func (o *outage) wait(ctx context.Context) bool {
	if o.since.IsZero() {
		o.since, o.tries = time.Now(), 0
		o.m.notice("the link is lost; the change goes on, and belay is reconnecting")
		return true
	}
	o.tries++
	return time.Since(o.since) < o.m.pool.options.ReconnectFor &&
		pause(ctx, min(time.Duration(o.tries)*100*time.Millisecond, time.Second)) == nil
}

func (o *outage) end() {
	if !o.since.IsZero() {
		o.m.notice("reconnected")
	}
	o.since, o.tries = time.Time{}, 0
}
