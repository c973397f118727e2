package rke2

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// cluster is what the servers of a host's cluster say of themselves.
type cluster struct {
	servers []*machine // those that answered, in inventory order
	silent  []string   // the others, of which nothing is known
	why     []string   // for each silent one, a line that says why

	// ca tells the cluster from one that a rebuilt server has founded. It is empty if no server
	// that answered has been in any.
	ca string
}

// readServers reads every server that answers. self, if not nil, has been read already.
func readServers(ctx context.Context, r step.Reader, self *machine) (*cluster, error) {
	c := &cluster{silent: []string{}}
	for _, host := range kubectl.Servers(r) {
		if self != nil && host.Name == self.name {
			c.servers = append(c.servers, self)
		} else if m, err := readMachine(ctx, r.On(host.Name), server); err == nil {
			c.servers = append(c.servers, m)
		} else if ctx.Err() != nil {
			return nil, err
		} else {
			c.silent, c.why = append(c.silent, host.Name), append(c.why, host.Name+": "+fault.FirstLine(err))
		}
	}
	return c, nil
}

// readCluster is readServers, and decides which cluster is meant: that of survivor, if given.
func readCluster(ctx context.Context, r step.Reader, self *machine, survivor string) (*cluster, error) {
	c, err := readServers(ctx, r, self)
	if err != nil {
		return nil, err
	} else if survivor == "" {
		return c, c.elect(ctx, r, self)
	}
	m := c.server(survivor)
	if m == nil || !m.JoinedBefore() {
		return nil, &step.Problem{
			Reason: fmt.Sprintf("the survivor %q is not a server of this cluster that answers and has joined", survivor),
			Output: strings.Join(c.why, "\n"),
		}
	}
	c.ca = m.CA
	return c, nil
}

// elect takes the cluster that most servers are in. One server alone may have founded its own, so
// there and in a tie the agents are asked which cluster they joined.
func (c *cluster) elect(ctx context.Context, r step.Reader, self *machine) error {
	var votes []string
	for _, m := range c.servers {
		if m.JoinedBefore() && m.CA != "" {
			votes = append(votes, m.CA)
		}
	}
	leaders, most := commonest(votes)
	if len(leaders) == 0 {
		return nil
	} else if c.ca = leaders[0]; len(leaders) == 1 && most > 1 {
		return nil
	}
	votes = nil
	for m := range joinedAgents(ctx, r, self) {
		if len(leaders) == 1 && m.CA == c.ca {
			return nil
		} else if m.CA != "" {
			votes = append(votes, m.CA)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if chosen, _ := commonest(votes); len(chosen) == 1 {
		c.ca = chosen[0]
	} else if len(leaders) > 1 {
		return &step.Problem{
			Reason: "the servers are in different clusters, and belay cannot tell which is the real one",
			Fix:    "Compare what kubectl get nodes says on each, and name a server of the real cluster with survivor.",
		}
	}
	return nil
}

// joinedAgents reads, one by one, the cluster's agents that answer and have joined. self, if not
// nil, has been read already.
func joinedAgents(ctx context.Context, r step.Reader, self *machine) iter.Seq[*machine] {
	return func(yield func(*machine) bool) {
		for _, host := range r.Site().Group(rke2.Agents) {
			if host.Cluster != r.Host().Cluster {
				continue
			}
			m, err := self, ctx.Err()
			if err == nil && (self == nil || host.Name != self.name) {
				m, err = readMachine(ctx, r.On(host.Name), agent)
			}
			if err == nil && m.JoinedBefore() && !yield(m) {
				return
			}
		}
	}
}

// commonest returns the values that occur most often, and how often that is.
func commonest(values []string) (leaders []string, most int) {
	counts := map[string]int{}
	for _, value := range values {
		if counts[value]++; counts[value] > most {
			leaders, most = nil, counts[value]
		}
		if counts[value] == most {
			leaders = append(leaders, value)
		}
	}
	return leaders, most
}

func (c *cluster) server(name string) *machine {
	if i := slices.IndexFunc(c.servers, func(m *machine) bool { return m.name == name }); i >= 0 {
		return c.servers[i]
	}
	return nil
}

func (c *cluster) where(holds func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(c.servers), func(m *machine) bool { return !holds(m) })
}

// disowns reports whether a machine has joined another cluster than this.
func (c *cluster) disowns(m *machine) bool {
	return m.JoinedBefore() && m.CA != "" && c.ca != "" && m.CA != c.ca
}

// members returns the servers that have joined this cluster.
func (c *cluster) members() []*machine {
	return c.where(func(m *machine) bool { return m.JoinedBefore() && !c.disowns(m) })
}

// survivors returns the servers that hold the cluster's data.
func (c *cluster) survivors() []*machine {
	return c.where(func(m *machine) bool { return m.EtcdData && !c.disowns(m) })
}

func (c *cluster) rancher() bool {
	return len(c.where(func(m *machine) bool { return m.Rancher })) > 0
}

// noSurvivor explains that no server which answered holds the cluster's data.
func (c *cluster) noSurvivor() *step.Problem {
	if len(c.silent) > 0 {
		return &step.Problem{
			Reason: fmt.Sprintf("%s cannot be asked, and no other server holds the cluster's data", phrase.List(c.silent)),
			Output: strings.Join(c.why, "\n"),
			Fix:    "A server that does not answer may still hold the cluster. Bring one back, or put right how belay reaches it.",
		}
	}
	problem := &step.Problem{
		Reason: "no server holds the cluster's data",
		Fix:    "The runbook restore-etcd brings it back from two things: an etcd snapshot, and the server token that was in force when it was taken.",
	}
	if strangers := names(c.where(c.disowns)); len(strangers) > 0 {
		problem.Reason += fmt.Sprintf(": %s is in another cluster than the agents", phrase.List(strangers))
		problem.Fix += fmt.Sprintf(" If the new cluster is the one that you want, set survivor = %q.", strangers[0])
	}
	return problem
}

// api returns a client for a server of this cluster, and of no other. last is tried last.
func (c *cluster) api(ctx context.Context, last string) (kubectl.Client, error) {
	members := c.members()
	if i := slices.Index(names(members), last); i >= 0 {
		members = slices.Concat(members[:i], members[i+1:], members[i:i+1])
	}
	reasons := slices.Clone(c.why)
	for _, m := range members {
		err := kubectl.Serves(ctx, m.r)
		if err == nil || ctx.Err() != nil {
			return kubectl.On(m.r), err
		}
		reasons = append(reasons, m.name+": "+err.Error())
	}
	return kubectl.Client{}, &step.Problem{
		Reason: "no server's Kubernetes API is ready", Output: strings.Join(reasons, "\n"),
		Fix: "Start the servers that are stopped; the runbook recover-power-loss does.",
	}
}

func names(machines []*machine) []string {
	all := []string{}
	for _, m := range machines {
		all = append(all, m.name)
	}
	return all
}
