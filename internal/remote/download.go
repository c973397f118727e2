package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/pkg/sftp"

	"github.com/belay-run/belay/engine/step"
)

const catScript = `if [ -e "$1" ] && [ ! -f "$1" ]; then echo 'not a regular file' >&2; exit 1; fi
exec cat "$1"`

// Download implements [Machine].
func (m *machine) Download(ctx context.Context, path string, sudo bool, to io.Writer) error {
	if path == "" {
		return errNoPath
	}
	w := &continuation{to: to, path: path, delivered: sha256.New()}
	err := repeat(func() error {
		s, err := m.side(ctx, sudo)
		if err != nil {
			return unreachable(err)
		}
		w.restart()
		if err := s.withSFTP(ctx, func(c *sftp.Client) error { return readSFTP(c, path, w) }); !errors.Is(err, errNoSFTP) {
			return err
		}
		out := newCaptures(nil)
		code, err := m.query(ctx, Exec{Script: step.Sh(catScript, operand(path)).Script, Sudo: sudo}, w, &out.stderr)
		if err == nil && code != 0 {
			return fileError("read", path, out.stderr.Output)
		}
		return err
	})
	if err == nil && w.behind > 0 {
		return w.changed()
	}
	return err
}

// stream is Query for a command whose output goes to c.To.
func (m *machine) stream(ctx context.Context, c Exec, out *captures) (Outcome, error) {
	w := &continuation{to: c.To, path: "the output", delivered: sha256.New()}
	var code int
	err := repeat(func() (err error) {
		w.restart()
		out.restart()
		code, err = m.query(ctx, c, w, &out.stderr)
		return err
	})
	if err == nil && w.behind > 0 {
		err = w.changed()
	}
	return out.outcome(code), err
}

// readSFTP leaves a file that it cannot open to the shell, which says better why.
func readSFTP(c *sftp.Client, path string, to io.Writer) error {
	if info, err := c.Stat(path); err != nil || !info.Mode().IsRegular() {
		return errNoSFTP
	}
	f, err := c.Open(path)
	if err != nil {
		return errNoSFTP
	}
	if _, err := f.WriteTo(to); err != nil {
		return fmt.Errorf("cannot copy %s: %w", path, err)
	}
	return nil
}

// continuation lets a download start over without the reader seeing anything twice. It reads again
// what was delivered, to be sure that both parts are of the same file.
type continuation struct {
	to   io.Writer
	path string

	size              int64 // of what has been delivered
	behind            int64 // how much of that this try has yet to read
	delivered, reread hash.Hash
}

func (c *continuation) restart() { c.behind, c.reread = c.size, sha256.New() }

func (c *continuation) changed() error {
	return fmt.Errorf("%s changed while it was being copied; try again", c.path)
}

func (c *continuation) Write(data []byte) (int, error) {
	old := min(c.behind, int64(len(data)))
	if old > 0 {
		c.reread.Write(data[:old])
		if c.behind -= old; c.behind == 0 && !bytes.Equal(c.reread.Sum(nil), c.delivered.Sum(nil)) {
			return 0, c.changed()
		}
	}
	if old == int64(len(data)) {
		return len(data), nil
	}
	n, err := c.to.Write(data[old:])
	c.delivered.Write(data[old:][:n])
	c.size += int64(n)
	return int(old) + n, err
}
