package rke2

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/valid"
)

func backupKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "etcd_backup_fresh",
		Summary: "Check that etcd has a recent snapshot, and a recent copy off its servers",
		Details: `It reads RKE2's records of the snapshots on all servers and in S3, and of those that failed. A record outlives its file, so one on a server counts only if the file is seen there. S3 is not contacted, and no snapshot is opened.

RKE2 does not know of the copies that something else makes: name their folder with dir and from. Every file in it counts, but for those that are empty or hidden, or end in .token, .log, .part or .tmp. It is as old as its last change, or as a Unix time at the end of its name if that is earlier.`,
		Example: `check "etcd_backup_fresh" "backup" {
  from = "nas"
  dir  = "/srv/backups/prod"
}`,
		Group: kubectl.Group, Serves: kubectl.Serves,
	}, backupFresh{MaxAge: 26 * time.Hour, OffNode: true})
}

type backupFresh struct {
	MaxAge  time.Duration `arg:"max_age" doc:"How old the newest snapshot, and the newest copy off the servers, may be."`
	OffNode bool          `arg:"off_node" doc:"With false, a snapshot on a server is enough."`
	Dir     string        `arg:"dir" doc:"A folder that outlasts the servers, and holds only copies of this cluster's snapshots. The path is absolute."`
	From    string        `arg:"from" doc:"The host that has that folder. By default the operator's machine."`
}

type backupOutputs struct {
	Newest  string `json:"newest" doc:"Where the newest snapshot is. Empty if there is none."`
	Age     int64  `json:"age_seconds" doc:"Its age, or -1."`
	Copy    string `json:"copy" doc:"Where the newest copy off the servers is. Empty if none is known."`
	CopyAge int64  `json:"copy_age_seconds" doc:"Its age, or -1."`
}

func (b backupFresh) Validate() []step.Mistake {
	var found valid.Mistakes
	if b.MaxAge < time.Minute {
		found.Add("max_age", `Give a time of a minute or more, such as "26h".`)
	}
	if (b.Dir != "" || b.From != "") && !path.IsAbs(b.Dir) {
		found.Add("dir", "Give the absolute path of the folder with the copies.")
	}
	return found
}

func (b backupFresh) Inspect(ctx context.Context, r step.Reader) (found step.Finding[step.None, backupOutputs], err error) {
	all, err := readBackups(ctx, r)
	if err != nil {
		return found, err
	}
	if b.Dir != "" {
		if err := all.addFolder(ctx, r.On(cmp.Or(b.From, step.Local)), b.Dir); err != nil {
			return found, err
		}
	}
	newest, unseen := all.newest(ctx, r, &found.Report)
	if unseen != nil && !newest.within(b.MaxAge) {
		return found, unseen
	}
	away := all.newestOffNode()
	found.Outputs = backupOutputs{newest.place, newest.seconds(), away.place, away.seconds()}
	problem, failure := b.shortfall(newest, away), all.lastFailure()
	if problem != nil {
		problem.Reason = strings.TrimSuffix(problem.Reason+"; "+failure, "; ")
		return found, fault.Refuse(&found.Report, problem)
	} else if failure != "" {
		found.Warn("%s", failure)
	}
	if found.Summary = "the newest snapshot " + newest.String(); b.OffNode {
		found.Summary = "the newest snapshot off the servers " + away.String()
	}
	return found, nil
}

// shortfall says what the newest snapshot, and the newest off the servers, leave to be desired.
func (b backupFresh) shortfall(newest, away backup) *step.Problem {
	const mendCopies = "Mend what makes the copies."
	switch late := " (the limit is " + phrase.Span(b.MaxAge) + ")"; {
	case newest.place == "":
		return &step.Problem{Reason: "etcd has no snapshot", Fix: mendSchedule}
	case !newest.within(b.MaxAge):
		return &step.Problem{Reason: "the newest etcd snapshot " + newest.String() + late, Fix: mendSchedule}
	case !b.OffNode || away.within(b.MaxAge):
		return nil
	case away.place != "":
		return &step.Problem{Reason: "the newest etcd snapshot off the servers " + away.String() + late, Fix: mendCopies}
	case b.Dir != "":
		return &step.Problem{Reason: fmt.Sprintf("%s on %s holds no etcd snapshot", b.Dir, cmp.Or(b.From, step.Local)), Fix: mendCopies}
	}
	return &step.Problem{
		Reason: "no etcd snapshot is known to be off the servers, so all would be lost with them",
		Fix:    "Set etcd-s3 in the servers' config.yaml, or name the folder of your copies with dir and from.",
	}
}

const mendSchedule = "On a server, take one: rke2 etcd-snapshot save. Then look at etcd-disable-snapshots, etcd-snapshot-schedule-cron and etcd-snapshot-dir in its config.yaml."
