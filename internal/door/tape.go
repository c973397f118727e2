package door

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// ErrUnrecorded reports that a replay needs something that its record does not hold.
var ErrUnrecorded = errors.New("not on the record")

// Tape stands behind the doors of a replay, in place of hosts, the clock and the operator. What
// it cannot answer is an [ErrUnrecorded], or a [context.Canceled] where the run was cut short.
type Tape interface {
	// Call returns the recorded call that answers the one asked.
	Call(lane journal.Lane, asked journal.Call) (journal.Call, error)
	// Act calls perform, whose own calls then come to Call, and returns nil. Or, where the kind
	// cannot be given what it had, it returns the recorded act and the events that led to it.
	Act(lane journal.Lane, asked journal.Call, perform func()) (*Recalled, error)
	// Answer returns what the operator said.
	Answer(key journal.Key, q prompt.Question) (string, error)

	// Turns is told of each batch, and returns the order in which its hosts are to be taken, one
	// after another, for those who waited for each other to meet as they did.
	Turns(batch []journal.Key) []int
	// Secretive reports whether the arguments of what ran in a lane held a secret.
	Secretive(lane journal.Lane) bool
}

// Recalled is an act that is taken from the record.
type Recalled struct {
	journal.Call
	Events []journal.Body
}

// begin returns the record of a call that is about to be made.
func begin[Request any](d *Door, op journal.Op, request Request) journal.Call {
	call := journal.Call{Op: op, On: d.host, Sudo: d.sudo()}
	call.Request, _ = json.Marshal(request) // a plain struct
	return call
}

// perform makes a call, or in a replay takes its answer from the tape.
func perform[Response any](d *Door, call journal.Call, live func() (Response, error)) (response Response, err error) {
	if d.world.Tape == nil {
		return live()
	}
	if call, err = d.world.Tape.Call(d.lane, call); err != nil {
		return response, err
	}
	return answerOf[Response](call)
}

func answerOf[Response any](call journal.Call) (response Response, err error) {
	if call.Response != nil {
		if err := json.Unmarshal(call.Response, &response); err != nil {
			return response, fmt.Errorf("the recorded answer to a %s cannot be read: %w", call.Op, err)
		}
	}
	return response, revive(call)
}

// finish records a call with its answer.
func finish[Response any](d *Door, call journal.Call, response Response, err error) {
	if err == nil {
		call.Response, _ = json.Marshal(response) // a plain struct
	}
	d.world.Record(d.lane, withError(call, err))
}

// exchange is begin, perform and finish, for a call that holds nothing secret.
func exchange[Request, Response any](d *Door, op journal.Op, request Request, live func() (Response, error)) (Response, error) {
	call := begin(d, op, request)
	response, err := perform(d, call, live)
	finish(d, call, response, err)
	return response, err
}
