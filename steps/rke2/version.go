package rke2

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

var versionForm = regexp.MustCompile(`^v(\d+)\.(\d+)\.(\d+)(?:-rc\d+)?\+rke2r(\d+)$`)

// numbers returns a version's major, minor, patch and revision, or nil if it is not one of RKE2's.
func numbers(version string) []int {
	var all []int
	if match := versionForm.FindStringSubmatch(version); match != nil {
		for _, digits := range match[1:] {
			n, _ := strconv.Atoi(digits) // the pattern has checked it
			all = append(all, n)
		}
	}
	return all
}

func compareVersions(a, b string) int { return slices.Compare(numbers(a), numbers(b)) }

// version returns the oldest version that a server other than except runs, or "" if none tells.
// A binary may have been upgraded and not started yet, so the Node is believed first.
func (c *cluster) version(ctx context.Context, api *kubectl.Client, except string) (string, error) {
	var versions []string
	for _, m := range c.members() {
		if m.name == except {
			continue
		}
		version := m.Version
		if api != nil {
			node, err := kubectl.Get[kubectl.Node](ctx, *api, kubectl.NodeRef(m.NodeName))
			if err != nil {
				return "", err
			} else if node != nil && numbers(node.Status.NodeInfo.KubeletVersion) != nil {
				version = node.Status.NodeInfo.KubeletVersion
			}
		}
		if numbers(version) != nil {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "", nil
	}
	return slices.MinFunc(versions, compareVersions), nil
}

// agentsVersion returns the newest version on an agent that has joined, or "". No server was older.
func agentsVersion(ctx context.Context, self *machine) (string, error) {
	newest := ""
	for m := range joinedAgents(ctx, self.r, self) {
		if compareVersions(m.Version, newest) > 0 {
			newest = m.Version
		}
	}
	return newest, ctx.Err()
}

// refuseSkew holds a node to Kubernetes' version skew policy, which nothing else enforces.
func refuseSkew(report *step.Report, as role, version, clusters string) {
	own, theirs := numbers(version), numbers(clusters)
	if own == nil || theirs == nil {
		return
	}
	oldest, newest := theirs[1]-3, theirs[1]
	if as == server {
		oldest, newest = theirs[1]-1, theirs[1]+1
	}
	if own[0] != theirs[0] || own[1] < oldest || own[1] > newest {
		report.Refuse(fmt.Sprintf("an RKE2 %s of version %s does not go with servers of %s", as, version, clusters),
			"rke2_install with no version installs the cluster's own.")
	}
}
