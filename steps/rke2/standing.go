package rke2

import (
	"context"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/rke2"
)

const systemNamespace = "kube-system"

// standing is a machine set against what its cluster has on record under its name.
type standing struct {
	*machine
	cluster *cluster
	quorum  quorum

	// unheard says why the cluster could not be asked. The fields below it are then empty.
	unheard error
	api     kubectl.Client
	node    *kubectl.Node
	secret  *passwordSecret
}

// assess reads the subject of a step and its cluster. role and survivor are the step's arguments.
func assess(ctx context.Context, r step.Reader, role, survivor string) (*standing, error) {
	self, err := readSubject(ctx, r, role)
	if err != nil {
		return nil, err
	}
	c, err := readCluster(ctx, r, self, survivor)
	if err != nil {
		return nil, err
	}
	return c.standingOf(ctx, self)
}

func (c *cluster) standingOf(ctx context.Context, self *machine) (s *standing, err error) {
	s = &standing{machine: self, cluster: c}
	if s.quorum, err = readQuorum(ctx, self.r, c); err != nil {
		return nil, err
	}
	switch {
	case len(c.survivors()) == 0:
		s.unheard = c.noSurvivor()
	case !s.quorum.held():
		s.unheard = s.quorum.lost()
	default:
		s.api, s.unheard = c.api(ctx, self.name)
	}
	if s.unheard != nil {
		return s, ctx.Err()
	}
	if s.node, err = kubectl.Get[kubectl.Node](ctx, s.api, kubectl.NodeRef(self.NodeName)); err != nil {
		return nil, err
	}
	s.secret, err = readSecret(ctx, s.api, self)
	return s, err
}

func (s *standing) heard() bool { return s.unheard == nil }

func (s *standing) rancher() bool { return s.Rancher || s.cluster.rancher() }

func (s *standing) ready() bool { return s.node != nil && s.node.Ready() }

func (s *standing) member() *member { return s.quorum.memberOf(s.machine) }

// foreign reports whether the machine has joined, or founded, another cluster.
func (s *standing) foreign() bool { return s.cluster.disowns(s.machine) && s.member() == nil }

// live reports whether the machine, as it is now, is a working member of the cluster.
func (s *standing) live() bool {
	if own := s.member(); s.runsEtcd() && (own == nil || own.Learner || !own.up) {
		return false
	}
	return s.unit.Running() && s.ready() && s.JoinedBefore() && !s.foreign()
}

// expelled reports whether the machine has the data of a member that etcd has removed.
func (s *standing) expelled() bool {
	return s.runsEtcd() && s.EtcdData && !s.foreign() && s.quorum.held() && s.member() == nil && !s.quorum.joining()
}

// stalePassword reports whether the machine has its place in the cluster, and yet another password
// than the one on record. A restore leaves that behind on nodes that were rebuilt since the snapshot.
func (s *standing) stalePassword() (bool, error) {
	if !s.live() && s.member() == nil {
		return false, nil
	}
	return s.secret.rejects(s.machine)
}

// remains is what the cluster keeps of an earlier machine with the same name.
type remains struct {
	NodeUID string        `json:"node_uid,omitempty"` // of the Node, if that is stale
	Secret  bool          `json:"secret,omitempty"`
	Members []etcd.Member `json:"members,omitempty"`
}

// remains returns what is proven not to be this machine's. It may still be another live machine's.
func (s *standing) remains() (left remains, err error) {
	if !s.heard() || s.live() {
		return remains{}, nil
	}
	for _, m := range s.quorum.members {
		if own := s.member(); m.Node() == s.NodeName && (own == nil || own.ID != m.ID) {
			left.Members = append(left.Members, m.Member)
		}
	}
	if s.member() != nil {
		return left, nil // deleting the Node would remove that member, and a server needs no secret to start
	}
	left.Secret, err = s.secret.rejects(s.machine)
	unclaimed := s.secret == nil && (!s.JoinedBefore() || s.foreign())
	if s.node != nil && (left.Secret || unclaimed) {
		left.NodeUID = s.node.UID
	}
	return left, err
}

// describe names each of the remains.
func (left remains) describe(nodeName string) []string {
	var all []string
	if left.NodeUID != "" {
		all = append(all, "the Node "+nodeName)
	}
	for _, m := range left.Members {
		all = append(all, "the etcd member "+m.String())
	}
	if left.Secret {
		all = append(all, "the Secret "+rke2.PasswordSecret(nodeName))
	}
	return all
}
