// Package prompt puts questions to the person at the keyboard.
package prompt

import (
	"context"
	"errors"
)

// ErrNobody reports that there is nobody to answer.
var ErrNobody = errors.New("there is no terminal to ask at")

// Person answers questions, one at a time. Ask returns early if ctx ends.
type Person interface {
	Ask(ctx context.Context, q Question) (string, error)
}

// Question is one prompt.
type Question struct {
	Context string // what the person needs to know first; any number of lines
	Text    string // the question itself

	// Choices are the answers that are accepted, each also by its first letter unless Spelled
	// is set. With none, any line is.
	Choices []string
	Spelled bool
	// Hidden turns the echo off.
	Hidden bool
}

// The answers to a plain question.
const (
	Yes = "yes"
	No  = "no"
	All = "all" // yes, and to the same question about other hosts
)

// Nobody is the person at a terminal that is not there.
type Nobody struct{}

// Ask implements [Person].
func (Nobody) Ask(context.Context, Question) (string, error) { return "", ErrNobody }
