// Package pve reads a Proxmox VE cluster, of version 7, 8 or 9, through pvesh on one of its nodes.
package pve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Group is the inventory's group of Proxmox nodes.
const Group = "proxmox"

// patience bounds a question. One about another node goes there by SSH, and hangs if that node does.
const patience = 2 * time.Minute

// Client asks one node, which passes on what concerns another.
type Client struct{ r step.Reader }

// On returns a client that asks the host of r.
func On(r step.Reader) Client { return Client{r} }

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

// HostOf returns the inventory's name for a node of cluster, which is this client's. A likely
// name or address only decides who is asked first, since two clusters may both have a "pve1".
func (c Client) HostOf(ctx context.Context, cluster Cluster, name string) (string, error) {
	node, _ := cluster.Node(name)
	if node.Local {
		return c.Host(), nil
	}
	var likely, others []step.Host
	for _, host := range c.r.Site().Hosts {
		short, _, _ := strings.Cut(host.Name, ".")
		switch {
		case host.Name == c.Host():
		case strings.EqualFold(short, name), node.IP != "" && host.Address == node.IP:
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
	return "", &step.Problem{
		Reason: "no host of the inventory is the node " + name + ", and qm works only on a VM's own node",
		Fix:    fmt.Sprintf("Add it to the inventory, with groups = [%q].", Group),
	}
}

func getCommand(path string, options []string) step.Command {
	command := step.Exec(slices.Concat([]string{"pvesh", "get", path}, options, []string{"--output-format", "json"})...)
	command.Timeout, command.Large, command.Shared = patience, true, path == statusPath
	return command
}

// expect is [step.Reader.Expect] for the same request to each of some nodes.
func (c Client) expect(ctx context.Context, nodes []string, below string, options ...string) {
	for _, node := range nodes {
		c.r.Expect(ctx, getCommand("/nodes/"+node+below, options))
	}
}

// get decodes the answer to "pvesh get".
func get[T any](ctx context.Context, c Client, path string, options ...string) (T, error) {
	var answer T
	result, err := c.r.Query(ctx, getCommand(path, options))
	if err != nil {
		return answer, err
	} else if result.ExitCode != 0 {
		return answer, failure("pvesh get "+path, result)
	}
	// Decoding null would pass for an empty listing.
	if result.Text() == "null" || json.Unmarshal(result.Stdout, &answer) != nil {
		return answer, &step.Problem{Reason: "the answer to pvesh get " + path + " cannot be understood", Output: result.Output()}
	}
	return answer, nil
}

func failure(what string, result step.Result) error {
	problem := &step.Problem{Reason: what + " failed", Output: result.Output()}
	switch {
	case result.ExitCode == 127:
		problem.Reason = "the host has no pvesh, so it is no Proxmox node"
	case strings.Contains(problem.Output, "please run as root"):
		problem.Fix = "Log in as root, or set sudo = true on the host."
	}
	return problem
}
