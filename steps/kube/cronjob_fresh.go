package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
)

func cronJobKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "cronjob_fresh",
		Summary: "Check that CronJobs have succeeded lately, and say why each one has not",
		Details: `A Job whose image cannot be pulled never fails, so this goes by the age of the last success. It names the cause: a suspension, a Job that is stuck and what its pod waits for, a Job that failed, or none started.

By default a CronJob has the time between two of its runs, and as long again: at least an hour more, and at most a day. One that has never succeeded counts from its creation. One whose schedule never comes, such as 31 February, is held only to max_age. The subject may be an agent: a server of its cluster is asked.`,
		Example: `check "cronjob_fresh" "backup" {
  namespace = "kube-system"
  name      = "etcd-backup"
  max_age   = "26h"
}`,
		Group: kubectl.Group, Serves: kubectl.Serves,
	}, cronJobFresh{})
}

type cronJobFresh struct {
	Name      string        `arg:"name" doc:"Only the CronJob of this name. By default all of them."`
	Namespace string        `arg:"namespace" doc:"Only the CronJobs of this namespace."`
	Selector  string        `arg:"selector" doc:"Only the CronJobs with these labels, as kubectl's --selector takes them."`
	Ignore    []string      `arg:"ignore" doc:"What is known and accepted: CronJobs, as namespace/name."`
	MaxAge    time.Duration `arg:"max_age" doc:"How old the last success may be. By default it follows from each schedule."`
}

type cronJobOutputs struct {
	Stale []string         `json:"stale" doc:"The CronJobs that are overdue, as namespace/name."`
	Fixes []string         `json:"fixes" doc:"What to do about each of those."`
	Ages  map[string]int64 `json:"age_seconds" doc:"The age of each one's last success, by namespace/name. Those that have had none are left out."`
}

type cronJobFinding = step.Finding[step.None, cronJobOutputs]

func (c cronJobFresh) Validate() []step.Mistake {
	return append(checkName("name", c.Name), checkName("namespace", c.Namespace)...)
}

func (c cronJobFresh) Inspect(ctx context.Context, r step.Reader) (cronJobFinding, error) {
	found := cronJobFinding{Outputs: cronJobOutputs{Stale: []string{}, Fixes: []string{}, Ages: map[string]int64{}}}
	api, err := kubectl.Any(ctx, r)
	if err != nil {
		return found, err
	}
	filter := kubectl.Filter{Namespace: c.Namespace, Labels: c.Selector}
	if c.Name != "" {
		filter.Fields = "metadata.name=" + c.Name
	}
	all, err := kubectl.List[cronJob](ctx, api, kubectl.CronJobs, filter)
	if err != nil {
		return found, err
	} else if len(all) == 0 && filter != (kubectl.Filter{}) {
		found.Refuse("no CronJob matches", "Check the name, the namespace and the selector.")
		return found, nil
	}
	now, err := api.Now(ctx)
	if err != nil {
		return found, err
	}

	all = slices.DeleteFunc(all, func(j cronJob) bool { return j.Deleting() || slices.Contains(c.Ignore, j.Path()) })
	causes := causes{api: api, now: now, namespaces: map[string]jobsOfNamespace{}}
	for _, j := range all {
		overdue, err := c.overdue(j, now, &found)
		if err != nil {
			return found, err
		} else if overdue == "" {
			continue
		}
		why := causes.of(ctx, j)
		why.Reason = overdue + ": " + why.Reason
		found.Refusals = append(found.Refusals, why)
		found.Outputs.Stale, found.Outputs.Fixes = append(found.Outputs.Stale, j.Path()), append(found.Outputs.Fixes, why.Fix)
	}
	found.Summary = fmt.Sprintf("%d of %s on time", len(all)-len(found.Outputs.Stale), phrase.Count(len(all), "CronJob"))
	return found, nil
}

// overdue notes the age of a CronJob's last success, and says so if that is too long ago.
func (c cronJobFresh) overdue(j cronJob, now time.Time, found *cronJobFinding) (text string, err error) {
	since := cmp.Or(j.Status.LastSuccessfulTime, j.Created)
	age, limit := now.Sub(since), c.MaxAge
	if limit == 0 {
		if limit, err = allowance(j.Spec.Schedule, since); err != nil {
			return "", fmt.Errorf("CronJob %s: %w", j.Path(), err)
		}
	}
	text = "has never succeeded, and was made"
	if !j.Status.LastSuccessfulTime.IsZero() {
		text, found.Outputs.Ages[j.Path()] = "last succeeded", int64(max(age, 0).Seconds())
	}
	switch {
	case limit == 0: // it is only ever started by hand
	case age > limit:
		return fmt.Sprintf("CronJob %s %s %s ago (the limit is %s)", j.Path(), text, phrase.Span(age), phrase.Span(limit)), nil
	case j.Spec.Suspend:
		found.Warn("CronJob %s is suspended", j.Path())
	}
	return "", nil
}
