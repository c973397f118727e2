package rke2

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/steps/internal/rke2"
)

// A new server takes every setting of a survivor but those named here, so that one which RKE2 gains
// later is not lost.
var (
	// matched are those that must be equal on all servers, and so replace a node's own.
	matched = []string{
		"cluster-cidr", "cluster-dns", "cluster-domain", "service-cidr", "cni", "disable-cloud-controller", "disable-kube-proxy",
		"egress-selector-mode", "embedded-registry", "enable-servicelb", "secrets-encryption", "secrets-encryption-provider", "supervisor-metrics",
	}
	// roleSwitches leave a part of the control plane out of one server.
	roleSwitches = []string{"disable-etcd", "disable-apiserver", "disable-controller-manager", "disable-scheduler"}
	// identifying are those that say who a node is, and how it joins.
	identifying = regexp.MustCompile(`^(server|(agent-)?token(-file)?|config|cluster-(init|reset.*)|disable-agent|with-node-id|node-name|node-.*-dns|.*-(ip|address))$`)
	// local are those that may describe one machine. The operator is told that they are left out.
	local = regexp.MustCompile(`^(node-.*|data-dir|kubelet-(arg|path)|container-runtime-endpoint|default-runtime|snapshotter|selinux|resolv-conf|write-kubeconfig.*|log)$`)

	// ofAgents are all that an agent takes. It gets the cluster's other settings from a server as it starts.
	ofAgents = []string{"profile", "cloud-provider-name"}
)

// inherit adds what self needs of the settings of source. It returns the keys of those that it
// leaves out, wholly or in part, although self may need their like.
func (s settings) inherit(self, source *machine) (omitted []string) {
	maps.DeleteFunc(s, func(key string, _ []string) bool { return slices.Contains(matched, key) })
	member := self.JoinedBefore() && self.CA == source.CA // what it lacks, it is meant to lack
	for _, key := range slices.Sorted(maps.Keys(source.Settings)) {
		switch value := source.Settings[key]; {
		case len(value) == 0 || self.role == agent && !slices.Contains(ofAgents, key):
		case slices.Contains(matched, key):
			s[key] = value
		case member || self.Settings[key] != nil || identifying.MatchString(key) || slices.Contains(roleSwitches, key):
		case local.MatchString(key):
			omitted = append(omitted, key)
		default:
			shared := slices.DeleteFunc(slices.Clone(value), func(word string) bool { return strings.HasSuffix(key, "-arg") && mentions(word, source.EtcdAddress) })
			if len(shared) > 0 {
				s[key] = shared
			}
			if len(shared) < len(value) {
				omitted = append(omitted, "the "+key+" with its address")
			}
		}
	}
	if self.role == agent {
		s.secret(self, "token", source.AgentToken)
		return omitted
	}
	s.secret(self, "token", source.Token)
	if password := rke2.TokenPassword(source.AgentToken); password != rke2.TokenPassword(source.Token) {
		s.secret(self, "agent-token", password)
	}
	return omitted
}

// mentions reports whether text has an address, and not just a longer one that begins or ends with it.
func mentions(text, address string) bool {
	return address != "" && regexp.MustCompile(`(^|[^\w.])`+regexp.QuoteMeta(address)+`($|[^\w.])`).MatchString(text)
}
