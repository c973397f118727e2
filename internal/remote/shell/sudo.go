package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// How sudo may turn a shell down for want of the right password.
var (
	ErrPasswordNeeded = errors.New("sudo needs a password")
	ErrWrongPassword  = errors.New("sudo refused the password")
)

// Elevate replaces the shell with one that runs as root. With an empty password, sudo is told not
// to ask for one. After an error the shell is closed.
//
// sudo takes the shell's place, so that no shell is left to read requests that were meant for
// root, or a password that sudo did not read.
func (s *Shell) Elevate(ctx context.Context, password string) error {
	err := s.elevate(ctx, password)
	if err != nil {
		s.stop()
	}
	return err
}

func (s *Shell) elevate(ctx context.Context, password string) error {
	before, err := s.streams(ctx)
	if err != nil {
		return err
	} else if err := s.sudo(ctx, password); err != nil {
		return err
	} else if err := s.greet(ctx); err != nil {
		return err
	}
	after, err := s.streams(ctx)
	s.InputLogged, s.OutputLogged = before[0] != after[0], before[1] != after[1] || before[2] != after[2]
	return err
}

// streams returns Linux's names for the shell's input, output and errors.
func (s *Shell) streams(ctx context.Context) (names [3]string, err error) {
	const script = `{ frame $(readlink /proc/self/fd/0 /proc/self/fd/3 /proc/self/fd/4 2>/dev/null); } 3>&1 4>&2; frame`
	reply, err := s.Ask(script, io.Discard, io.Discard).Wait(ctx)
	copy(names[:], strings.Fields(reply.Header))
	return names, err
}

func (s *Shell) sudo(ctx context.Context, password string) error {
	ready, prompt := rand.Text(), rand.Text()
	flags := "-n"
	if password != "" {
		flags = "-S -p " + prompt
	}
	if err := s.queue(request(fmt.Sprintf("exec sudo %s sh -c 'echo %s; exec sh'", flags, ready))); err != nil {
		return err
	}

	var said excerpt
	started, asked := NewUntil(ready, io.Discard), NewUntil(prompt, &said)
	for answered := false; !started.found; {
		select {
		case c := <-s.output:
			if c.stderr {
				_, _ = asked.Write(c.data)
			} else {
				_, _ = started.Write(c.data)
			}
		case <-s.done:
			_ = asked.Flush()
			return sudoRefusal(said.String())
		case <-ctx.Done():
			return ctx.Err()
		}
		if asked.found {
			if answered {
				return ErrWrongPassword
			}
			answered, asked = true, NewUntil(prompt, &said)
			_, _ = io.WriteString(s, password+"\n")
		}
	}
	return nil
}

// sudoRefusal explains why sudo ended. It has one exit status for everything, so its words are
// all there is to go by.
func sudoRefusal(said string) error {
	var lines []string
	for line := range strings.Lines(said) {
		if !strings.Contains(line, "unable to resolve host") {
			lines = append(lines, line)
		}
	}
	said = strings.TrimSpace(strings.Join(lines, ""))

	problem := &step.Problem{
		Reason: "sudo refused to run a shell",
		Output: said,
		Fix:    "let this user run sh through sudo, or log in as root",
	}
	switch {
	case said == "":
		return ErrGone
	case strings.Contains(said, "password is required"), strings.Contains(said, "authentication is required"):
		return ErrPasswordNeeded
	case strings.Contains(said, "incorrect password"):
		return ErrWrongPassword
	case strings.Contains(said, "must have a tty"):
		problem.Reason = "sudo insists on a terminal (requiretty), and belay uses none"
		problem.Fix = `add "Defaults:USER !requiretty" to sudoers, or log in as root`
	case strings.Contains(said, "not found"):
		problem.Reason = "sudo is not installed"
		problem.Fix = "log in as root, install sudo, or set sudo = false"
	}
	return problem
}
