package shell

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Command starts a Shell from any login shell, fish and csh included.
const Command = "exec sh"

//go:embed prelude.sh
var prelude string

// Shell is an sh that reads requests. It answers one at a time.
type Shell struct {
	*Pipe

	// Group is the process group that the shell and its children are in.
	Group int
	// PID differs from Group under sudo.
	PID  int
	Root bool
	// Capable reports whether the host has what jobs need: flock, setsid and Linux's /proc.
	Capable bool
	// These report that sudo has put itself into a stream, which it does only to log it.
	InputLogged, OutputLogged bool
}

// Open greets the sh in p, which it takes charge of.
func Open(ctx context.Context, p *Pipe) (*Shell, error) {
	s := &Shell{Pipe: p}
	if err := s.greet(ctx); err != nil {
		s.stop()
		return nil, err
	}
	s.Group = s.PID
	return s, nil
}

func (s *Shell) greet(ctx context.Context) error {
	x := s.Ask(Compact(prelude)+"hello", io.Discard, io.Discard)
	var said excerpt
	x.overhear = &said
	reply, err := x.Wait(ctx)
	if errors.Is(err, ErrGone) && said.String() != "" {
		return fmt.Errorf("%w: %w", err, &step.Problem{
			Reason: "the login worked, but sh did not start",
			Output: said.String(),
			Fix:    "check that the account has a shell, no forced command and no expired password",
		})
	}
	if err != nil {
		return err
	}
	var uid string
	if _, err := fmt.Sscan(reply.Header, &s.PID, &s.Capable, &uid); err != nil || s.PID < 2 {
		return fmt.Errorf("the host's sh introduced itself as %q; belay needs a POSIX sh", reply.Header)
	}
	s.Root = uid == "uid=0"
	return nil
}

// Tell sends a request that has no reply. It may be called during an exchange. While the shell is
// far behind with its input the request is dropped, so it suits only what is said repeatedly.
func (s *Shell) Tell(script string) {
	select {
	case s.input <- request(script):
	default:
	}
}

// request wraps script in braces. A shell runs a bare line that a lost link has cut short, and
// `rm /a/b/c` may arrive as `rm /a/b`; half a group is a syntax error.
func request(script string) []byte { return []byte("{ " + script + "\n}\n") }

// Ask sends a request that replies by calling the function frame twice. What it prints between
// the calls goes to stdout and stderr, during [Exchange.Wait].
func (s *Shell) Ask(script string, stdout, stderr io.Writer) *Exchange {
	mark := rand.Text()
	// If the shell is gone, Wait says so.
	_ = s.queue(request("b_mark=" + mark + "\n" + script))
	return &Exchange{pipe: s.Pipe, stdout: newFrame(mark, stdout), stderr: newFrame(mark, stderr), overhear: io.Discard}
}

// Exchange is a request whose reply is awaited. A shell whose exchange is given up must be closed.
type Exchange struct {
	// Patience, if set, is the longest silence before the shell counts as gone.
	Patience time.Duration

	pipe           *Pipe
	stdout, stderr *frame
	overhear       io.Writer
}

// Reply holds the arguments of the two calls of frame.
type Reply struct{ Header, Trailer string }

// Wait reads until the reply is whole. If ctx ends first, it may be called again.
func (x *Exchange) Wait(ctx context.Context) (Reply, error) {
	if err := x.read(ctx, func() bool { return x.stdout.ended() && x.stderr.ended() }); err != nil {
		return Reply{}, err
	}
	return Reply{x.stdout.header.String(), x.stdout.trailer.String()}, nil
}

// Begun reads until the reply has begun. The shell has then read the whole request, and what is
// written next goes to the programs that the request runs.
func (x *Exchange) Begun(ctx context.Context) error { return x.read(ctx, x.stdout.begun) }

func (x *Exchange) read(ctx context.Context, enough func() bool) error {
	for !enough() {
		var silence <-chan time.Time
		if x.Patience > 0 {
			silence = time.After(x.Patience)
		}
		select {
		case c := <-x.pipe.output:
			_, _ = x.overhear.Write(c.data)
			to := x.stdout
			if c.stderr {
				to = x.stderr
			}
			if err := to.feed(c.data); err != nil {
				return err
			}
		case <-silence:
			return ErrGone
		case <-x.pipe.done:
			return ErrGone
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Compact removes the comments and indentation of a script that has neither within quotes.
// Some shells read their input a byte at a time.
func Compact(script string) string {
	var b strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, "\t\n"); !strings.HasPrefix(line, "#") {
			b.WriteString(line)
		}
	}
	return b.String()
}
