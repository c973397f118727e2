// Package pve reads a Proxmox VE cluster, of version 7, 8 or 9, on one of its nodes: from the files
// of /etc/pve where those are the authority, and otherwise through pvesh, which takes over a second to start.
package pve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
)

// Group is the inventory's group of Proxmox nodes.
const Group = "proxmox"

// Client asks one node, which passes on what concerns another.
type Client struct {
	r step.Reader
	// answers holds what the node has said, by command. It is nil in a client that asks afresh each time.
	answers map[string]step.Result
}

// On returns a client that asks the host of r.
func On(r step.Reader) Client { return Client{r: r} }

// Cached returns a client that asks each question once, and may take an answer that the run got
// from pvesh moments ago. To see a change, make another. It is not for a check before something is destroyed.
func Cached(r step.Reader) Client { return Client{r, map[string]step.Result{}} }

// QM returns a qm command. qm decodes its arguments by the locale, and under LC_ALL=C would store
// U+FFFD for each byte that is not ASCII.
func QM(args ...string) step.Command {
	return step.Command{Script: "LC_ALL=C.UTF-8 qm " + step.Quote(args...)}
}

// Host returns the inventory's name for the node that the client asks.
func (c Client) Host() string { return c.r.Host().Name }

// Serves is for [step.Spec.Serves]. A node without quorum does not serve: what it says of
// guests may be out of date, and it can change nothing.
func Serves(ctx context.Context, r step.Reader) error {
	_, err := On(r).Quorate(ctx)
	return err
}

// Answers is [Serves] for a kind that needs no quorum.
func Answers(ctx context.Context, r step.Reader) error {
	_, err := On(r).Cluster(ctx)
	return err
}

// ErrNoHosts means that the inventory has no host in [Group].
var ErrNoHosts = errors.New(`the inventory has no host in the group "` + Group + `"`)

// Any returns a client for the first host of [Group] that serves. r may be on any host.
func Any(ctx context.Context, r step.Reader) (Client, error) {
	var failures []error
	for _, host := range r.Site().Group(Group) {
		err := Serves(ctx, r.On(host.Name))
		if err == nil {
			return On(r.On(host.Name)), nil
		} else if ctx.Err() != nil {
			return Client{}, err
		}
		failures = append(failures, fmt.Errorf("%s: %w", host.Name, err))
	}
	if len(failures) == 0 {
		return Client{}, ErrNoHosts
	}
	return Client{}, fmt.Errorf("no Proxmox host can serve:\n%w", errors.Join(failures...))
}

// ErrNotInInventory is the cause of an error of [Client.HostOf] when every host has answered.
var ErrNotInInventory = errors.New("the node is not in the inventory")

// resembles reports whether a host has a node's name or address. That proves nothing, since two
// clusters may both have a "pve1".
func resembles(host step.Host, node Node) bool {
	short, _, _ := strings.Cut(host.Name, ".")
	return strings.EqualFold(short, node.Name) || node.IP != "" && host.Address == node.IP
}

// HostOf returns the inventory's name for a node of cluster, which is this client's.
func (c Client) HostOf(ctx context.Context, cluster Cluster, name string) (string, error) {
	node, _ := cluster.Node(name)
	if node.Local {
		return c.Host(), nil
	}
	var likely, others []step.Host
	for _, host := range c.r.Site().Hosts {
		switch {
		case host.Name == c.Host():
		case resembles(host, node):
			likely = append(likely, host)
		case slices.Contains(host.Groups, Group):
			others = append(others, host)
		}
	}
	var failures []error
	for _, host := range append(likely, others...) {
		theirs, err := On(c.r.On(host.Name)).Cluster(ctx)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", host.Name, err))
		} else if theirs.Local() == name && theirs.Same(cluster) {
			return host.Name, nil
		}
	}
	if len(failures) > 0 {
		return "", fmt.Errorf("no host that answers is the node %s:\n%w", name, errors.Join(failures...))
	}
	return "", fault.Caused(step.Problem{
		Reason: "no host of the inventory is the node " + name + ", and qm works only on a VM's own node",
		Fix:    fmt.Sprintf("Add it to the inventory, with groups = [%q].", Group),
	}, ErrNotInInventory)
}

func failure(what string, result step.Result) error {
	problem := &step.Problem{Reason: what + " failed", Output: result.Output()}
	switch {
	case result.ExitCode == 127:
		problem.Reason = "the host has no pvesh, so it is no Proxmox node"
	case strings.Contains(problem.Output, "please run as root"), strings.Contains(problem.Output, "Permission denied"):
		problem.Fix = "Log in as root, or set sudo = true on the host."
	}
	return problem
}
