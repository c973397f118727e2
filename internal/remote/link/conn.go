package link

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/internal/remote/shell"
	"github.com/belay-run/belay/internal/remote/sshconfig"
)

// How a server may turn down a session.
var (
	// ErrNoChannel is what a server says past its MaxSessions.
	ErrNoChannel = errors.New("the SSH server opens no more sessions")
	ErrDeclined  = errors.New("the SSH server declined the request")
)

// missedKeepalives is how many intervals of silence end a connection.
const missedKeepalives = 3

// Conn is an SSH connection that is logged in.
type Conn struct {
	Config *sshconfig.Config

	client *ssh.Client
	wire   *wire
}

func newConn(client *ssh.Client, w *wire, c *sshconfig.Config, keepalive time.Duration) *Conn {
	conn := &Conn{Config: c, client: client, wire: w}
	go conn.keepAlive(keepalive)
	return conn
}

// keepAlive counts any traffic as a sign of life, because on a slow link the answer to a keepalive
// may queue behind a transfer.
func (c *Conn) keepAlive(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var asking sync.Mutex
	for missed := 0; missed < missedKeepalives; {
		select {
		case <-ticker.C:
		case <-c.wire.done:
			return
		}
		if missed++; c.wire.heard.Swap(false) {
			missed = 0
		}
		if asking.TryLock() {
			go func() {
				defer asking.Unlock()
				_, _, _ = c.client.SendRequest("keepalive@openssh.com", true, nil)
			}()
		}
	}
	c.Close()
}

// Lost reports whether the connection has ended.
func (c *Conn) Lost() bool { return c.wire.lost() }

// Close drops the connection.
func (c *Conn) Close() { c.wire.cut() }

// Dial connects from the host. A refusal is an [*ssh.OpenChannelError].
func (c *Conn) Dial(ctx context.Context, address string) (net.Conn, error) {
	return await(ctx, c, func() (net.Conn, error) { return c.client.Dial("tcp", address) })
}

// Exec starts a command in the user's login shell, without a terminal.
func (c *Conn) Exec(ctx context.Context, command string) (*shell.Pipe, error) {
	return await(ctx, c, func() (*shell.Pipe, error) { return c.session("exec", command) })
}

// Subsystem starts a subsystem such as "sftp".
func (c *Conn) Subsystem(ctx context.Context, name string) (*shell.Pipe, error) {
	return await(ctx, c, func() (*shell.Pipe, error) { return c.session("subsystem", name) })
}

// session works on a bare channel, because an ssh.Session does not tell that its command has exited
// while a child holds the output open.
func (c *Conn) session(kind, argument string) (*shell.Pipe, error) {
	channel, requests, err := c.client.OpenChannel("session", nil)
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return nil, ErrNoChannel
	} else if err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		exit := sync.OnceFunc(func() { close(exited) })
		defer exit()
		for r := range requests {
			if r.Type == "exit-status" || r.Type == "exit-signal" {
				exit()
			}
			_ = r.Reply(false, nil)
		}
	}()
	pipe := shell.NewPipe(shell.Process{
		Stdin: input{channel}, Stdout: channel, Stderr: channel.Stderr(),
		Exited: exited, Release: func() { _ = channel.Close() },
	})
	ok, err := channel.SendRequest(kind, true, ssh.Marshal(struct{ Argument string }{argument}))
	if err == nil && !ok {
		err = ErrDeclined
	}
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	return pipe, nil
}

type input struct{ ssh.Channel }

func (i input) Close() error { return i.CloseWrite() }

// await calls open, which cannot be interrupted, and closes what it returns too late.
func await[T io.Closer](ctx context.Context, c *Conn, open func() (T, error)) (none T, err error) {
	type result struct {
		opened T
		err    error
	}
	results, gaveUp := make(chan result), make(chan struct{})
	defer close(gaveUp)
	go func() {
		opened, err := open()
		select {
		case results <- result{opened, err}:
		case <-gaveUp:
			if err == nil {
				_ = opened.Close()
			}
		}
	}()
	select {
	case r := <-results:
		if r.err != nil && (c.Lost() || errors.Is(r.err, io.EOF)) {
			return none, shell.ErrGone
		}
		return r.opened, r.err
	case <-c.wire.done:
		return none, shell.ErrGone
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
