package lab

import "context"

// Scenario is a drill: an incident, the runbooks that end it, and a judge.
type Scenario struct {
	Name    string
	Summary string // one line
	Story   string // a few lines, told before the drill starts
	Hosts   []HostSpec
	// Break causes the incident, on a cluster just started with Hosts.
	Break func(*Cluster) error
	// Runs are the remedy, in order.
	Runs []Run
	// Judge examines the simulated world itself, and may reboot it. The error is
	// for a judge that could not finish, and not for a world that is unwell.
	Judge func(context.Context, *Cluster) ([]Verdict, error)
}

// Run is one run of a built-in runbook.
type Run struct {
	Runbook string
	Vars    []string // as for --var: "name=value", with lists in HCL syntax
}

// Verdict says whether one claim about one host is true.
type Verdict struct {
	Host, Claim string
	OK          bool
	Detail      string // what was seen instead, if it is not
}

// Scenarios returns the drills. The first is the default.
func Scenarios() []Scenario {
	return []Scenario{swapAndDNS()}
}
