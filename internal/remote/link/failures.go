package link

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/internal/remote/sshconfig"
)

// failure is why a host could not be connected to.
type failure struct {
	err      error
	answered bool // it got as far as showing its key
}

// RememberFailures forgets the failures so far, and has those from now on stand for later attempts.
func (n *Network) RememberFailures() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures = map[*Host]failure{}
}

func (n *Network) remembers() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failures != nil
}

// connectOnce is connect, unless a failure is remembered. Without login, only the key is wanted,
// which a host that was not trusted or refused the login will still show.
func (h *Host) connectOnce(ctx context.Context, algorithms []string, verify judge, login bool) (*Conn, error) {
	n := h.network
	n.mu.Lock()
	past, failed := n.failures[h]
	n.mu.Unlock()
	if failed && (login || !past.answered) {
		return nil, past.err
	}
	var answered atomic.Bool
	conn, err := h.connect(ctx, algorithms, func(ctx context.Context, c *sshconfig.Config, key ssh.PublicKey) error {
		answered.Store(true)
		return verify(ctx, c, key)
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil && !errors.Is(err, errSeen) && ctx.Err() == nil && n.failures != nil {
		n.failures[h] = failure{err, answered.Load()}
	}
	return conn, err
}
