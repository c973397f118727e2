package kube

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
)

type cronJob struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct {
		Schedule, ConcurrencyPolicy string
		Suspend                     bool
	}
	Status struct{ LastScheduleTime, LastSuccessfulTime time.Time }
}

type job struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct{ Suspend bool }
	Status       struct{ Conditions kubectl.Conditions }
}

func (j job) failure() kubectl.Condition { return j.Status.Conditions.Get("Failed") }

func (j job) unfinished() bool {
	return !j.failure().True() && !j.Status.Conditions.Get("Complete").True()
}

var zonePrefix = regexp.MustCompile(`^(CRON_)?TZ=\S*\s*`)

// allowance returns how long after a success at some time the next may come, or zero if the schedule
// never does. The controller's time zone cannot be read, so it takes the longest gap that any zone gives.
func allowance(schedule string, success time.Time) (time.Duration, error) {
	const widestZone = 14 * time.Hour
	times, err := cron.ParseStandard(zonePrefix.ReplaceAllString(schedule, ""))
	if err != nil {
		return 0, fmt.Errorf("the schedule %q cannot be understood: %w", schedule, err)
	}
	var gap time.Duration
	for at := success.UTC().Add(-widestZone); !at.After(success.Add(widestZone)); {
		next := times.Next(at)
		if next.IsZero() {
			return 0, nil
		}
		gap, at = max(gap, next.Sub(at)), next
	}
	return gap + min(max(gap, time.Hour), 24*time.Hour), nil
}

// causes finds out why CronJobs are overdue, and reads each namespace once.
type causes struct {
	api        kubectl.Client
	now        time.Time
	namespaces map[string]jobsOfNamespace
}

type jobsOfNamespace struct {
	jobs []job // oldest first
	pods []pod // likewise
	seen warnings
	err  error
}

func (c causes) read(ctx context.Context, namespace string) jobsOfNamespace {
	n, known := c.namespaces[namespace]
	if known {
		return n
	}
	if n.jobs, n.err = kubectl.List[job](ctx, c.api, kubectl.Jobs, kubectl.Filter{Namespace: namespace}); n.err == nil {
		n.pods, n.err = kubectl.List[pod](ctx, c.api, kubectl.Pods, kubectl.Filter{Namespace: namespace, Labels: "job-name"})
		n.seen = listWarnings(ctx, c.api, namespace)
	}
	slices.SortStableFunc(n.jobs, func(a, b job) int { return a.Created.Compare(b.Created) })
	slices.SortStableFunc(n.pods, func(a, b pod) int { return a.Created.Compare(b.Created) })
	c.namespaces[namespace] = n
	return n
}

// of returns the cause and its fix. A cause that cannot be read does not put the finding in doubt.
func (c causes) of(ctx context.Context, j cronJob) step.Problem {
	run := step.Quote("kubectl", "-n", j.Namespace)
	if j.Spec.Suspend {
		return step.Problem{Reason: "it is suspended", Fix: fmt.Sprintf("Resume it:\n%s patch cronjob %s -p '{\"spec\":{\"suspend\":false}}'", run, step.Quote(j.Name))}
	}
	n := c.read(ctx, j.Namespace)
	if n.err != nil {
		return step.Problem{Reason: "why is unknown, as " + n.err.Error(), Fix: "Look at its Jobs:\n" + run + " get jobs"}
	}
	own := slices.DeleteFunc(slices.Clone(n.jobs), func(other job) bool { return !other.OwnedBy(j.Meta) })
	if open := slices.DeleteFunc(slices.Clone(own), func(j job) bool { return !j.unfinished() }); len(open) > 0 {
		return c.stuck(j, open, n)
	}
	if len(own) > 0 && own[len(own)-1].failure().True() {
		last := own[len(own)-1]
		problem := step.Problem{Reason: "Job " + last.Name + " failed" + explained(last.failure()), Fix: "Look at it:\n" + run + " describe job " + step.Quote(last.Name)}
		if p, there := n.lastPod(last); there {
			problem.Reason += "; " + n.fate(p)
			problem.Fix = "Read its log:\n" + run + " logs --all-containers " + step.Quote(p.Name)
		}
		return problem
	}
	problem := step.Problem{Fix: "Look at its schedule, its deadlines and its events:\n" + run + " describe cronjob " + step.Quote(j.Name)}
	switch scheduled := j.Status.LastScheduleTime; {
	case scheduled.IsZero():
		problem.Reason = "it never ran on its schedule"
	case scheduled.After(j.Status.LastSuccessfulTime):
		problem.Reason = "its Job of " + phrase.Span(c.now.Sub(scheduled)) + " ago has been deleted"
	default:
		problem.Reason = "no Job has been started since"
	}
	if warning := n.seen.about("CronJob", j.Meta); warning != "" {
		problem.Reason += "; " + warning
	}
	return problem
}

// stuck explains the newest of the unfinished Jobs, which has the present template.
func (c causes) stuck(j cronJob, open []job, n jobsOfNamespace) step.Problem {
	last := open[len(open)-1]
	reason := fmt.Sprintf("Job %s has not ended in %s", last.Name, phrase.Span(c.now.Sub(last.Created)))
	if len(open) > 1 {
		reason += ", nor have " + phrase.Count(len(open)-1, "older one")
	} else if j.Spec.ConcurrencyPolicy == "Forbid" {
		reason += ", and keeps the next from starting"
	}
	remove := "\n" + step.Quote("kubectl", "-n", j.Namespace, "delete", "job", last.Name)
	p, there := n.lastPod(last)
	switch i := slices.IndexFunc(p.containers(), container.lacksImage); {
	case i >= 0:
		starved := p.containers()[i]
		return step.Problem{
			Reason: fmt.Sprintf("%s; its pod is in %s for %s", reason, starved.State.Waiting.Reason, starved.Image), Output: starved.State.Waiting.Message,
			Fix: "Correct the image or its pull secret in the CronJob. Then delete the Job, which keeps the old one:" + remove,
		}
	case last.Spec.Suspend:
		reason += "; it is suspended"
	case there:
		reason += "; " + n.fate(p)
	default:
		reason += strings.TrimSuffix("; it has no pod: "+n.seen.about("Job", last.Meta), ": ")
	}
	return step.Problem{Reason: reason, Fix: "Mend the cause. If the Job does not end then, delete it:" + remove}
}

func (n jobsOfNamespace) lastPod(j job) (pod, bool) {
	for _, p := range slices.Backward(n.pods) {
		if p.OwnedBy(j.Meta) {
			return p, true
		}
	}
	return pod{}, false
}

// fate says what has become of a Job's pod.
func (n jobsOfNamespace) fate(p pod) string {
	for _, c := range p.containers() {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return fmt.Sprintf("pod %s: container %s ended with status %d (%s)", p.Name, c.Name, end.ExitCode, end.Reason)
		}
	}
	if p.Status.Conditions.Get("Ready").True() {
		return "pod " + p.Name + " is still running"
	}
	return "pod " + p.Name + ": " + p.trouble(n.seen)
}
