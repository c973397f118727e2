package basic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

func tcpKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "tcp",
		Summary: "Require that a port accepts connections",
		Details: `The connection is made from the step's host, so names resolve and firewalls apply as they do there. If the host's SSH server forwards no connections, bash or nc on the host makes it.`,
		Example: `check "tcp" "supervisor" {
  on      = "agents"
  address = "192.0.2.21:9345"
}`,
	}, tcp{Within: 5 * time.Second})
}

type tcp struct {
	Address *string       `arg:"address" doc:"Where to connect, as \"host:port\"."`
	Host    string        `arg:"host" doc:"With port, in place of address. The default is localhost."`
	Port    *int          `arg:"port" doc:"The port of host."`
	Within  time.Duration `arg:"within" doc:"How long one attempt may take."`
}

type tcpOutputs struct {
	Open    bool   `json:"open" doc:"Whether the connection was accepted."`
	Failure string `json:"failure" doc:"Why it was not."`
}

var hostName = regexp.MustCompile(`^[\w:][\w:.%-]*$`)

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

func (t tcp) Validate() []step.Mistake {
	found := validateWithin(t.Within)
	switch host, port := t.endpoint(); {
	case t.Address != nil && (t.Host != "" || t.Port != nil):
		found.add("address", "Give address, or host and port, but not both.")
	case t.Address != nil && (!hostName.MatchString(host) || !validPort(port)):
		found.add("address", "Write the address as \"host:port\", such as \"192.0.2.21:9345\" or \"[::1]:22\".")
	case !validPort(port):
		found.add("port", "Give a port from 1 to 65535, or an address such as \"192.0.2.21:9345\".")
	case !hostName.MatchString(host):
		found.add("host", "Give a host name or an IP address, with no brackets.")
	}
	return found
}

// endpoint returns empty strings for what is missing or malformed.
func (t tcp) endpoint() (host, port string) {
	if t.Address != nil {
		host, port, _ = net.SplitHostPort(*t.Address)
		return host, port
	}
	if t.Port != nil {
		port = strconv.Itoa(*t.Port)
	}
	return cmp.Or(t.Host, "localhost"), port
}

func (t tcp) Inspect(ctx context.Context, r step.Reader) (step.Finding[step.None, tcpOutputs], error) {
	address := net.JoinHostPort(t.endpoint())
	connection, err := r.Connect(ctx, address, t.Within)
	if errors.Is(err, step.ErrNoTunnel) {
		connection, err = t.connectOnHost(ctx, r)
	}
	found := step.Finding[step.None, tcpOutputs]{Outputs: tcpOutputs(connection)}
	if connection.Open {
		found.Summary = address + " is open"
	} else {
		found.Refuse(fmt.Sprintf("cannot connect to %s: %s", address, connection.Failure), "")
	}
	return found, err
}

// connectScript tries bash first, because there are several nc and not all of them know -z.
const connectScript = `if command -v bash >/dev/null; then exec bash -c 'exec 3<>"/dev/tcp/$1/$2"' bash "$1" "$2"; fi
exec nc -v -z "$1" "$2"`

func (t tcp) connectOnHost(ctx context.Context, r step.Reader) (step.Connection, error) {
	host, port := t.endpoint()
	c := step.Sh(connectScript, host, port)
	c.Timeout = t.Within
	result, err := r.Query(ctx, c)
	complaint := strings.ToLower(strings.TrimSpace(string(result.Stderr)))
	switch {
	case errors.Is(err, step.ErrTimeout) && ctx.Err() == nil:
		return step.Connection{Failure: fmt.Sprintf("no answer within %s", t.Within)}, nil
	case err != nil:
		return step.Connection{}, err
	case result.ExitCode == 0:
		return step.Connection{Open: true}, nil
	case result.ExitCode != 1 || strings.Contains(complaint, "usage"):
		return step.Connection{}, fmt.Errorf("%w, and the host has neither bash nor an nc that knows -z", step.ErrNoTunnel)
	}
	// The cause ends the first line: "bash: connect: Connection refused".
	first, _, _ := strings.Cut(complaint, "\n")
	return step.Connection{Failure: strings.TrimSpace(first[strings.LastIndexByte(first, ':')+1:])}, nil
}
