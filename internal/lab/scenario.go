package lab

import (
	"context"

	"github.com/belay-run/belay/internal/lab/pve"
)

// Scenario is a drill: an incident, the runbooks that end it, and a judge.
type Scenario struct {
	Name    string
	Summary string // one line
	Story   string // a few lines, told before the drill starts
	Hosts   []HostSpec
	Proxmox pve.Spec
	RKE2    []RKE2Spec
	// Break causes the incident, on a cluster just started with Options.
	Break func(*Cluster) error
	// Runs are the remedy, in order.
	Runs []Run
	// Independent says that none of the runs needs those before it.
	Independent bool
	// Judge examines the simulated world itself, and may reboot it. The error is
	// for a judge that could not finish, and not for a world that is unwell.
	Judge func(context.Context, *Cluster) ([]Verdict, error)
}

// Options returns what starts the scenario's cluster, but for the folder.
func (s Scenario) Options() Options { return Options{Hosts: s.Hosts, Proxmox: s.Proxmox, RKE2: s.RKE2} }

// Run is one run of a built-in runbook.
type Run struct {
	// Before, if set, is what other people do just before the run.
	Before  func(*Cluster)
	Runbook string
	Cluster string   // as for --cluster
	Vars    []string // as for --var: "name=value", with lists in HCL syntax
	// Approve names its data-loss steps, as for --approve. The command has them typed instead.
	Approve []string
	// Stops says that the run's job is to fail, as a gate does.
	Stops bool
	// Instead, if set, is what people would do without the run.
	Instead func(*Cluster) error
	// Heed, if set, is what the operator does about what the run's checks found. It returns the
	// commands that were typed.
	Heed func(*Cluster, []Finding) ([]string, error)
}

// Finding is one problem that a check has reported.
type Finding struct{ Reason, Fix string }

// Verdict says whether one claim about one host is true.
type Verdict struct {
	Host, Claim string
	OK          bool
	Detail      string // what was seen instead, if it is not
}

// Scenarios returns the drills. The first is the default.
func Scenarios() []Scenario {
	return []Scenario{
		recreatedNodes(), lostControlPlane(), powerLoss(), nodeUpkeep(), swapAndDNS(), driftedVM(), crowdedHost(),
		interruptedApply(), imageRebuild(), silentBackup(),
	}
}

// stage is something that a judge puts a host through.
type stage struct {
	when  string
	apply func(*Machine)
}

// claim is something that should be true of a host. Its flaw says why it is not,
// or nothing if it is.
type claim struct {
	text string
	flaw func(*Machine) string
}

// examine takes each host through the stages. A claim fails with the first flaw seen.
func examine(ctx context.Context, hosts []*Machine, stages []stage, claims []claim) ([]Verdict, error) {
	var all []Verdict
	for _, m := range hosts {
		verdicts := make([]Verdict, len(claims))
		for _, s := range stages {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			s.apply(m)
			for i, c := range claims {
				if verdicts[i].Detail != "" {
					continue
				}
				verdicts[i] = Verdict{Host: m.Name(), Claim: c.text, OK: true}
				if flaw := c.flaw(m); flaw != "" {
					verdicts[i].OK, verdicts[i].Detail = false, s.when+", "+flaw
				}
			}
		}
		all = append(all, verdicts...)
	}
	return all, nil
}
