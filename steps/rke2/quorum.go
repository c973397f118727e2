package rke2

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

// quorum is the state of a cluster's etcd.
type quorum struct {
	healthy []*machine // the servers whose member completed a read; with none, there is no quorum
	members []member   // empty if none answered
	reasons []string   // a line for each server whose member is not healthy
	silent  bool       // one of those did not tell its health
}

type member struct {
	etcd.Member
	up bool // it is healthy, or where there is no quorum, it answers
}

// electionPatience allows for a split vote. With RKE2's settings, one round takes up to ten seconds.
const electionPatience = 30 * time.Second

// readQuorum waits out an election, during which no member is healthy and yet quorum is not lost.
func readQuorum(ctx context.Context, r step.Reader, c *cluster) (q quorum, err error) {
	_, err = r.Poll(ctx, pollEvery, electionPatience, func() (_ bool, err error) {
		q, err = askMembers(ctx, c)
		return !q.mayBeElecting(), err
	})
	if err == nil && !q.held() && q.silent {
		if err = requireAPIDown(ctx, c, q); err != nil {
			// Quorum may have returned since the members were asked.
			if now, failure := askMembers(ctx, c); failure == nil && now.held() {
				return now, nil
			}
		}
	}
	return q, err
}

// askMembers asks every member on its own host, and else through a peer.
func askMembers(ctx context.Context, c *cluster) (quorum, error) {
	q := quorum{reasons: slices.Clone(c.why)}
	views := map[string]etcd.View{}
	var witness *machine
	for _, m := range c.survivors() {
		m.etcd().ExpectLook(ctx)
	}
	for _, m := range c.survivors() {
		view, err := m.etcd().Look(ctx)
		if err != nil {
			return quorum{}, err
		}
		views[m.EtcdName] = view
		if len(view.Members) > 0 && (witness == nil || view.Healthy && !q.held()) {
			witness = m
		}
		if view.Healthy {
			q.healthy = append(q.healthy, m)
		} else {
			q.reasons, q.silent = append(q.reasons, m.name+": "+view.Reason), q.silent || view.Silent
		}
	}
	if witness == nil {
		return q, nil
	}
	for _, listed := range views[witness.EtcdName].Members {
		view, asked := views[listed.Name]
		up := view.Healthy || !q.held() && len(view.Members) > 0
		if !asked {
			var err error
			if up, err = witness.etcd().Reaches(ctx, listed); err != nil {
				return quorum{}, err
			}
		}
		q.members = append(q.members, member{listed, up})
	}
	for _, m := range q.healthy {
		if q.memberOf(m) == nil && !q.joining() {
			return quorum{}, &step.Problem{
				Reason: fmt.Sprintf("%s and %s each have an etcd quorum of their own", witness.name, m.name),
				Fix:    "Decide whose data counts, and stop the servers of the other side with rke2-killall.sh.",
			}
		}
	}
	return q, nil
}

// requireAPIDown keeps an etcd that belay cannot reach from being taken for one that is down: an API
// server is ready only while etcd has quorum.
func requireAPIDown(ctx context.Context, c *cluster, q quorum) error {
	for _, m := range c.members() {
		if kubectl.Serves(ctx, m.r) == nil {
			return &step.Problem{
				Reason: "belay cannot tell the state of etcd: no member says that it is healthy, but the Kubernetes API on " + m.name + " is ready",
				Output: strings.Join(q.reasons, "\n"),
				Fix:    "etcd is probably well. On a server, try /health at the listen-metrics-urls of " + m.DataDir() + "/server/db/etcd/config",
			}
		}
	}
	return ctx.Err()
}

func (q quorum) held() bool { return len(q.healthy) > 0 }

// mayBeElecting reports whether a voter has gone that may have led, and enough are left to choose another.
func (q quorum) mayBeElecting() bool {
	down := len(q.down())
	return !q.held() && down > 0 && q.voters()-down > q.voters()/2
}

// memberOf returns the member that runs on the data of m, or nil.
func (q quorum) memberOf(m *machine) *member {
	for i := range q.members {
		if m.EtcdData && m.EtcdName != "" && q.members[i].Name == m.EtcdName {
			return &q.members[i]
		}
	}
	return nil
}

// joining reports whether a member has been added whose name is not known yet.
func (q quorum) joining() bool {
	return slices.ContainsFunc(q.members, func(m member) bool { return m.Name == "" })
}

func (q quorum) named(holds func(member) bool) []string {
	all := []string{}
	for _, m := range q.members {
		if holds(m) {
			all = append(all, m.String())
		}
	}
	return all
}

func (q quorum) voters() int        { return len(q.named(func(m member) bool { return !m.Learner })) }
func (q quorum) down() []string     { return q.named(func(m member) bool { return !m.Learner && !m.up }) }
func (q quorum) learners() []string { return q.named(func(m member) bool { return m.Learner }) }

// tolerates returns how many more voters may fail. Dead members count until they are removed.
func (q quorum) tolerates() int {
	if !q.held() {
		return 0
	}
	return max(q.voters()-len(q.down())-(q.voters()/2+1), 0)
}

// lost explains that there is no quorum.
func (q quorum) lost() *step.Problem {
	problem := &step.Problem{
		Reason: "etcd has no quorum", Output: strings.Join(q.reasons, "\n"),
		Fix: "Start every server that still has its data; the runbook recover-power-loss does. If too many are gone for good, etcd_reset makes a cluster of one survivor.",
	}
	if voters := q.voters(); voters > 0 {
		problem.Expected = fmt.Sprintf("%d of %d members", voters/2+1, voters)
		problem.Seen = fmt.Sprintf("%d answering", voters-len(q.down()))
		if voters-len(q.down()) > voters/2 {
			problem.Seen += ", but none can complete a read"
		}
	}
	return problem
}
