package rke2

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
)

func joinKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "rke2_join",
		Summary: "Join a server or an agent to its RKE2 cluster",
		Details: `It takes the token and the cluster's settings from a surviving server, writes them to ` + joinFile + ` with that server's address, and starts RKE2. It fails early when systemd or the cluster shows that the start is in vain, and ends when the Node is Ready and has the labels, taints and role that rke2_forget saved. Servers join one at a time, whatever the step's batch is.

A server that etcd has removed, or a node that is in another cluster, has its data moved aside first. That needs --approve rke2_join:HOST.

On a cluster that Rancher provisioned it says what to do in Rancher, waits for the operator, and verifies the result.`,
		Example: `step "rke2_join" "join" {
  on = "worker-1"
}`,
	}, join{Within: startPatience})
}

type join struct {
	Role      string            `arg:"role" oneof:"server agent" doc:"By default from the node's group in the inventory."`
	ServerURL string            `arg:"server_url" doc:"The URL to join, such as a load balancer's. By default the node's own setting if the cluster answers there, or else a survivor's."`
	Survivor  string            `arg:"survivor" doc:"A server of the real cluster, where belay cannot tell which that is."`
	Settings  map[string]string `arg:"settings" doc:"Further keys of config.yaml for a node that joins afresh, such as node-ip."`
	Labels    map[string]string `arg:"labels" doc:"Labels for the Node. They are set through the API, so node-role.kubernetes.io/worker works."`
	Found     bool              `arg:"found" doc:"Found a new cluster on its first server. Refused unless every other server answers and is empty."`
	Within    time.Duration     `arg:"within" doc:"How long the node has to become Ready."`
}

type joinOutputs struct {
	Node string `json:"node" doc:"The name of its Node."`
	Role role   `json:"role" doc:"server or agent."`
}

type joinPlan struct {
	joinOutputs
	Rancher bool `json:"rancher,omitempty"`

	Aside     string `json:"aside,omitempty"` // the folder to move aside
	Configure bool   `json:"configure,omitempty"`
	Start     bool   `json:"start,omitempty"`

	Source string `json:"source,omitempty"` // the survivor; empty when founding
	URL    string `json:"url,omitempty"`
	API    string `json:"api"`

	Marks marks `json:"marks"`
	Saved bool  `json:"saved,omitempty"` // there is a ConfigMap of marks to delete
}

type joinFinding = step.Finding[joinPlan, joinOutputs]

func (j join) Validate() []step.Mistake {
	found := checkSettings(j.Settings)
	found.Wait("within", j.Within)
	if j.ServerURL != "" && !strings.HasPrefix(j.ServerURL, "https://") {
		found.Add("server_url", `Give a URL, such as "https://rke2.example.com:9345".`)
	}
	if j.Found && (j.ServerURL != "" || j.Survivor != "" || j.Role == string(agent)) {
		found.Add("found", "Only a server with no cluster to join can found one: leave out server_url and survivor.")
	}
	return found
}

func (j join) assess(ctx context.Context, r step.Reader) (*standing, error) {
	if !j.Found {
		return assess(ctx, r, j.Role, j.Survivor)
	}
	self, err := readSubject(ctx, r, j.Role)
	if err != nil {
		return nil, err
	}
	c, err := readServers(ctx, r, self)
	if err != nil {
		return nil, err
	}
	// The agents of a cluster that has been given up have no say in a new one.
	if len(c.where(func(m *machine) bool { return m != self && m.JoinedBefore() })) == 0 {
		c.ca = self.CA
	} else if err := c.elect(ctx, r, self); err != nil {
		return nil, err
	}
	return c.standingOf(ctx, self)
}

func (j join) Inspect(ctx context.Context, r step.Reader) (joinFinding, error) {
	var found joinFinding
	s, err := j.assess(ctx, r)
	if err != nil {
		return found, err
	}
	found.Outputs = joinOutputs{Node: s.NodeName, Role: s.role}
	found.Plan = joinPlan{joinOutputs: found.Outputs, API: s.name}
	plan := &found.Plan
	if s.heard() {
		plan.API = s.api.Host()
		if plan.Marks, plan.Saved, err = loadMarks(ctx, s.api, s.NodeName); err != nil {
			return found, err
		}
	}
	switch {
	case s.live():
		found.Summary = s.NodeName + " is a live member"
	case s.rancher():
		found.Plan.Rancher = true
		found.Change("have Rancher register %s", s.name)
		return found, nil
	case j.Found && (!s.EtcdData || s.foreign()):
		err = j.planFounding(ctx, &found, s)
	case s.unheard != nil:
		return found, fault.Refuse(&found.Report, s.unheard)
	default:
		err = j.planJoining(ctx, &found, s)
	}
	if err != nil || len(found.Refusals) > 0 {
		found.Changes = nil
		return found, err
	}

	plan.Marks.label(j.Labels)
	if lacking := plan.Marks.missing(s.node).String(); lacking != "" {
		found.Change("give the Node %s", lacking)
	} else if plan.Saved {
		found.Change("delete the ConfigMap %s, whose labels and taints the Node has", marksRef(s.NodeName).Name)
	}
	return found, nil
}

func (j join) planFounding(ctx context.Context, found *joinFinding, s *standing) error {
	const fix = "Leave found out to join the cluster that there is."
	alive := names(s.cluster.where(func(m *machine) bool { return m != s.machine && (m.JoinedBefore() || started(m.unit)) }))
	servers := kubectl.Servers(s.r)
	switch {
	case len(alive) > 0:
		found.Refuse("a second cluster would be founded beside that of "+phrase.List(alive), fix)
	case len(s.cluster.silent) > 0:
		found.Refusals = append(found.Refusals, *s.cluster.noSurvivor())
	case len(servers) == 0 || servers[0].Name != s.name || !s.runsEtcd():
		// Otherwise a step on all servers would find all of them empty, and found a cluster on each.
		found.Refuse("only the cluster's first server in the inventory may found it, and only if it runs etcd", "Found it there, and have the others join.")
	case s.Get("server") != "":
		found.Refuse(s.name+" is set to join "+s.Get("server"), "Take server out of its settings. "+fix)
	}
	s.refuseStart(&found.Report)
	wanted, _ := settingsFor(s.machine, nil, j.Settings)
	wanted.refuseClashes(&found.Report, s.machine)
	found.Plan.Configure, found.Plan.Start, found.Risk = len(j.Settings) > 0, true, step.Outage
	found.Change("found a new, empty cluster on %s", s.name)
	return wanted.refuseUnmet(ctx, &found.Report, s.machine, nil)
}

func (j join) planJoining(ctx context.Context, found *joinFinding, s *standing) error {
	plan := &found.Plan
	if s.node != nil && !s.JoinedBefore() { // it has kept its password, so its Node was not forgotten
		plan.Marks.addRole(s.node)
	}
	if err := j.refuseJoining(ctx, found, s); err != nil || len(found.Refusals) > 0 {
		return err
	}
	switch {
	case s.foreign():
		plan.Aside, found.Risk = s.DataDir()+"/server", step.DataLoss
		found.Change("take %s out of the other cluster that it is in: stop its containers, and move aside any %s", s.name, plan.Aside)
	case s.expelled():
		plan.Aside, found.Risk = s.DataDir()+"/server/db", step.DataLoss
		found.Change("stop the containers of %s, and move aside %s, the data of a member that etcd has removed", s.name, plan.Aside)
	case s.unit.Running():
		found.Risk = step.Outage
	}

	// One that has its place in the cluster is only started.
	plan.Start, plan.Configure = true, s.member() == nil && (plan.Aside != "" || s.runsEtcd() || s.node == nil || !s.JoinedBefore())
	sources := slices.DeleteFunc(slices.Clone(s.quorum.healthy), func(m *machine) bool {
		return plan.Configure && (m == s.machine || !m.unit.Running() || m.Token == "" || s.quorum.memberOf(m) == nil)
	})
	if len(sources) == 0 {
		found.Refuse("no server with a healthy etcd member runs "+server.unit(), "Start one, with rke2_start.")
		return nil
	}
	source := sources[0]
	plan.Source = source.name
	if plan.Configure {
		urls := []string{s.Get("server"), supervisorURL(s.quorum.memberOf(source).Address())}
		if j.ServerURL != "" {
			urls = []string{j.ServerURL}
		}
		var err error
		if plan.URL, err = chooseURL(ctx, &found.Report, s.machine, source.CA, urls...); err != nil {
			return err
		}
		wanted, omitted := j.settings(s.machine, source, *plan)
		if len(omitted) > 0 {
			found.Warn("%s does not take %s from %s, as that may describe one machine: set its own in config.yaml, or give it in settings", s.name, phrase.List(omitted), source.name)
		}
		wanted.refuseClashes(&found.Report, s.machine)
		found.Change("point %s at %s, and set in %s: %s", s.name, plan.URL, joinFile, phrase.List(wanted.keys()))
	} else {
		settings{}.refuseClashes(&found.Report, s.machine)
	}
	found.Change("start %s afresh, and wait until %s is Ready", s.role.unit(), s.NodeName)
	return nil
}

// settings adds to [settingsFor] the server to join, and the role that the node had, unless it has
// been given another.
func (j join) settings(self, source *machine, plan joinPlan) (wanted settings, omitted []string) {
	wanted, omitted = settingsFor(self, source, j.Settings)
	if plan.URL != "" {
		wanted["server"] = []string{plan.URL}
	}
	config := wanted.over(self)
	if self.role == server && !slices.ContainsFunc(roleSwitches, func(key string) bool { return config.Get(key) != "" }) {
		for _, key := range plan.Marks.Role {
			wanted[key] = []string{"true"}
		}
	}
	return wanted, omitted
}

// refuseJoining gives the reasons for which the cluster would not take the node.
func (j join) refuseJoining(ctx context.Context, found *joinFinding, s *standing) error {
	report, witness := &found.Report, s.quorum.healthy[0]
	s.refuseStart(report)
	wanted, _ := j.settings(s.machine, witness, found.Plan)
	if err := wanted.refuseUnmet(ctx, report, s.machine, witness); err != nil {
		return err
	}
	left, err := s.remains()
	if err != nil {
		return err
	} else if stale := left.describe(s.NodeName); len(stale) > 0 {
		report.Refuse(fmt.Sprintf("the cluster remembers another %s: %s", s.NodeName, phrase.List(stale)), forgetFirst)
	}
	dead := s.quorum.named(func(m member) bool { return !m.Learner && !m.up && m.Node() != s.NodeName })
	if s.role == server && !wanted.over(s.machine).Enabled("disable-etcd") && s.member() == nil && len(dead) > 0 {
		report.Refuse("etcd takes no new member while one is down: "+phrase.List(dead), "Start that server first, or if it was rebuilt too, run rke2_forget on it.")
	}
	version, err := s.cluster.version(ctx, &s.api, s.name)
	refuseSkew(report, s.role, s.Version, version)
	return err
}
