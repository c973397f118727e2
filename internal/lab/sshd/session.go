package sshd

import (
	"context"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/internal/lab/kernel"
)

type session struct {
	host     *host
	user     kernel.User
	power    context.Context
	release  func() // frees the session's place on its connection
	channel  ssh.Channel
	terminal bool
	proc     *kernel.Proc
}

func (s *session) serve(request ssh.NewChannel) {
	defer s.release()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	s.channel = channel
	for r := range requests {
		var payload struct{ Text string }
		_ = ssh.Unmarshal(r.Payload, &payload) // for exec and subsystem
		var main func(*kernel.Proc) int
		switch {
		case s.proc != nil:
		case r.Type == "pty-req":
			s.terminal = true
		case r.Type == "shell":
			main = loginShell()
		case r.Type == "exec":
			main = loginShell("-c", payload.Text)
		case r.Type == "subsystem" && payload.Text == "sftp" && !s.host.config.NoSFTP:
			main = serveSFTP
		}
		_ = r.Reply(main != nil || r.Type == "pty-req", nil)
		if main != nil {
			s.start(main)
		}
	}
	// As with OpenSSH, closing a channel kills nothing unless it has a terminal.
	if s.terminal && s.proc != nil {
		s.signal(kernel.SIGHUP)
	}
}

func loginShell(args ...string) func(*kernel.Proc) int {
	return func(p *kernel.Proc) int { return p.ExecFile("/bin/sh", append([]string{"sh"}, args...)) }
}

func (s *session) signal(signal kernel.Signal) {
	if s.power.Err() == nil { // after a reboot the id is another's
		_ = s.host.machine.Kill(s.host.machine.FS.Root().Cred, -s.proc.PGID, signal)
	}
}

func (s *session) start(main func(*kernel.Proc) int) {
	var output sync.WaitGroup
	connect := func(to io.Writer) *kernel.Stream {
		r, w := kernel.Pipe()
		output.Go(func() { pump(to, r) })
		return w
	}
	if s.terminal {
		stdin, keys := kernel.TerminalPipe()
		screen := connect(crlf{s.channel})
		screen.Terminal = true
		s.proc = s.host.machine.Login(s.user, stdin, screen, screen.Hold(), main)
		go s.edit(keys, stdin)
	} else {
		stdin, input := kernel.Pipe()
		s.proc = s.host.machine.Login(s.user, stdin, connect(s.channel), connect(s.channel.Stderr()), main)
		go fill(input, s.channel)
	}
	go func() {
		status := s.proc.Wait()
		if s.terminal {
			s.signal(kernel.SIGHUP)
		}
		output.Wait()
		s.finish(status)
	}()
}

func (s *session) finish(status int) {
	if s.power.Err() != nil {
		return // the client learns nothing but that the connection is gone
	}
	kind, payload := "exit-status", ssh.Marshal(struct{ Status uint32 }{uint32(status)})
	if signal := s.proc.KilledBy(); signal != 0 {
		kind, payload = "exit-signal", ssh.Marshal(struct {
			Name              string
			CoreDumped        bool
			Message, Language string
		}{Name: signal.Name()})
	}
	s.release()
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest(kind, false, payload)
	_ = s.channel.Close()
}
