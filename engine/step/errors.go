package step

import "errors"

// The door wraps these errors, and a kind wraps them in turn (%w), because each leads the
// engine to different advice.
var (
	// ErrUnreachable means that the host could not be reached or logged in to, or that a
	// read was cut off. The call changed nothing.
	ErrUnreachable = errors.New("unreachable")

	// ErrOutcomeUnknown means that a write was sent and its end was not seen. A kind that
	// can look and tell should; otherwise it returns the error and the operator is asked.
	ErrOutcomeUnknown = errors.New("outcome unknown")

	// ErrTimeout means that a command ran past its deadline and its process group was killed.
	ErrTimeout = errors.New("timed out")

	// ErrNoTunnel means that the host's SSH server forwards no connections, so that
	// [Reader.Connect] and [Reader.HTTP] can learn nothing there.
	ErrNoTunnel = errors.New("the SSH server does not forward connections")
)

// Problem explains a refusal or a failure to somebody who was asleep a minute ago.
// Apply may return a *Problem as its error.
type Problem struct {
	Reason   string // what is wrong: lower case, no full stop
	Expected string // optional, with Seen
	Seen     string
	Output   string // what a command printed; optional
	Fix      string // what to do about it; optional, printed and never run
}

func (p *Problem) Error() string { return p.Reason }
