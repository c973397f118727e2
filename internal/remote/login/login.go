// Package login proves to a host who the operator is, with what ssh would use.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/ask"
	"github.com/belay-run/belay/internal/remote/sshconfig"
)

// Keyring is what logins share, so that nothing is asked for twice.
type Keyring struct {
	Operator *ask.Operator

	unlocked sync.Map // file name to ssh.Signer
}

// Handshake is the connection on which a login takes place.
type Handshake interface {
	// Pause stops the clock while a person is waited for.
	Pause() (resume func())
	// Lost reports whether the connection has failed.
	Lost() bool
}

// Login is one attempt to log in to one host.
type Login struct {
	ctx       context.Context
	config    *sshconfig.Config
	keyring   *Keyring
	operator  *ask.Operator
	handshake Handshake

	allowed  []string        // the methods that the host takes
	spent    map[string]bool // those that have nothing more to offer
	passed   int             // how many have succeeded, where the host demands several
	password string          // what the last one sent
	keys     int
	notes    []string
}

// Begin starts a login. It holds resources until ctx ends.
func (k *Keyring) Begin(ctx context.Context, c *sshconfig.Config, h Handshake) *Login {
	return &Login{ctx: ctx, config: c, keyring: k, operator: k.Operator, handshake: h, spent: map[string]bool{}}
}

func (l *Login) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(l.notes, text) {
		l.notes = append(l.notes, text)
	}
}

// Next is the [ssh.ClientConfig.AuthCallback]. It is called whenever the host wants more.
func (l *Login) Next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if l.handshake.Lost() {
		// That says nothing about the password.
		return nil, io.ErrUnexpectedEOF
	}
	if l.password != "" && len(state.PartialSuccessMethods) == l.passed {
		l.operator.Refused(l.lock(), l.password)
		l.spent[state.TriedMethods[len(state.TriedMethods)-1]] = false
	}
	l.allowed, l.passed, l.password = state.AllowedMethods, len(state.PartialSuccessMethods), ""

	for _, name := range l.config.Methods {
		if l.spent[name] || !slices.Contains(l.allowed, name) {
			continue
		}
		l.spent[name] = true
		switch name {
		case "publickey":
			signers := l.signers()
			l.keys = len(signers)
			return ssh.PublicKeys(signers...), nil
		case "keyboard-interactive":
			return ssh.KeyboardInteractive(l.challenge), nil
		case "password":
			return ssh.PasswordCallback(l.askPassword), nil
		}
	}
	return nil, l.refusal("")
}

func (l *Login) lock() ask.Lock {
	return ask.Lock{Realm: "login " + l.config.User, Name: l.config.Address()}
}

func (l *Login) askPassword() (password string, err error) {
	resume := l.handshake.Pause()
	defer resume()
	l.operator.Offer(l.lock(), l.config.Password)
	l.password, err = l.operator.Password(l.ctx, l.lock(), "SSH password for "+l.config.Account())
	if err != nil {
		l.note("the host would take a password, but %v", err)
	}
	return l.password, err
}

func (l *Login) challenge(_, instruction string, questions []string, _ []bool) ([]string, error) {
	answers := make([]string, len(questions))
	for i, question := range questions {
		var err error
		if asksForPassword.MatchString(question) {
			answers[i], err = l.askPassword()
		} else {
			answers[i], err = l.askCode(strings.Trim(instruction+" "+question, " :\n"))
		}
		if err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// asksForPassword matches the usual prompts, and not "New password" or "One-time password".
var asksForPassword = regexp.MustCompile(`(?i)^\s*(\S+'s |\(\S+\) |ldap )?password\b`)

func (l *Login) askCode(question string) (string, error) {
	resume := l.handshake.Pause()
	defer resume()
	code, err := l.operator.Code(l.ctx, fmt.Sprintf("%s asks %q", l.config.Account(), question))
	if err != nil {
		l.note("the host asks %q, but %v", question, err)
	}
	return code, err
}

// Explain returns the reason for a failed handshake, with advice if it was the login that failed.
func (l *Login) Explain(err error) error {
	if problem, ok := errors.AsType[*step.Problem](err); ok {
		return problem
	}
	// The library has no type for the message with which a server hangs up.
	if l.allowed != nil && strings.Contains(strings.ToLower(err.Error()), "too many authentication failures") {
		return l.refusal("the host hung up after too many keys: name the right one with identity_file")
	}
	return err
}

func (l *Login) refusal(fix string) error {
	return &step.Problem{
		Reason:   l.config.Account() + " refused the login",
		Expected: "a login by " + strings.Join(l.allowed, " or "),
		Seen:     strings.Join(append([]string{fmt.Sprintf("keys to offer: %d", l.keys)}, l.notes...), "; "),
		Fix:      cmp.Or(fix, "check user and identity_file in the inventory, or add the key to the agent with ssh-add"),
	}
}
