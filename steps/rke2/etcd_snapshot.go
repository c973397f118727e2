package rke2

import (
	"cmp"
	"context"
	"errors"
	"path"
	"regexp"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func snapshotKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "etcd_snapshot",
		Summary: "Take an etcd snapshot, and fetch it off the server",
		Details: `RKE2 keeps its snapshots on the server, where they are lost with it, and never prunes those that are asked for. With fetch, the snapshot is copied to the operator's machine, and beside it as FILE.token the server token, without which it cannot be restored. Both have mode 0600, and together they open all of the cluster's secrets.`,
		Example: `step "etcd_snapshot" "before" {
  fetch = true
}`,
		Group: rke2.Servers, Serves: servesSnapshot,
	}, snapshot{Name: "belay"})
}

type snapshot struct {
	Name  string         `arg:"name" doc:"How the snapshot's name begins. RKE2 adds the node and the time."`
	Fetch bool           `arg:"fetch" doc:"Copy it and the token to the operator's machine."`
	To    step.LocalPath `arg:"to" doc:"The folder for the copy, which implies fetch. By default one under belay's home that outlasts the run."`
}

type snapshotOutputs struct {
	Name      string `json:"name" doc:"The snapshot's name."`
	Server    string `json:"server" doc:"The server that has it."`
	Path      string `json:"path" doc:"Its path there."`
	LocalPath string `json:"local_path" doc:"The path of the copy. Empty if it was not fetched."`
	TokenFile string `json:"token_file" doc:"The path of the token's copy. Empty if it was not fetched."`
}

type snapshotPlan struct {
	Binary  string `json:"binary"`
	DataDir string `json:"data_dir"`
	Dir     string `json:"dir"`
}

// tokenSuffix makes the name of a snapshot into that of its token.
const tokenSuffix = ".token"

var (
	snapshotName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)
	// The second form is that of releases before 2024.
	snapshotSaved = regexp.MustCompile(`Snapshot ([\w.-]+) saved|Saving etcd snapshot to \S*/([\w.-]+)`)
)

func (s snapshot) Validate() []step.Mistake {
	if !snapshotName.MatchString(s.Name) {
		return []step.Mistake{{Arg: "name", Reason: "Give letters, digits, dots and hyphens."}}
	}
	return nil
}

func servesSnapshot(ctx context.Context, r step.Reader) error {
	_, err := snapshotSource(ctx, r)
	return err
}

// snapshotSource reads the host, and returns a problem unless it can save the real cluster's data.
func snapshotSource(ctx context.Context, r step.Reader) (*machine, error) {
	self, err := readMachine(ctx, r, server)
	if err != nil {
		return nil, err
	} else if !self.EtcdData || !self.unit.Running() {
		return nil, &step.Problem{Reason: self.name + " is not a running server with an etcd member"}
	}
	c, err := readCluster(ctx, r, self, "")
	if err != nil {
		return nil, err
	} else if c.disowns(self) {
		return nil, &step.Problem{Reason: self.name + " is in another cluster than the other nodes"}
	}
	view, err := self.etcd().Look(ctx)
	if err == nil && !view.Healthy {
		err = &step.Problem{Reason: "the etcd member on " + self.name + " is not healthy: " + view.Reason}
	}
	return self, err
}

func (s snapshot) Inspect(ctx context.Context, r step.Reader) (step.Finding[snapshotPlan, snapshotOutputs], error) {
	var found step.Finding[snapshotPlan, snapshotOutputs]
	self, err := snapshotSource(ctx, r)
	if err != nil {
		return found, fault.Refuse(&found.Report, err)
	}
	found.OneOff = true
	found.Plan = snapshotPlan{self.Binary, self.DataDir(), cmp.Or(self.Get("etcd-snapshot-dir"), self.DataDir()+"/server/db/snapshots")}
	found.Change("save an etcd snapshot in %s on %s", found.Plan.Dir, self.name)
	if s.Fetch || s.To != "" {
		found.Change("copy it and the server token to %s", cmp.Or(string(s.To), "the operator's machine"))
	}
	return found, nil
}

func (s snapshot) Apply(ctx context.Context, w step.Writer, plan snapshotPlan) (snapshotOutputs, error) {
	result, err := must.Ensure(ctx, w, "save a snapshot", step.Exec(plan.Binary, "etcd-snapshot", "save", "--name", s.Name))
	if err != nil {
		return snapshotOutputs{}, err
	}
	var original step.FileInfo
	out := snapshotOutputs{Server: w.Host().Name}
	if match := snapshotSaved.FindStringSubmatch(result.Output()); match != nil {
		for _, suffix := range []string{"", ".zip"} {
			out.Name = match[1] + match[2] + suffix
			out.Path = path.Join(plan.Dir, out.Name)
			if original, err = w.Stat(ctx, step.FileRef{Path: out.Path, Secret: true}); err != nil {
				return out, err
			} else if original.Type == step.Regular {
				break
			}
		}
	}
	if original.Size == 0 {
		return out, &step.Problem{Reason: "RKE2 left no snapshot in " + plan.Dir, Output: result.Output()}
	} else if !s.Fetch && s.To == "" {
		return out, nil
	}

	local, dir := w.To(step.Local), string(s.To)
	if dir == "" {
		dir, err = local.Keep(ctx)
	} else {
		_, err = must.Ensure(ctx, local, "make the folder", step.Sh(`umask 077 && mkdir -p "$1"`, dir))
	}
	if err != nil {
		return out, err
	}
	out.LocalPath = path.Join(dir, out.Name)
	out.TokenFile = out.LocalPath + tokenSuffix
	if err := copyPrivate(ctx, local, "fetch the snapshot", step.FileSource{Host: out.Server, Path: out.Path}, out.LocalPath); err != nil {
		return out, err
	}
	if err := copyPrivate(ctx, local, "fetch the token", step.FileSource{Host: out.Server, Path: plan.DataDir + "/server/token"}, out.TokenFile); err != nil {
		return out, err
	}
	copied, err := local.Stat(ctx, step.FileRef{Path: out.LocalPath, Secret: true})
	if err == nil && copied.SHA256 != original.SHA256 {
		err = errors.New("the copy " + out.LocalPath + " differs from the snapshot")
	}
	return out, err
}

// copyPrivate copies a file to the host of w, off the record and for its owner alone.
func copyPrivate(ctx context.Context, w step.Writer, name string, from step.FileSource, to string) error {
	return w.WriteFile(ctx, name, step.FileWrite{Path: to, From: &from, Mode: new(uint32(0o600)), Secret: true})
}
