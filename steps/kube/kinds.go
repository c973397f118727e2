// Package kube holds the kinds that look at a Kubernetes cluster's nodes, pods, CronJobs and storage,
// and that drain its nodes.
package kube

import (
	"context"
	"fmt"
	"regexp"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{readyKind(), drainKind(), uncordonKind(), podsKind(), claimsKind(), nfsKind(), cronJobKind()}
}

// findNode returns the subject's Node, and a server that does not depend on it if there is one.
func findNode(ctx context.Context, r step.Reader, name string) (kubectl.Client, kubectl.Subject, error) {
	api, err := kubectl.Prefer(ctx, r)
	if err != nil {
		return api, kubectl.Subject{}, err
	}
	subject, err := api.Find(ctx, r, name)
	return api, subject, err
}

var objectName = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$`)

// checkName accepts the name of an object, or none.
func checkName(arg, name string) []step.Mistake {
	if objectName.MatchString(name) {
		return nil
	}
	return []step.Mistake{{Arg: arg, Reason: fmt.Sprintf("%q is not a name in Kubernetes, which has lower-case letters, digits, - and . only.", name)}}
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
