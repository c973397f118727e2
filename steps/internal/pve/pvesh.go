package pve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
)

const (
	// readTimeout bounds a read. pvesh hangs when the node or a storage that it asks does.
	readTimeout = 45 * time.Second
	// maxAge is how old an answer a [Cached] client takes.
	maxAge = 15 * time.Second
)

// Request is a question to pvesh, for [Client.Expect].
type Request struct {
	path    string
	options []string
}

func request(path string, options ...string) Request { return Request{path, options} }

func (c Client) command(r Request) step.Command {
	command := step.Exec(slices.Concat([]string{"pvesh", "get", r.path}, r.options, []string{"--output-format", "json"})...)
	command.Timeout, command.Large, command.Shared = readTimeout, true, true
	if c.answers != nil {
		command.MaxAge = maxAge
	}
	return command
}

// Expect begins requests side by side that are about to be made.
func (c Client) Expect(ctx context.Context, requests ...Request) {
	for _, r := range requests {
		command := c.command(r)
		if _, known := c.answers[command.Script]; !known {
			c.r.Expect(ctx, command)
		}
	}
}

// ExpectTasks is [Client.Expect] for the tasks of several nodes.
func (c Client) ExpectTasks(ctx context.Context, nodes []string, filter TaskFilter) {
	for _, node := range nodes {
		c.Expect(ctx, TasksOf(node, filter))
	}
}

// query is [step.Reader.Query], but once for each command in a [Cached] client.
func (c Client) query(ctx context.Context, command step.Command) (step.Result, error) {
	if result, known := c.answers[command.Script]; known {
		return result, nil
	}
	result, err := c.r.Query(ctx, command)
	if err == nil && c.answers != nil {
		c.answers[command.Script] = result
	}
	return result, err
}

// get decodes the answer to "pvesh get".
func get[T any](ctx context.Context, c Client, r Request) (answer T, _ error) {
	result, err := c.query(ctx, c.command(r))
	if hung(ctx, err) {
		return answer, timedOut("pvesh get "+r.path, "")
	} else if err != nil {
		return answer, err
	}
	if result.ExitCode != 0 {
		return answer, failure("pvesh get "+r.path, result)
	}
	// Decoding null would pass for an empty listing.
	if result.Text() == "null" || json.Unmarshal(result.Stdout, &answer) != nil {
		return answer, &step.Problem{Reason: "the answer to pvesh get " + r.path + " cannot be understood", Output: result.Output()}
	}
	return answer, nil
}

// hung reports whether a read ran past its own time, and not past the step's.
func hung(ctx context.Context, err error) bool {
	return errors.Is(err, step.ErrTimeout) && ctx.Err() == nil
}

func timedOut(what, fix string) error {
	return fault.Caused(step.Problem{Reason: fmt.Sprintf("%s does not answer within %s", what, readTimeout), Fix: fix}, step.ErrTimeout)
}
