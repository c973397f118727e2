package rke2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/etcd"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// A revival makes one server the cluster's only etcd member, and has the others join it afresh.
// It is what etcd_reset and etcd_restore have in common.
type revival struct {
	DataDir string `json:"data_dir"`
	Binary  string `json:"binary"`
	// Afresh moves aside all that the server has, because it is of another cluster.
	Afresh bool   `json:"afresh,omitempty"`
	Others []peer `json:"others,omitempty"`
}

// peer is another server, on which RKE2 has run or is running.
type peer struct {
	Host   string `json:"host"`
	Rejoin bool   `json:"rejoin,omitempty"` // it has been a member
}

type revivalOutputs struct {
	Backup   string   `json:"backup" doc:"Where the server's earlier data is. Empty if it had none."`
	Rejoined []string `json:"rejoined" doc:"The other servers that have joined again. The rest need rke2_forget and rke2_join."`
}

// resetFile unsets server for the length of the reset, which RKE2 refuses while it is set.
const resetFile = rke2.DropIns + "/zzz-belay-reset.yaml"

// planRevival fills in a report. gone are the servers that the operator says will not be back.
func planRevival(report *step.Report, self *machine, c *cluster, gone []string, change string) revival {
	plan := revival{DataDir: self.DataDir(), Binary: self.Binary}
	self.refuseStart(report)
	if c.server(self.name) == nil || !self.runsEtcd() {
		report.Refuse(self.name+" is not a server that runs etcd", "Name one, with on.")
	}
	if self.Rancher || c.rancher() {
		report.Refuse("Rancher provisioned this cluster, and would undo the work", "Restore a snapshot in Rancher, under Cluster Management.")
	}
	if later := self.Overrides(resetFile, "server"); later != "" {
		report.Refuse(later+" sets server, with which RKE2 refuses a reset", "Take it out of that file.")
	}
	for i, name := range c.silent {
		if !slices.Contains(gone, name) {
			report.Refusals = append(report.Refusals, step.Problem{
				Reason: name + " cannot be stopped, and may still be running the old etcd", Output: c.why[i],
				Fix: fmt.Sprintf("Bring it within reach. If it is destroyed, or off for good, set gone = [%q].", name),
			})
		}
	}
	stopped, rejoined := []string{self.name}, []string{}
	for _, m := range c.servers {
		switch {
		case m == self || !m.JoinedBefore() && !started(m.unit):
			continue
		case !m.installed():
			report.Refuse(m.name+" has RKE2's data, and no RKE2 that runs", "Install it there, with rke2_install.")
		case m.JoinedBefore():
			rejoined = append(rejoined, m.name)
			settings{"server": {""}, "token": {""}}.refuseClashes(report, m)
		}
		plan.Others, stopped = append(plan.Others, peer{m.name, m.JoinedBefore()}), append(stopped, m.name)
	}
	if len(report.Refusals) > 0 {
		return plan
	}
	report.Risk = step.DataLoss
	report.Change("stop RKE2 and all its containers on %s", phrase.List(stopped))
	report.Change("%s", change)
	if len(rejoined) > 0 {
		report.Change("move aside server/db on %s, and have each join %s in turn", phrase.List(rejoined), self.name)
	}
	return plan
}

// stop stops every server, and keeps the data of the one that is to be reset.
func (plan revival) stop(ctx context.Context, w step.Writer) (kept string, err error) {
	for _, p := range append(slices.Clone(plan.Others), peer{Host: w.Host().Name}) {
		if err := stopAll(ctx, w.To(p.Host), "stop RKE2 and its containers on "+p.Host); err != nil {
			return "", err
		}
	}
	if plan.Afresh {
		return moveAside(ctx, w, "keep the old data", plan.DataDir+"/server")
	}
	// A reset rewrites the data in place, so it is a copy that is kept.
	return copyAside(ctx, w, "keep the old data", plan.DataDir+"/server/db")
}

// The log is long, and may hold secrets. Releases differ in their exit status and their words.
const resetScript = `file=$1 log=$2
shift 2
mkdir -p "${file%/*}" && echo 'server: ""' >"$file" || exit
trap 'rm -f "$file"' EXIT
trap 'exit 143' TERM
"$@" >"$log" 2>&1
if grep -q -e 'membership has been reset' -e 'restart without --cluster-reset' "$log"; then exit 0; fi
tail -n 15 "$log"
exit 1`

// reset runs RKE2's cluster reset with further flags, and brings the servers back.
func (plan revival) reset(ctx context.Context, w step.Writer, patience time.Duration, kept string, flags ...string) (revivalOutputs, error) {
	out := revivalOutputs{Backup: kept, Rejoined: []string{}}
	dir, err := w.Keep(ctx)
	if err != nil {
		return out, err
	}
	log := dir + "/cluster-reset.log"
	command := step.Sh(resetScript, append([]string{resetFile, log, plan.Binary, "server", "--cluster-reset"}, flags...)...)
	command.Timeout = patience
	result, err := w.Run(ctx, "reset the cluster", command)
	switch {
	case errors.Is(err, step.ErrTimeout) && ctx.Err() == nil:
		tail, _ := w.Query(ctx, step.Exec("tail", "-n", "15", log)) // it only explains
		return out, failedReset(ctx, w, fmt.Sprintf("RKE2 did not reset the cluster within %s", patience), tail.Output(),
			"The whole log is "+log+", and that of the kubelet, which starts etcd, is in "+plan.DataDir+"/agent/logs.", kept)
	case err != nil:
		return out, err
	case result.ExitCode != 0:
		reason := "RKE2 did not reset the cluster"
		if strings.Contains(result.Output(), "different token") {
			reason = "the token is not the one that was in force when the snapshot was taken"
		}
		return out, failedReset(ctx, w, reason, result.Output(), "The whole log is "+log+".", kept)
	}

	v, err := launch(ctx, w, server, false)
	if err != nil {
		return out, err
	}
	self, own, err := awaitVoter(ctx, v, patience, w)
	if err != nil {
		return out, err
	}
	for _, p := range plan.Others {
		if joined, err := p.rejoin(ctx, w.To(p.Host), self, own, patience); err != nil {
			return out, err
		} else if joined {
			out.Rejoined = append(out.Rejoined, p.Host)
		}
	}
	return out, nil
}

// failedReset stops the etcd that a reset leaves running when it fails, and says how things stand.
func failedReset(ctx context.Context, w step.Writer, reason, output, logs, kept string) *step.Problem {
	state := "All servers are stopped, and the others have their data."
	if err := stopAll(ctx, w, "stop what the reset left running"); err != nil {
		state = "The other servers are stopped, and have their data. This one could not be stopped again: " + fault.FirstLine(err) + "."
	}
	if kept != "" {
		state += " What this server had is in " + kept + "."
	}
	return &step.Problem{Reason: reason, Output: output, Fix: state + " " + logs}
}

// rejoin has a server join the member first on source. One that is of another cluster stays stopped.
func (p peer) rejoin(ctx context.Context, w step.Writer, source *machine, first etcd.Member, patience time.Duration) (bool, error) {
	m, err := readMachine(ctx, w, server)
	if err != nil || !p.Rejoin || m.CA != source.CA {
		return false, err
	}
	wanted, _ := settingsFor(m, source, map[string]string{"server": supervisorURL(first.Address())})
	if err := wanted.write(ctx, w); err != nil {
		return false, err
	}
	if _, err := moveAside(ctx, w, "move aside the data of "+p.Host, m.DataDir()+"/server/db"); err != nil {
		return false, err
	}
	v, err := launch(ctx, w, server, true)
	if err != nil {
		return false, err
	}
	_, _, err = awaitVoter(ctx, v, patience, source.r)
	return err == nil, v.giveUp(ctx, err)
}

// awaitVoter waits until the watched server has started, and votes in the etcd of witness.
func awaitVoter(ctx context.Context, v *watch, patience time.Duration, witness step.Reader) (m *machine, own etcd.Member, err error) {
	config, err := rke2.ReadConfig(ctx, witness)
	if err != nil {
		return nil, own, err
	}
	err = v.await(ctx, "come up in etcd", patience, func() (_ bool, err error) {
		if m, err = readMachine(ctx, v.w, server); err != nil || !m.runsEtcd() {
			return err == nil && m.unit.Running(), err
		}
		view, err := etcd.On(witness, config.DataDir()).Look(ctx)
		i := slices.IndexFunc(view.Members, func(member etcd.Member) bool { return member.Name != "" && member.Name == m.EtcdName })
		if i < 0 {
			return false, err
		}
		// A server with no API of its own finishes starting only when another has one.
		own = view.Members[i]
		return view.Healthy && !own.Learner && (m.unit.Running() || m.Enabled("disable-apiserver")), nil
	})
	return m, own, err
}
