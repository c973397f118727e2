// Package kubectl reaches Kubernetes with the kubectl on an RKE2 server, so that the operator
// needs no kubeconfig and no route to the API.
package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// Group is the inventory's group of RKE2 servers.
const Group = rke2.Servers

// patience bounds a command. kubectl tries discovery several times over, each with its own timeout.
const patience = 90 * time.Second

// script falls back on the PATH for a server whose data-dir is not the default. The cache is
// turned off because a query may leave no files.
const script = `kubectl=/var/lib/rancher/rke2/bin/kubectl
[ -x "$kubectl" ] || kubectl=kubectl
"$kubectl" --kubeconfig /etc/rancher/rke2/rke2.yaml --cache-dir=/dev/null --request-timeout=15s "$@"`

// Command returns kubectl with args, for what the methods of [Client] do not cover.
func Command(args ...string) step.Command {
	command := step.Sh(script, args...)
	command.Timeout = patience
	return command
}

// Client asks one server.
type Client struct{ r step.Reader }

// On returns a client that asks the host of r.
func On(r step.Reader) Client { return Client{r} }

// Host returns the inventory's name for the server that the client asks.
func (c Client) Host() string { return c.r.Host().Name }

// Now reads the server's clock, which stamps the cluster's objects. The operator's may differ.
func (c Client) Now(ctx context.Context) (time.Time, error) {
	result, err := c.r.Query(ctx, step.Exec("date", "+%s"))
	if err = cmp.Or(err, result.Err("date")); err != nil {
		return time.Time{}, err
	}
	seconds, err := strconv.ParseInt(result.Text(), 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s did not tell the time: %w", c.Host(), err)
	}
	return time.Unix(seconds, 0).UTC(), nil
}

// Serves is for [step.Spec.Serves]: the host's API server answers, and reaches etcd.
func Serves(ctx context.Context, r step.Reader) error {
	command := Command("get", "--raw", "/readyz")
	command.Timeout, command.Shared = 30*time.Second, true
	result, err := r.Query(ctx, command)
	if err == nil && result.ExitCode != 0 {
		return failure("its Kubernetes API is not ready", result)
	}
	return err
}

// ErrNoServer means that no server of a cluster could be asked. It does not mean that there is
// no cluster.
var ErrNoServer = errors.New("no server can be asked")

// Servers returns the servers in the cluster of r's host, in inventory order. Hosts for which
// the inventory names no cluster are a cluster of their own.
func Servers(r step.Reader) []step.Host {
	return slices.DeleteFunc(r.Site().Group(Group), func(h step.Host) bool { return h.Cluster != r.Host().Cluster })
}

// Any returns a client for a server that serves, in the cluster of r's host, which need not
// answer itself. If that host is a server it is tried first. The error is a [*step.Problem]
// that wraps [ErrNoServer].
func Any(ctx context.Context, r step.Reader) (Client, error) {
	own, others := split(r)
	return first(ctx, r, append(own, others...))
}

// Prefer is [Any] for work on a host that may be down, or about to be: it is tried last.
func Prefer(ctx context.Context, r step.Reader) (Client, error) {
	own, others := split(r)
	return first(ctx, r, append(others, own...))
}

func split(r step.Reader) (own, others []string) {
	for _, host := range Servers(r) {
		if host.Name == r.Host().Name {
			own = append(own, host.Name)
		} else {
			others = append(others, host.Name)
		}
	}
	return own, others
}

func first(ctx context.Context, r step.Reader, servers []string) (Client, error) {
	var reasons []string
	for _, name := range servers {
		server := r
		if name != r.Host().Name {
			server = r.On(name)
		}
		err := Serves(ctx, server)
		if err == nil {
			return On(server), nil
		} else if ctx.Err() != nil {
			return Client{}, err
		}
		reasons = append(reasons, name+": "+fault.Brief(err))
	}
	problem := step.Problem{
		Reason: fmt.Sprintf("no server in the cluster of %s can be asked", r.Host().Name),
		Output: strings.Join(reasons, "\n"),
	}
	if len(servers) == 0 {
		problem.Fix = fmt.Sprintf("The inventory needs a host in the group %q whose cluster is that of %s.", Group, r.Host().Name)
	}
	return Client{}, fault.Caused(problem, ErrNoServer)
}

// failure leaves out the standard output, which may be half of a secret.
func failure(reason string, result step.Result) *step.Problem {
	problem := &step.Problem{Reason: reason, Output: strings.TrimSpace(string(result.Stderr))}
	switch {
	case result.ExitCode == 127:
		problem.Reason, problem.Output = "it has no kubectl, so RKE2 has never started there, or has a data-dir of its own", ""
		problem.Fix = "With a data-dir, link its bin/kubectl into /usr/local/bin."
	case strings.Contains(strings.ToLower(problem.Output), "permission denied"):
		problem.Fix = "Log in as root, or set sudo = true on the host."
	}
	return problem
}
