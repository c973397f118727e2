package debris

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/rbd"
	"github.com/belay-run/belay/steps/internal/valid"
)

func cephHealthyKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "ceph_healthy",
		Summary: "Check that a Ceph cluster is healthy",
		Details: `It holds when Ceph has no complaint but those that are named in ignore or muted in Ceph, and those it shows as warnings. If no monitor answers within ten seconds, the answer is unknown.`,
		Example: `check "ceph_healthy" "ceph" {
  storage = "vmdisks"
  ignore  = ["OSDMAP_FLAGS"]
}`,
		Group: pve.Group, Serves: pve.Answers,
	}, cephHealthy{})
}

type cephHealthy struct {
	Storage string   `arg:"storage" doc:"An RBD storage, whose monitors and keyring are used. By default, the Ceph that the host is set up for."`
	Ignore  []string `arg:"ignore" doc:"The codes of health checks that only warn, such as OSDMAP_FLAGS while noout is set."`
}

type cephOutputs struct {
	Health string   `json:"health" doc:"HEALTH_OK, HEALTH_WARN or HEALTH_ERR."`
	Checks []string `json:"checks" doc:"The code of each complaint, ignored and muted ones included."`
	OSDs   int      `json:"osds" doc:"How many OSDs there are."`
	OSDsUp int      `json:"osds_up" doc:"How many of them are up."`
}

var cephCode = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

func (c cephHealthy) Validate() []step.Mistake {
	var found valid.Mistakes
	for _, code := range c.Ignore {
		if !cephCode.MatchString(code) {
			found.Add("ignore", `%q is no code of a health check. Write it as "ceph health detail" does, such as "OSDMAP_FLAGS".`, code)
		}
	}
	return found
}

func (c cephHealthy) Inspect(ctx context.Context, r step.Reader) (found step.Finding[step.None, cephOutputs], err error) {
	status, err := c.status(ctx, r)
	if err != nil {
		return found, err
	}
	health := status.Health
	codes := slices.AppendSeq([]string{}, maps.Keys(health.Checks))
	slices.Sort(codes)
	found.Outputs = cephOutputs{Health: health.Status, Checks: codes, OSDs: status.OSDs.Total, OSDsUp: status.OSDs.Up}
	found.Summary = fmt.Sprintf("%s, with %d of %d OSDs up", health.Status, status.OSDs.Up, status.OSDs.Total)

	const fix = "See more: ceph health detail"
	for _, code := range codes {
		switch check := health.Checks[code]; {
		case check.Muted:
			found.Warn("%s (%s, muted in Ceph)", check.Summary.Message, code)
		case slices.Contains(c.Ignore, code):
			found.Warn("%s (%s, ignored)", check.Summary.Message, code)
		default:
			found.Refuse(fmt.Sprintf("%s (%s, %s)", check.Summary.Message, code, check.Severity), fix)
		}
	}
	if health.Status != rbd.Healthy && len(codes) == 0 {
		found.Refuse("Ceph reports "+health.Status+", and gives no reason", fix)
	}
	return found, nil
}

func (c cephHealthy) status(ctx context.Context, r step.Reader) (rbd.Status, error) {
	if c.Storage == "" {
		return rbd.OwnStatus(ctx, r)
	}
	cluster, err := pve.On(r).Cluster(ctx)
	if err != nil {
		return rbd.Status{}, err
	}
	store, err := findImageStore(ctx, r, cluster, c.Storage)
	if err != nil {
		return rbd.Status{}, err
	}
	client, err := store.open(ctx, r)
	if err != nil {
		return rbd.Status{}, err
	}
	return client.Status(ctx)
}
