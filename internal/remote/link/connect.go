package link

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/hostkey"
	"github.com/belay-run/belay/internal/remote/sshconfig"
)

// sshd drops connections at random while ten have yet to log in (MaxStartups).
const (
	maxHandshakes = 8
	maxDrops      = 7
)

// How often a connection is tried again that was accepted and then broke off, or went silent. Silence
// costs a whole timeout, and is more often a host that hangs.
const (
	maxBreaks   = 4
	maxSilences = 1
)

// endpoint is one sshd, which may have many names.
type endpoint struct {
	address string
	via     *Host
}

func (n *Network) gate(e endpoint) chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.gates == nil {
		n.gates = map[endpoint]chan struct{}{}
	}
	if n.gates[e] == nil {
		n.gates[e] = make(chan struct{}, maxHandshakes)
	}
	return n.gates[e]
}

// errSeen ends a handshake that was made only to see the host's key.
var errSeen = &hostkey.Error{Cause: errors.New("the key has been seen")}

// ShownKey returns the key that the host shows, whether or not it is trusted. It does not log in.
// With no algorithms it asks as any connection does.
func (h *Host) ShownKey(ctx context.Context, algorithms ...string) (config *sshconfig.Config, shown ssh.PublicKey, err error) {
	_, err = h.connectOnce(ctx, algorithms, func(_ context.Context, c *sshconfig.Config, key ssh.PublicKey) error {
		config, shown = c, key
		return errSeen
	}, false)
	if !errors.Is(err, errSeen) {
		return nil, nil, err
	}
	return config, shown, nil
}

// judge decides on a host's key.
type judge func(context.Context, *sshconfig.Config, ssh.PublicKey) error

func (h *Host) connect(ctx context.Context, algorithms []string, verify judge) (*Conn, error) {
	if err := h.checkRoute(ctx); err != nil {
		return nil, err
	}
	c, via, err := h.resolve(ctx)
	if err != nil {
		return nil, err
	}
	if algorithms == nil {
		if algorithms, err = h.network.HostKeys.Algorithms(c); err != nil {
			return nil, err
		}
	}
	var jump *Conn
	if via != nil {
		if jump, err = via.Connect(ctx); err != nil {
			return nil, fmt.Errorf("jump host %s: %w", via.host.Name, err)
		}
	}

	gate := h.network.gate(endpoint{c.Address(), via})
	select {
	case gate <- struct{}{}:
		defer func() { <-gate }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for drops, silences := 0, 0; ; drops++ {
		h.network.Log.WithField("host", c.Name).Debugf("connecting to %s", c.Account())
		s := &handshake{network: h.network, config: c, verify: verify, timeout: max(h.network.Timeout, c.Timeout)}
		conn, err := s.run(ctx, jump, algorithms)
		if errors.Is(err, errSilent) {
			silences++
		}
		if err == nil || drops >= s.repeats(err) || silences > maxSilences || silences > 0 && h.network.remembers() {
			return conn, err
		}
		select {
		case <-time.After(rand.N(50 * time.Millisecond << drops)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// handshake is one try at connecting and logging in.
type handshake struct {
	network *Network
	config  *sshconfig.Config
	verify  judge
	timeout time.Duration
	wire    *wire
	banner  banner

	mu       sync.Mutex
	clock    *time.Timer
	longWait bool // for a person
}

func (s *handshake) Lost() bool { return s.wire.lost() }

func (s *handshake) Pause() (resume func()) {
	s.clock.Stop()
	s.banner.rest()
	began := time.Now()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.longWait = s.longWait || time.Since(began) > s.timeout
		s.clock.Reset(s.timeout)
		s.banner.watch()
	}
}

// repeats returns how many more tries a failure is worth. There are some if the link gave way, or if
// the server was too busy, or tired of waiting for an answer that is now known.
func (s *handshake) repeats(err error) int {
	if _, untrusted := errors.AsType[*hostkey.Error](err); untrusted || s.wire == nil {
		return 0
	}
	if _, refused := errors.AsType[*step.Problem](err); refused {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	greeting := s.wire.greeting()
	switch {
	case s.longWait, bytes.HasPrefix(greeting, []byte("Exceeded MaxStartups")), bytes.HasPrefix(greeting, []byte("Not allowed at this time")):
		return maxDrops
	case s.wire.broke.Load(), errors.Is(err, errSilent):
		return maxBreaks
	}
	return 0
}

func (s *handshake) run(ctx context.Context, jump *Conn, algorithms []string) (*Conn, error) {
	c := s.config
	raw, err := s.dial(ctx, jump)
	if err != nil {
		return nil, err
	}
	s.wire = newWire(raw)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	keep := context.AfterFunc(ctx, s.wire.cut)
	s.clock = time.AfterFunc(s.timeout, func() { cancel(s.silence()) })
	defer s.clock.Stop()
	s.banner.patience, s.banner.stalled = s.timeout/5, func(text string) {
		s.network.Notice(c.Name, "the login is waiting, and the server says:\n| "+strings.ReplaceAll(text, "\n", "\n| "))
	}
	defer s.banner.rest()

	var trusted ssh.PublicKey
	attempt := s.network.Keyring.Begin(ctx, c, s)
	conn, channels, requests, err := ssh.NewClientConn(s.wire, c.Address(), &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: c.KeyExchanges.Offer(), Ciphers: c.Ciphers.Offer(), MACs: c.MACs.Offer()},
		User:              c.User,
		BannerCallback:    s.banner.hear,
		AuthCallback:      attempt.Next,
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if trusted != nil {
				// The session's keys are being renewed.
				return ssh.FixedHostKey(trusted)("", nil, key)
			}
			trusted = key
			resume := s.Pause()
			defer resume()
			return s.verify(ctx, c, key)
		},
	})
	if untrusted, ok := errors.AsType[*hostkey.Error](err); ok {
		return nil, untrusted
	}
	if !keep() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, s.explain(attempt.Explain(err), raw)
	}
	return newConn(ssh.NewClient(conn, channels, requests), s.wire, c, s.network.Keepalive), nil
}

var errSilent = errors.New("did not answer")

func (s *handshake) silence() error {
	if said := s.banner.text(); said != "" {
		return &step.Problem{
			Reason: fmt.Sprintf("%s sent a message, and did not finish the login within %s", s.config.Address(), s.timeout),
			Output: said,
			Fix:    "if the server asks you to confirm the login, do that and try again; --connect-timeout gives you more time",
		}
	}
	return fmt.Errorf("%s %w within %s", s.config.Address(), errSilent, s.timeout)
}

func (s *handshake) explain(err error, raw net.Conn) error {
	if refusal, ok := errors.AsType[*step.Problem](err); ok {
		refusal.Output = cmp.Or(refusal.Output, s.banner.text())
		return err
	}
	if differ, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return mismatch(s.config, differ)
	}
	if proxy, ok := raw.(*proxyConn); ok && len(s.wire.greeting()) == 0 {
		return &step.Problem{
			Reason: "the ProxyCommand for " + s.config.Name + " ended without connecting",
			Output: proxy.complaint(),
			Fix:    "see whether this works: " + step.Quote("ssh", s.config.Name),
		}
	}
	return fmt.Errorf("%s: %w", s.config.Address(), err)
}

func (s *handshake) dial(ctx context.Context, jump *Conn) (conn net.Conn, err error) {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	switch c := s.config; {
	case jump != nil:
		if conn, err = jump.Dial(limited, c.Address()); err != nil {
			err = fmt.Errorf("jump host %s cannot connect to %s: %w", jump.Config.Name, c.Address(), err)
		}
	case c.ProxyCommand != "":
		conn, err = startProxy(c.ProxyCommand)
	default:
		conn, err = s.network.Dial(limited, c.Network, c.Address())
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = s.silence()
	}
	return conn, err
}
