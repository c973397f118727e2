package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/steps/internal/kubectl"
)

type pod struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct {
		NodeName    string
		Containers  []containerSpec
		Volumes     []podVolume
		Tolerations []toleration
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               kubectl.Conditions
		InitContainerStatuses, ContainerStatuses []container
	}
}

type podVolume struct {
	EmptyDir              *struct{ Medium string }
	NFS                   *struct{}
	HostPath              struct{ Path string }
	PersistentVolumeClaim struct{ ClaimName string }
}

// hugePages reports whether the volume is only the memory of the pod's processes, as in Longhorn's V2
// instance manager. The medium may name a size: HugePages-2Mi.
func (v podVolume) hugePages() bool {
	return v.EmptyDir != nil && strings.HasPrefix(v.EmptyDir.Medium, "HugePages")
}

type containerSpec struct{ Args []string }

type toleration struct{ Key, Operator, Effect string }

type container struct {
	Name, Image      string
	State, LastState struct {
		Waiting    *struct{ Reason, Message string }
		Terminated *struct {
			Reason   string
			ExitCode int
		}
	}
}

func podsOn(ctx context.Context, api kubectl.Client, node string) ([]pod, error) {
	return kubectl.List[pod](ctx, api, kubectl.Pods, kubectl.Filter{Fields: "spec.nodeName=" + node})
}

func (p pod) finished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

func (p pod) containers() []container {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// lacksImage reports whether the container waits for an image that cannot be had.
func (c container) lacksImage() bool {
	return c.State.Waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, c.State.Waiting.Reason)
}

func paths(pods []pod) []string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = p.Path()
	}
	return names
}

// trouble says why the pod is not ready. A failed mount shows in its events alone.
func (p pod) trouble(seen warnings) string {
	if scheduled := p.Status.Conditions.Get("PodScheduled"); scheduled.Status == "False" {
		return "it has no node" + explained(scheduled)
	}
	for _, c := range p.containers() {
		waiting := c.State.Waiting
		if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		text := "container " + c.Name + explained(kubectl.Condition{Reason: waiting.Reason, Message: waiting.Message})
		if last := c.LastState.Terminated; last != nil {
			text += fmt.Sprintf("; it last ended with status %d (%s)", last.ExitCode, last.Reason)
		}
		return text
	}
	if warning := seen.about("Pod", p.Meta); warning != "" {
		return warning
	} else if p.Status.Reason != "" {
		return "it is " + p.Status.Phase + explained(kubectl.Condition{Reason: p.Status.Reason, Message: p.Status.Message})
	}
	return "it is " + cmp.Or(p.Status.Phase, "Pending") + explained(p.Status.Conditions.Get("Ready"))
}

// failedNFSMount reports whether a pod's trouble is the kubelet's report of a failed mount.nfs.
func failedNFSMount(trouble string) bool {
	return strings.Contains(trouble, "Mounting arguments: -t nfs")
}

type event struct {
	InvolvedObject  struct{ Kind, Namespace, Name, UID string }
	Reason, Message string
	LastTimestamp   time.Time
	EventTime       time.Time
}

// warnings are events of the type Warning, the most telling last.
type warnings []event

// listWarnings returns none where they cannot be read, since they explain and do not decide.
func listWarnings(ctx context.Context, api kubectl.Client, namespace string) warnings {
	events, _ := kubectl.List[event](ctx, api, kubectl.Events, kubectl.Filter{Namespace: namespace, Fields: "type=Warning"})
	// kubelet follows the cause of a failed mount with a summary that gives none.
	telling := func(e event) int {
		if strings.HasPrefix(e.Message, "Unable to attach or mount volumes") {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(events, func(a, b event) int {
		return cmp.Or(telling(a)-telling(b), cmp.Or(a.LastTimestamp, a.EventTime).Compare(cmp.Or(b.LastTimestamp, b.EventTime)))
	})
	return events
}

func (w warnings) about(kind string, object kubectl.Meta) string {
	for _, e := range slices.Backward(w) {
		o := e.InvolvedObject
		if o.Kind == kind && o.Namespace == object.Namespace && o.Name == object.Name && (o.UID == "" || o.UID == object.UID) {
			return e.Reason + ": " + strings.Join(strings.Fields(e.Message), " ")
		}
	}
	return ""
}

// explained is the condition's reason and message, to follow a sentence about it.
func explained(c kubectl.Condition) string {
	var text string
	for _, part := range []string{c.Reason, c.Message} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}
