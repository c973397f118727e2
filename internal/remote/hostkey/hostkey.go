// Package hostkey decides whether a host is the one that known_hosts says it is.
package hostkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/ask"
	"github.com/belay-run/belay/internal/remote/sshconfig"
)

// Error reports a host that is not trusted. Trying again will not help.
type Error struct{ Cause error }

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Verifier checks host keys, and takes new ones if it is told to.
type Verifier struct {
	Operator   *ask.Operator
	AcceptNew  bool
	DeclineNew bool // without asking
	Notice     func(host, text string)

	adopting sync.Mutex // so that two names for one machine lead to one question

	mu      sync.Mutex
	adopted []record // kept here too, in case the file cannot hold them
}

// recordName returns the name under which known_hosts has a host.
func recordName(c *sshconfig.Config) string {
	switch {
	case c.HostKeyAlias != "":
		return strings.ToLower(c.HostKeyAlias)
	case c.Port != 22:
		return fmt.Sprintf("[%s]:%d", strings.ToLower(c.HostName), c.Port)
	}
	return principal(c)
}

// principal returns the name without the port, which is how a certificate has it.
func principal(c *sshconfig.Config) string {
	if c.HostKeyAlias != "" {
		return recordName(c)
	}
	return strings.ToLower(c.HostName)
}

// records returns the lines for a host. As with ssh, lines without a port can vouch for a host on
// another port that has no key on record, but they cannot accuse it: it may be another machine.
func (v *Verifier) records(c *sshconfig.Config) (own, portless []record, err error) {
	all, err := readRecords(slices.Concat(c.UserKnownHosts, c.GlobalKnownHosts), slices.Compact([]string{recordName(c), principal(c)})...)
	if err != nil {
		return nil, nil, &Error{err}
	}
	v.mu.Lock()
	all = append(all, v.adopted...)
	v.mu.Unlock()
	for _, r := range all {
		if r.matches(recordName(c)) || r.marker == revoked && r.matches(principal(c)) {
			own = append(own, r)
		} else if r.matches(principal(c)) {
			portless = append(portless, r)
		}
	}
	if len(marked(own, plain)) > 0 {
		portless = nil
	}
	return own, portless, nil
}

func marked(records []record, marker string) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.marker != marker })
}

func find(records []record, marker string, key ssh.PublicKey) (record, bool) {
	for _, r := range records {
		if r.marker == marker && r.holds(key) {
			return r, true
		}
	}
	return record{}, false
}

// Preferred returns the algorithms of host keys in the order in which people meet them: Ed25519 is
// the key whose fingerprint they compare.
func Preferred(c *sshconfig.Config) []string {
	algorithms := slices.Clone(c.HostKeys.Allowed)
	if i := slices.Index(algorithms, ssh.KeyAlgoED25519); i >= 0 {
		algorithms = slices.Insert(slices.Delete(algorithms, i, i+1), 0, ssh.KeyAlgoED25519)
	}
	return algorithms
}

// Algorithms returns the host key algorithms to offer, those first that can be checked. Otherwise a
// host that is known by one of its keys would show another.
func (v *Verifier) Algorithms(c *sshconfig.Config) ([]string, error) {
	own, portless, err := v.records(c)
	known := slices.Concat(own, portless)
	rank := func(algorithm string) int {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-sha2-") {
			keyType = ssh.KeyAlgoRSA
		}
		certificate := strings.Contains(algorithm, "-cert-")
		switch {
		case certificate && len(marked(known, authority)) > 0:
			return 0
		case certificate:
			return 4
		case slices.ContainsFunc(marked(known, plain), func(r record) bool { return r.key.Type() == keyType }):
			return 1
		}
		return 2
	}
	algorithms := Preferred(c)
	slices.SortStableFunc(algorithms, func(a, b string) int { return rank(a) - rank(b) })
	return algorithms, err
}

// Verify returns nil if key is the host's, and otherwise an [*Error].
func (v *Verifier) Verify(ctx context.Context, c *sshconfig.Config, key ssh.PublicKey) error {
	if known, err := v.check(c, key); known || err != nil {
		return err
	}
	v.adopting.Lock()
	defer v.adopting.Unlock()
	if known, err := v.check(c, key); known || err != nil {
		return err
	}
	return v.adopt(ctx, c, bare(key))
}

func bare(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func describe(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

// check returns false and no error for a host about which nothing is on record.
func (v *Verifier) check(c *sshconfig.Config, shown ssh.PublicKey) (known bool, err error) {
	own, portless, err := v.records(c)
	if err != nil {
		return false, err
	}
	vouching, key := slices.Concat(own, portless), bare(shown)
	certificate, certified := shown.(*ssh.Certificate)

	involved := []ssh.PublicKey{key}
	if certified {
		involved = append(involved, certificate, certificate.SignatureKey)
	}
	for _, k := range involved {
		if r, ok := find(own, revoked, k); ok {
			return false, revocation(c, k, r.place())
		}
	}
	if c.RevokedHostKeys != "" {
		if listed, err := listedIn(c.RevokedHostKeys, involved); err != nil {
			return false, &Error{err}
		} else if listed {
			return false, revocation(c, key, c.RevokedHostKeys)
		}
	}
	if _, ok := find(vouching, plain, key); ok {
		return true, nil
	}
	if certified {
		if r, ok := find(vouching, authority, certificate.SignatureKey); ok {
			return true, checkCertificate(c, certificate, r)
		}
	}
	if stored := marked(own, plain); len(stored) > 0 {
		return false, changed(c, stored, key)
	}
	return false, nil
}

func revocation(c *sshconfig.Config, key ssh.PublicKey, place string) error {
	return &Error{&step.Problem{
		Reason: fmt.Sprintf("the host key of %s is revoked (%s, at %s)", recordName(c), describe(key), place),
		Fix:    "do not trust this host until it has a new key",
	}}
}

func checkCertificate(c *sshconfig.Config, certificate *ssh.Certificate, by record) error {
	err := new(ssh.CertChecker).CheckCert(principal(c), certificate)
	if certificate.CertType != ssh.HostCert {
		err = errors.New("it is a user's certificate")
	}
	if err == nil {
		return nil
	}
	return &Error{&step.Problem{
		Reason: fmt.Sprintf("the host certificate of %s is not valid: %s", principal(c), strings.TrimPrefix(err.Error(), "ssh: ")),
		Fix:    "have the authority at " + by.place() + " sign the host's key again, and check this machine's clock",
	}}
}

func changed(c *sshconfig.Config, stored []record, key ssh.PublicKey) error {
	r := stored[max(0, slices.IndexFunc(stored, func(r record) bool { return r.key.Type() == key.Type() }))]
	return &Error{changedKey{&step.Problem{
		Reason:   fmt.Sprintf("the host key of %s has changed", recordName(c)),
		Expected: fmt.Sprintf("%s (%s)", describe(r.key), r.place()),
		Seen:     describe(key),
		Fix: "somebody may be intercepting the connection. If the host was rebuilt, the runbook rejoin-node " +
			"or a host_key step proves the new key. Or compare the fingerprint on its console, then run: " +
			step.Quote("ssh-keygen", "-f", r.file, "-R", recordName(c)),
	}}}
}

// changedKey marks the one failure that a new record can mend.
type changedKey struct{ error }

func (e changedKey) Unwrap() error { return e.error }

func (v *Verifier) adopt(ctx context.Context, c *sshconfig.Config, key ssh.PublicKey) error {
	name := recordName(c)
	if !v.AcceptNew {
		var yes bool
		var err error
		if !v.DeclineNew {
			yes, err = v.Operator.Confirm(ctx, fmt.Sprintf("%s (%s) has no key on record. It shows %s. Trust it?", c.Name, name, describe(key)))
		}
		if err != nil && ctx.Err() != nil {
			return err
		}
		if !yes || err != nil {
			return &Error{&step.Problem{
				Reason: fmt.Sprintf("the host key of %s is unknown (%s), and --accept-new was not given", name, describe(key)),
				Fix:    "compare the fingerprint on the host's console, then add --accept-new",
			}}
		}
	}

	r := record{patterns: []string{name}, key: key}
	err := errors.New("no known_hosts file is configured")
	if len(c.UserKnownHosts) > 0 {
		r.file = c.UserKnownHosts[0]
		err = appendRecord(r.file, name, key, c.HashKnownHosts)
	}
	v.mu.Lock()
	v.adopted = append(v.adopted, r)
	v.mu.Unlock()
	if err != nil {
		v.Notice(c.Name, fmt.Sprintf("trusting host key %s for this run only: %v", describe(key), err))
	} else {
		v.Notice(c.Name, fmt.Sprintf("stored host key %s in %s", describe(key), r.file))
	}
	return nil
}
