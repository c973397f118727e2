package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Candidates returns those of hosts from which a block with on_any may take any one. Where they
// span clusters, these are the hosts of the cluster that the run is working on, which may be
// empty, or else of the one that the operator chose. It is never left to which host answers.
func (s *Scope) Candidates(h *Head, hosts []string, cluster string) ([]string, error) {
	if h.onAny == nil {
		return hosts, nil
	}
	return s.world.oneCluster(hosts, cluster, `"on_any"`, h.onAny.Expr.Range())
}

func (w *World) oneCluster(hosts []string, cluster, what string, at hcl.Range) ([]string, error) {
	clusters := w.Inventory.Clusters(hosts)
	strays := slices.DeleteFunc(slices.Clone(hosts), func(name string) bool { return !w.stray(name) })
	if len(clusters) == 0 || len(clusters) == 1 && len(strays) == 0 {
		return hosts, nil
	}
	if cluster = cmp.Or(cluster, w.Cluster); slices.Contains(clusters, cluster) {
		return slices.DeleteFunc(w.inCluster(hosts, cluster), w.stray), nil
	} else if len(clusters) == 1 {
		return nil, mistake(at, "Which cluster?", "%s has hosts of the cluster %s, and %s, which has none. "+
			"Give it a cluster in the inventory, or leave it out with --cluster %[2]s.", what, clusters[0], strays[0])
	}
	return nil, mistake(at, "Which cluster?", "%s spans the clusters %s. Choose one with --cluster, or name the hosts of one.",
		what, strings.Join(clusters, " and "))
}

// stray reports whether a host is a node of some cluster, and the inventory does not say of which.
func (w *World) stray(name string) bool {
	host, _ := w.Inventory.Host(name)
	return host.Cluster == "" && (slices.Contains(host.Groups, "servers") || slices.Contains(host.Groups, "agents"))
}
