package kubectl

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// Subject is a host of the inventory as Kubernetes knows it.
type Subject struct {
	Name string // of its Node
	Node *Node  // nil if there is none
	// Silent is why the host could not say its name, which the inventory then gave.
	Silent error
}

// Find returns the Node of r's host. Unless name is given, the host is asked for it, and where
// the host does not answer, the Node must be the only one that [Resembles] it.
func (c Client) Find(ctx context.Context, r step.Reader, name string) (Subject, error) {
	var s Subject
	if s.Name = name; name == "" {
		s.Name, s.Silent = rke2.NodeName(ctx, r)
	}
	if s.Silent == nil {
		var err error
		s.Node, err = Get[Node](ctx, c, NodeRef(s.Name))
		return s, err
	}
	nodes, err := List[Node](ctx, c, Nodes, Filter{})
	if err != nil {
		return s, err
	}
	host := r.Host()
	nodes = slices.DeleteFunc(nodes, func(n Node) bool {
		return !n.Resembles(host) || !n.at(host) && slices.ContainsFunc(r.Site().Hosts, n.at)
	})
	if len(nodes) != 1 {
		return s, &step.Problem{
			Reason: fmt.Sprintf("%s cannot be asked for the name of its Node, and %d Nodes have its name or address", host.Name, len(nodes)),
			Output: s.Silent.Error(),
			Fix:    giveName,
		}
	}
	s.Name, s.Node = nodes[0].Name, &nodes[0]
	return s, nil
}

// RequireOwn is [Subject.Require] before a disruption. Where only its name ties the Node to a
// silent host, it also refuses if another host of the cluster says that the Node is its own.
func (s Subject) RequireOwn(ctx context.Context, r step.Reader, report *step.Report) bool {
	if !s.Require(report) {
		return false
	} else if s.Silent == nil || s.Node.at(r.Host()) {
		return true
	}
	for _, host := range slices.Concat(r.Site().Group(rke2.Servers), r.Site().Group(rke2.Agents)) {
		if host.Cluster != r.Host().Cluster || host.Name == r.Host().Name {
			continue
		}
		if name, err := rke2.NodeName(ctx, r.On(host.Name)); err == nil && name == s.Name {
			report.Refuse(fmt.Sprintf("%s does not answer, and the Node %s is that of the host %s", r.Host().Name, s.Name, host.Name), giveName)
			return false
		}
	}
	return true
}

const giveName = "Give the Node's name with the argument node."

// Resembles reports whether the Node has a host's name or address, as the inventory gives them.
func (n Node) Resembles(host step.Host) bool {
	return strings.EqualFold(n.Name, host.Name) || n.at(host)
}

func (n Node) at(host step.Host) bool {
	return host.Address != "" && slices.ContainsFunc(n.Status.Addresses, func(a Address) bool { return strings.EqualFold(a.Address, host.Address) })
}

// Require refuses unless the Node exists, and reports whether it does.
func (s Subject) Require(report *step.Report) bool {
	if s.Node == nil {
		report.Refuse("the cluster has no Node named "+s.Name, "If the host was rebuilt, bring it back with the runbook rejoin-node.")
	}
	return s.Node != nil
}

// Every is how often the API is asked about something that is awaited.
const Every = 5 * time.Second

// Await looks until the finding is satisfied or the time is up, and returns the last look. An
// error does not end the wait, since the API is often part of what is coming back.
func Await[O any](
	ctx context.Context, r step.Reader, within time.Duration,
	look func(context.Context, step.Reader) (step.Finding[step.None, O], error),
) (found step.Finding[step.None, O], failure error) {
	_, err := r.Poll(ctx, Every, within, func() (bool, error) {
		found, failure = look(ctx, r)
		return failure == nil && found.Satisfied(), nil
	})
	if err != nil {
		return found, err
	}
	return found, failure
}
