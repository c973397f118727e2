package rke2

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/rke2"
	"github.com/belay-run/belay/steps/internal/systemd"
)

// A role is what a node runs: server or agent.
type role string

const (
	server role = "server"
	agent  role = "agent"
)

func (r role) unit() string { return "rke2-" + string(r) + ".service" }

func (r role) other() role {
	if r == server {
		return agent
	}
	return server
}

// roleOf returns the role that a step was given, or else the one that the inventory implies.
func roleOf(host step.Host, given string) (role, error) {
	isServer, isAgent := slices.Contains(host.Groups, rke2.Servers), slices.Contains(host.Groups, rke2.Agents)
	switch {
	case given != "":
		return role(given), nil
	case isServer && !isAgent:
		return server, nil
	case isAgent && !isServer:
		return agent, nil
	}
	return "", &step.Problem{
		Reason: fmt.Sprintf("the inventory does not say whether %s is a server or an agent", host.Name),
		Fix:    fmt.Sprintf("Name the node with on, and put it in one of the groups %q and %q.", rke2.Servers, rke2.Agents),
	}
}

// machine is what a host says of itself, with no word from its cluster.
type machine struct {
	rke2.Host
	rke2.Identity

	r               step.Reader
	name            string // in the inventory
	role            role
	unit, otherUnit systemd.Unit
}

func readMachine(ctx context.Context, r step.Reader, as role) (*machine, error) {
	m := &machine{r: r, name: r.Host().Name, role: as}
	var err error
	if m.Host, err = rke2.Look(ctx, r); err != nil {
		return nil, err
	}
	if m.Identity, err = rke2.ReadIdentity(ctx, r, m.DataDir()); err != nil {
		return nil, err
	}
	state, err := systemd.Show(ctx, r, as.unit(), as.other().unit())
	m.unit, m.otherUnit = state.Units[as.unit()], state.Units[as.other().unit()]
	return m, err
}

// readSubject reads the host of a step. given is its role argument.
func readSubject(ctx context.Context, r step.Reader, given string) (*machine, error) {
	as, err := roleOf(r.Host(), given)
	if err != nil {
		return nil, err
	}
	return readMachine(ctx, r, as)
}

func (m *machine) installed() bool { return m.Version != "" && m.unit.Exists() }

// runsEtcd tells a server that has an etcd member, or is to have one, from one with only the API.
func (m *machine) runsEtcd() bool { return m.role == server && !m.Enabled("disable-etcd") }

func (m *machine) etcd() etcd.Client { return etcd.On(m.r, m.DataDir()) }

// started reports whether a unit runs or is trying to. A server tries until etcd has a quorum.
func started(unit systemd.Unit) bool { return unit.Running() || unit.Active == "activating" }

// refuseStart gives the reasons for which the unit cannot be started, whatever the cluster says.
func (m *machine) refuseStart(report *step.Report) {
	switch {
	case m.unit.Masked():
		report.Refuse(m.role.unit()+" is masked", "Somebody meant it to stay down. If that is over: systemctl unmask "+m.role.unit())
	case !m.installed():
		report.Refuse("RKE2 is not installed on "+m.name, "Install it with rke2_install; the runbook rejoin-node does.")
	}
	if started(m.otherUnit) {
		report.Refuse(fmt.Sprintf("%s runs %s, but is taken for an RKE2 %s", m.name, m.role.other().unit(), m.role),
			"Correct its group in the inventory, or stop and disable that unit.")
	}
}
