package rke2

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/systemd"
	"github.com/belay-run/belay/steps/internal/valid"
)

func restartKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "etcd_restart",
		Summary: "Restart the etcd member on an RKE2 server",
		Details: `Restarting rke2-server leaves etcd running. This stops its container, and waits until the kubelet has made a new one. Where there is no container to stop, it stops all of RKE2's containers and starts the unit again.

It does not wait for quorum, which may take the next server: follow it with etcd_healthy. While the cluster has quorum, give the step batch = 1.`,
		Example: `step "etcd_restart" "etcd" {
  on = "cp-1"
}`,
	}, restart{Within: 5 * time.Minute})
}

type restart struct {
	Within        time.Duration `arg:"within" doc:"How long the new container has to appear."`
	UnlessHealthy bool          `arg:"unless_healthy" doc:"Leave a member alone that is up and in a quorum."`
}

type restartOutputs struct {
	Container string `json:"container" doc:"The id of the new container; empty if the member was left alone."`
}

type restartPlan struct {
	DataDir   string `json:"data_dir"`
	Container string `json:"container,omitempty"` // empty if none was found
}

func (e restart) Validate() []step.Mistake {
	var found valid.Mistakes
	found.Wait("within", e.Within)
	return found
}

func crictl(dataDir string, args ...string) step.Command {
	command := step.Exec(append([]string{dataDir + "/bin/crictl"}, args...)...)
	command.Env = map[string]string{"CRI_CONFIG_FILE": dataDir + "/agent/etc/crictl.yaml"}
	return command
}

// etcdContainer returns the id of the running container, or "" if there is none or containerd is down.
func etcdContainer(ctx context.Context, r step.Reader, dataDir string) (string, error) {
	result, err := r.Query(ctx, crictl(dataDir, "ps", "-q", "--label", "io.kubernetes.container.name=etcd", "--label", "io.kubernetes.pod.namespace="+systemNamespace))
	if err != nil || result.ExitCode != 0 {
		return "", err
	}
	id, _, _ := strings.Cut(result.Text(), "\n")
	return id, nil
}

func (e restart) Inspect(ctx context.Context, r step.Reader) (step.Finding[restartPlan, restartOutputs], error) {
	var found step.Finding[restartPlan, restartOutputs]
	self, err := readMachine(ctx, r, server)
	if err != nil {
		return found, err
	} else if !self.EtcdData {
		found.Refuse(self.name+" has no etcd member", "Name a server that has one, with on.")
		return found, nil
	}
	c, err := readServers(ctx, r, self)
	if err != nil {
		return found, err
	}
	c.ca = self.CA
	q, err := readQuorum(ctx, r, c)
	if err != nil {
		return found, err
	}
	if e.UnlessHealthy && q.held() {
		// The members were asked in turn, so quorum may have returned since this one answered.
		if view, err := self.etcd().Look(ctx); err != nil {
			return found, err
		} else if view.Healthy {
			found.Summary = "its member is up, and in a quorum"
			return found, nil
		}
	}
	if own := q.memberOf(self); q.held() && own != nil && own.up && !own.Learner && q.tolerates() == 0 {
		if down := q.down(); len(down) > 0 {
			found.Refuse(fmt.Sprintf("etcd would lose quorum without %s, as %s is down", self.name, phrase.List(down)), "Bring that member back first.")
		} else {
			found.Warn("the Kubernetes API is down until the member is back")
		}
	}
	self.refuseStart(&found.Report)
	found.Plan = restartPlan{DataDir: self.DataDir()}
	if found.Plan.Container, err = etcdContainer(ctx, r, self.DataDir()); err != nil || len(found.Refusals) > 0 {
		return found, err
	}
	if found.OneOff, found.Risk = true, step.Outage; found.Plan.Container == "" {
		found.Change("stop RKE2 and all its containers on %s, and start it again", self.name)
	} else {
		found.Change("stop the etcd container on %s, for the kubelet to make a new one", self.name)
	}
	return found, nil
}

// stop returns a failure to stop the container as a result. It is the new container that counts, and
// the old one may have gone by itself.
func (plan restartPlan) stop(ctx context.Context, w step.Writer) (step.Result, error) {
	const name = "stop etcd"
	if plan.Container == "" {
		return step.Result{}, stopAll(ctx, w, name, systemd.Start(systemd.Background, server.unit()))
	}
	command := crictl(plan.DataDir, "stop", plan.Container)
	command.Repeatable = true
	return w.Run(ctx, name, command)
}

func (e restart) Apply(ctx context.Context, w step.Writer, plan restartPlan) (restartOutputs, error) {
	result, err := plan.stop(ctx, w)
	if err != nil {
		return restartOutputs{}, err
	}
	var id string
	_, err = w.Poll(ctx, pollEvery, e.Within, func() (_ bool, err error) {
		id, err = etcdContainer(ctx, w, plan.DataDir)
		return id != "" && (id != plan.Container || result.ExitCode != 0), err // one that could not be stopped will stay
	})
	if err == nil && (id == "" || id == plan.Container) {
		err = &step.Problem{
			Reason: "no new etcd container runs on " + w.Host().Name, Output: result.Output(),
			Fix: "The kubelet makes it. Look at " + plan.DataDir + "/agent/logs/kubelet.log",
		}
	}
	return restartOutputs{Container: id}, err
}
