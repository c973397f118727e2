package rke2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func restoreKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "etcd_restore",
		Summary: "Restore an RKE2 cluster from an etcd snapshot",
		Details: `All that has happened in the cluster since the snapshot is lost. It copies the snapshot to the subject, which may be a new machine with RKE2 installed. It then stops every server, keeps the subject's data, restores, and has each other server that was a member join afresh, with its old data moved aside. Nothing is deleted.

The token must be the one that was in force when the snapshot was taken. Unless it is given, it is taken from SNAPSHOT.token, as etcd_snapshot leaves it, or else from a server.

It needs --approve etcd_restore:HOST. The snapshot brings back old Nodes and passwords. The stale password of each node that has joined and answers is deleted; nodes that are still empty need rke2_forget and rke2_join.`,
		Example: `step "etcd_restore" "restore" {
  on       = "cp-1"
  snapshot = "backups/belay-cp-1-1767323045"
}`,
	}, restore{Within: startPatience})
}

type restore struct {
	Snapshot  step.LocalPath    `arg:"snapshot,required" doc:"The snapshot's file, which may be a .zip. On a server, give its absolute path."`
	From      string            `arg:"from" doc:"The host that has it. By default the operator's machine."`
	Token     string            `arg:"token" doc:"The server token, from a sensitive variable."`
	TokenFile step.LocalPath    `arg:"token_file" doc:"A file on the operator's machine that holds it."`
	Settings  map[string]string `arg:"settings" doc:"Keys of config.yaml for a new machine, such as cni and cluster-cidr. A snapshot does not hold them."`
	Gone      []string          `arg:"gone" doc:"Servers that do not answer and will not come back with their data."`
	Within    time.Duration     `arg:"within" doc:"How long the restore, and then each server's start, may take."`
}

type restorePlan struct {
	revival
	TokenFrom step.FileSource `json:"token_from,omitzero"` // unless the step has the token itself
	Source    string          `json:"source,omitempty"`    // the server whose settings a new machine takes
}

func (e restore) Validate() []step.Mistake {
	found := checkSettings(e.Settings)
	found.Wait("within", e.Within)
	if e.Token != "" && e.TokenFile != "" {
		found.Add("token_file", "Give token or token_file, and not both.")
	}
	return found
}

func (e restore) snapshot() step.FileSource {
	return step.FileSource{Host: cmp.Or(e.From, step.Local), Path: string(e.Snapshot)}
}

// token returns the step's own token, or else the one in a file, or "" if there is no such file.
func (e restore) token(ctx context.Context, r step.Reader, from step.FileSource) (string, error) {
	token := e.Token
	if token == "" {
		file, err := r.On(from.Host).ReadFile(ctx, step.FileRef{Path: from.Path, Secret: true})
		if err != nil {
			return "", err
		}
		token = string(file.Content)
	}
	token = strings.TrimSpace(token)
	rke2.ConcealToken(r, token)
	return token, nil
}

// findToken returns the token, and the file that it came from, if any.
func (e restore) findToken(ctx context.Context, r step.Reader, c *cluster) (string, step.FileSource, error) {
	places := []step.FileSource{{Host: e.snapshot().Host, Path: e.snapshot().Path + tokenSuffix}}
	for _, m := range c.members() {
		places = append(places, step.FileSource{Host: m.name, Path: m.DataDir() + "/server/token"})
	}
	if e.Token != "" {
		places = []step.FileSource{{}}
	} else if e.TokenFile != "" {
		places = []step.FileSource{{Host: step.Local, Path: string(e.TokenFile)}}
	}
	var tried []string
	for _, place := range places {
		if token, err := e.token(ctx, r, place); err != nil || token != "" {
			return token, place, err
		}
		tried = append(tried, place.Path+" on "+place.Host)
	}
	return "", step.FileSource{}, &step.Problem{
		Reason: "there is no token in " + phrase.List(tried),
		Fix:    "A snapshot opens only with the server token of its time: /var/lib/rancher/rke2/server/token on any server, or token in their config.yaml. Give it as token or token_file.",
	}
}

func (e restore) Inspect(ctx context.Context, r step.Reader) (step.Finding[restorePlan, revivalOutputs], error) {
	var found step.Finding[restorePlan, revivalOutputs]
	rke2.ConcealToken(r, strings.TrimSpace(e.Token))
	self, err := readMachine(ctx, r, server)
	if err != nil {
		return found, err
	}
	c, err := readServers(ctx, r, self)
	if err != nil {
		return found, err
	}
	// Servers that disagree lend neither token nor settings, and are no obstacle: the snapshot decides.
	lenders := c
	if c.elect(ctx, r, self) != nil {
		lenders = &cluster{}
	}
	from := e.snapshot()
	if info, err := r.On(from.Host).Stat(ctx, step.FileRef{Path: from.Path, Secret: true}); err != nil {
		return found, err
	} else if info.Type != step.Regular || info.Size == 0 {
		found.Refuse(fmt.Sprintf("there is no snapshot at %s on %s", from.Path, from.Host), "Servers keep theirs in /var/lib/rancher/rke2/server/db/snapshots; name the server with from.")
	}
	plan := &found.Plan
	var token string
	if token, plan.TokenFrom, err = e.findToken(ctx, r, lenders); fault.Refuse(&found.Report, err) != nil {
		return found, err
	}
	if e.Token != "" && !r.Sensitive() {
		found.Warn("the token does not come from a sensitive variable, so the run's copy of its input holds it")
	}
	settings{"token": {token}}.refuseClashes(&found.Report, self)
	plan.revival = planRevival(&found.Report, self, c, e.Gone, fmt.Sprintf("keep the data of %s aside, and put the cluster back to %s from %s", self.name, from.Path, from.Host))
	if len(found.Refusals) > 0 {
		return found, nil
	}

	if q, err := readQuorum(ctx, r, c); err != nil {
		return found, err
	} else if q.held() {
		found.Warn("etcd is working, and has quorum: all that has been written since the snapshot will be lost")
	}
	same := func(m *machine) bool { return rke2.TokenPassword(m.Token) == rke2.TokenPassword(token) }
	if plan.Afresh = self.Token != "" && !same(self); plan.Afresh {
		found.Warn("%s has another token than the one for the snapshot, so all of %s/server is moved aside", self.name, self.DataDir())
	}
	var source *machine
	if sources := lenders.where(func(m *machine) bool { return m != self && m.JoinedBefore() && same(m) }); !same(self) && len(sources) > 0 {
		source, plan.Source = sources[0], sources[0].name
	} else if len(self.Files) == 0 && len(e.Settings) == 0 {
		found.Warn("%s has no settings: if the cluster had its own cni, cluster-cidr or service-cidr, give them in settings", self.name)
	}
	found.OneOff = true
	wanted, _ := settingsFor(self, source, e.Settings)
	if err := wanted.refuseUnmet(ctx, &found.Report, self, source); err != nil {
		return found, err
	}
	if err = requireKubectl(ctx, &found.Report, self, c); len(found.Refusals) > 0 {
		found.Changes = nil
	}
	return found, err
}

func (e restore) Apply(ctx context.Context, w step.Writer, plan restorePlan) (revivalOutputs, error) {
	// Before anything is stopped or moved: the snapshot may be in a folder that is about to be.
	staged, err := e.stage(ctx, w)
	if err != nil {
		return revivalOutputs{}, err
	}
	if err := e.configure(ctx, w, plan); err != nil {
		return revivalOutputs{}, err
	}
	kept, err := plan.stop(ctx, w)
	if err != nil {
		return revivalOutputs{}, err
	}
	out, err := plan.reset(ctx, w, e.Within, kept, "--cluster-reset-restore-path="+staged[len(staged)-1], "--etcd-s3=false")
	if err != nil {
		return out, err
	}
	if _, err := must.Ensure(ctx, w, "remove the copy of the snapshot", step.Sh(`rm -f -- "$@"`, staged...)); err != nil {
		return out, err
	}
	err = dropOldPasswords(ctx, w)
	if err != nil && ctx.Err() == nil && !errors.Is(err, step.ErrUnreachable) && !errors.Is(err, step.ErrOutcomeUnknown) {
		problem := fault.Detailed(step.Problem{Reason: "the snapshot is restored, but the nodes' passwords could not be checked: " + err.Error()}, err)
		problem.Fix = "Do not restore again. After you fix the cause: belay run recover-cluster"
		return out, problem
	}
	return out, err
}

// requireKubectl refuses if no server could check the passwords after the restore. On a new machine
// the link leads nowhere until RKE2 has started.
func requireKubectl(ctx context.Context, report *step.Report, self *machine, c *cluster) error {
	const link = "/usr/local/bin/kubectl"
	for _, m := range c.where(func(m *machine) bool { return m == self || m.JoinedBefore() }) {
		if m.DataDir() == rke2.DefaultDataDir {
			return nil
		}
		if result, err := m.r.Query(ctx, step.Sh(`command -v kubectl || [ -L "$1" ]`, link)); err != nil || result.ExitCode == 0 {
			return err
		}
	}
	report.Refuse(self.name+" has a data-dir of its own, and no kubectl on its PATH",
		"On "+self.name+", as root: "+step.Quote("ln", "-s", self.DataDir()+"/bin/kubectl", link))
	return nil
}

// unzipScript unpacks an archive of one file, as RKE2 makes them, and checks its CRC. gzip is on
// every host that RKE2 was installed on, and unzip is not.
const unzipScript = `umask 077 && gzip -dc <"$1" >"$2"`

// stage puts the snapshot on the server, and returns the files that it left, the one to restore last.
// Some releases of RKE2 cannot find a compressed snapshot, and all try only once the servers are stopped.
func (e restore) stage(ctx context.Context, w step.Writer) ([]string, error) {
	dir, err := w.Keep(ctx)
	if err != nil {
		return nil, err
	}
	copied := path.Join(dir, path.Base(e.snapshot().Path))
	if err := copyPrivate(ctx, w, "copy the snapshot", e.snapshot(), copied); err != nil || path.Ext(copied) != ".zip" {
		return []string{copied}, err
	}
	unpacked := copied + ".db"
	_, err = must.Ensure(ctx, w, "unpack the snapshot", step.Sh(unzipScript, copied, unpacked))
	return []string{copied, unpacked}, err
}

// apiPatience is how long a restored server that has finished starting may take to answer.
const apiPatience = 3 * time.Minute

// dropOldPasswords deletes the Secrets that the snapshot has of earlier machines with the names of
// today's nodes. A node that does not answer is left for triage to find.
func dropOldPasswords(ctx context.Context, w step.Writer) error {
	c, err := readCluster(ctx, w, nil, w.Host().Name)
	if err != nil {
		return err
	} else if !slices.ContainsFunc(c.members(), func(m *machine) bool { return !m.Enabled("disable-apiserver") }) {
		return nil // the Secrets cannot be read until a server with an API has joined
	}
	var api kubectl.Client
	var unready error
	if _, err := w.Poll(ctx, pollEvery, apiPatience, func() (bool, error) {
		api, unready = c.api(ctx, "")
		return unready == nil, ctx.Err()
	}); err != nil || unready != nil {
		return cmp.Or(err, unready)
	}
	for _, m := range slices.AppendSeq(c.members(), joinedAgents(ctx, w, nil)) {
		name := "delete the old password secret"
		if c.disowns(m) {
			continue
		} else if m.name != w.Host().Name {
			name += " of " + m.name
		}
		if err := dropStalePassword(ctx, w, name, api, m); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// configure puts the token into the server's settings, so that it is in no process's arguments.
func (e restore) configure(ctx context.Context, w step.Writer, plan restorePlan) error {
	token, err := e.token(ctx, w, plan.TokenFrom)
	if err != nil {
		return err
	}
	self, err := readMachine(ctx, w, server)
	if err != nil {
		return err
	}
	// On a resumed run the file may have been moved aside, and the settings have its content.
	if token = cmp.Or(token, self.Get("token")); token == "" {
		return &step.Problem{Reason: "the token is no longer in " + plan.TokenFrom.Path}
	}
	var source *machine
	if plan.Source != "" {
		if source, err = readMachine(ctx, w.On(plan.Source), server); err != nil {
			return err
		}
	}
	wanted, _ := settingsFor(self, source, e.Settings)
	wanted.secret(self, "token", token)
	return wanted.write(ctx, w)
}
