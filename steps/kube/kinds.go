// Package kube holds the kinds that look at a Kubernetes cluster's nodes, pods, CronJobs and storage,
// and that drain its nodes.
package kube

import (
	"github.com/belay-run/belay/engine/step"
)

// Kinds returns the kinds of this package.
func Kinds() []step.Kind {
	return []step.Kind{readyKind(), drainKind(), uncordonKind(), podsKind(), claimsKind(), nfsKind(), cronJobKind()}
}
