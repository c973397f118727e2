// Package ask puts the questions of connecting to the operator: one at a time, and each only once.
package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Why there is no answer.
var (
	ErrNobody  = errors.New("nobody is there to ask")
	ErrRefused = errors.New("every password that was given has been refused")
)

// tries is how often one host may make the operator type a password. Some lock the account after that.
const tries = 3

// Prompter reaches the operator.
type Prompter interface {
	Confirm(ctx context.Context, question string) (bool, error)
	Secret(ctx context.Context, prompt string) (string, error)
}

// Operator is the person at the keyboard, and what they have said so far.
type Operator struct {
	prompter Prompter
	onSecret func(string)
	turn     chan struct{}
	left     atomic.Bool

	mu    sync.Mutex
	given map[string][]string // by realm, oldest first: what may go to any of its locks
	typed map[string]typed    // by realm: the last, until the operator has said whether it may too
	apart map[string]bool     // the realms for which the operator has said no
	locks map[Lock]*history
}

// Lock is something that takes a password. A password that was typed for one Lock is tried on the
// others of its Realm only if the operator agrees: whoever keeps a lock sees what is tried on it.
type Lock struct{ Realm, Name string }

type typed struct {
	lock             Lock
	prompt, password string
}

type history struct {
	current string
	refused []string
	asked   int
}

// New returns an Operator. prompter is nil if nobody is there. onSecret is told each secret.
func New(prompter Prompter, onSecret func(string)) *Operator {
	return &Operator{
		prompter: prompter, onSecret: onSecret, turn: make(chan struct{}, 1),
		given: map[string][]string{}, typed: map[string]typed{}, apart: map[string]bool{}, locks: map[Lock]*history{},
	}
}

// Present reports whether there is anybody to ask.
func (o *Operator) Present() bool { return o.prompter != nil && !o.left.Load() }

// Leave stops all further questions. Earlier answers still count.
func (o *Operator) Leave() { o.left.Store(true) }

// take waits until no other question is open.
func (o *Operator) take(ctx context.Context) (release func(), err error) {
	select {
	case o.turn <- struct{}{}:
		return func() { <-o.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Confirm asks for a yes or a no.
func (o *Operator) Confirm(ctx context.Context, question string) (bool, error) {
	if !o.Present() {
		return false, ErrNobody
	}
	release, err := o.take(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	return o.prompter.Confirm(ctx, question)
}

// Code asks for a secret that is good only once.
func (o *Operator) Code(ctx context.Context, prompt string) (string, error) {
	release, err := o.take(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	return o.secret(ctx, prompt)
}

func (o *Operator) secret(ctx context.Context, prompt string) (string, error) {
	if !o.Present() {
		return "", ErrNobody
	}
	secret, err := o.prompter.Secret(ctx, prompt)
	if err == nil && secret != "" {
		o.onSecret(secret)
	}
	return secret, err
}

// Password returns a password that lock has not refused, and asks only if it knows of none.
func (o *Operator) Password(ctx context.Context, lock Lock, prompt string) (string, error) {
	if password, ok := o.recall(lock); ok {
		return password, nil
	}
	release, err := o.take(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	for {
		if err := o.share(ctx, lock); err != nil {
			return "", err
		}
		// The question before this one may have brought the answer.
		if password, ok := o.recall(lock); ok {
			return password, nil
		}
		o.mu.Lock()
		h := o.history(lock)
		spent := h.asked >= tries || len(h.refused) > 0 && !o.Present()
		o.mu.Unlock()
		if spent {
			return "", ErrRefused
		}
		password, err := o.secret(ctx, prompt)
		if err != nil {
			return "", err
		}
		o.mu.Lock()
		h.asked++
		// Typed again, it gets another try: it may have been a second factor that was wrong.
		h.refused = slices.DeleteFunc(h.refused, func(p string) bool { return p == password })
		h.current, o.typed[lock.Realm] = password, typed{lock, prompt, password}
		o.mu.Unlock()
	}
}

// share asks, once, whether the password that was last typed may go to lock and the rest of its realm.
func (o *Operator) share(ctx context.Context, lock Lock) error {
	o.mu.Lock()
	last := o.typed[lock.Realm]
	useless := o.apart[lock.Realm] || last.password == "" || last.lock == lock || slices.Contains(o.given[lock.Realm], last.password) ||
		slices.Contains(o.history(last.lock).refused, last.password) || slices.Contains(o.history(lock).refused, last.password)
	o.mu.Unlock()
	if useless || !o.Present() {
		return nil
	}
	yes, err := o.prompter.Confirm(ctx, fmt.Sprintf("Send the %s to %s too, and to any other host that asks?", last.prompt, lock.Name))
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if delete(o.typed, lock.Realm); yes {
		o.given[lock.Realm] = append(o.given[lock.Realm], last.password)
	} else {
		o.apart[lock.Realm] = true
	}
	return nil
}

// Know adds a password that came from elsewhere.
func (o *Operator) Know(realm, password string) {
	o.onSecret(password)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.given[realm] = append(o.given[realm], password)
}

// Offer makes password the next to try on lock, and on no other, unless lock has refused it.
func (o *Operator) Offer(lock Lock, password string) {
	if password == "" {
		return
	}
	o.onSecret(password)
	o.mu.Lock()
	defer o.mu.Unlock()
	if h := o.history(lock); !slices.Contains(h.refused, password) {
		h.current = password
	}
}

// Refused notes that lock did not take password, which is then not tried there unless it is typed again.
func (o *Operator) Refused(lock Lock, password string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	h := o.history(lock)
	h.refused = append(h.refused, password)
}

func (o *Operator) recall(lock Lock) (string, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	h := o.history(lock)
	for _, password := range slices.Backward(append(slices.Clone(o.given[lock.Realm]), h.current)) {
		if password != "" && !slices.Contains(h.refused, password) {
			h.current = password
			return password, true
		}
	}
	return "", false
}

func (o *Operator) history(lock Lock) *history {
	if o.locks[lock] == nil {
		o.locks[lock] = &history{}
	}
	return o.locks[lock]
}
