package rke2

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// marks is what people have put on a Node, and what is lost with it. Between rke2_forget and
// rke2_join they wait in a ConfigMap, where any run on any machine finds them.
type marks struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []kubectl.Taint   `json:"taints,omitempty"`
	Cordoned bool              `json:"cordoned,omitempty"`
	// Role holds the roleSwitches that a server had on. They go into its settings, not on its Node.
	Role []string `json:"role,omitempty"`
}

// The beginnings of the keys that describe the machine or its state, and that programs set afresh.
var (
	automaticLabels = []string{
		"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/", "node.kubernetes.io/instance-type",
		"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd",
		"rke.cattle.io/", "p2p.rke2.cattle.io/", "egress.rke2.io/", "plan.upgrade.cattle.io/", "feature.node.kubernetes.io/",
	}
	automaticTaints = []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node.cilium.io/"}
)

func begins(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func hasTaint(taints []kubectl.Taint, t kubectl.Taint) bool {
	return slices.ContainsFunc(taints, func(other kubectl.Taint) bool { return other.Key == t.Key && other.Effect == t.Effect })
}

// add takes in the marks of a Node. A cordon that belay set for a drain ends with the Node.
func (m *marks) add(node *kubectl.Node) {
	m.label(node.Labels)
	maps.DeleteFunc(m.Labels, func(key, _ string) bool { return begins(key, automaticLabels) })
	for _, taint := range node.Spec.Taints {
		if !begins(taint.Key, automaticTaints) && !hasTaint(m.Taints, taint) {
			m.Taints = append(m.Taints, taint)
		}
	}
	_, drained := node.Annotations[kubectl.CordonMark]
	m.Cordoned = m.Cordoned || node.Spec.Unschedulable && !drained
	m.addRole(node)
}

func (m *marks) addRole(node *kubectl.Node) {
	if args, ok := node.Annotations[argsAnnotation]; ok {
		m.Role = switchesIn(args)
	}
}

// argsAnnotation holds the arguments that RKE2 ran with, its settings among them, as a JSON list.
const argsAnnotation = "rke2.io/node-args"

// switchesIn returns the roleSwitches that are on in the value of [argsAnnotation].
func switchesIn(annotation string) (on []string) {
	var args []string
	if json.Unmarshal([]byte(annotation), &args) != nil {
		return nil
	}
	config := rke2.Config{Settings: map[string][]string{}}
	for i, arg := range args {
		if key, flag := strings.CutPrefix(arg, "--"); flag && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			config.Settings[key] = args[i+1 : i+2]
		} else if flag {
			config.Settings[key] = []string{"true"}
		}
	}
	return slices.DeleteFunc(slices.Clone(roleSwitches), func(key string) bool { return !config.Enabled(key) })
}

func (m *marks) label(labels map[string]string) {
	if m.Labels == nil {
		m.Labels = map[string]string{}
	}
	maps.Copy(m.Labels, labels)
}

// missing returns the marks that a Node lacks. A nil Node lacks all.
func (m marks) missing(node *kubectl.Node) marks {
	if node == nil {
		return m
	}
	lacking := marks{Labels: maps.Clone(m.Labels), Cordoned: m.Cordoned && !node.Spec.Unschedulable}
	maps.DeleteFunc(lacking.Labels, func(key, value string) bool {
		present, ok := node.Labels[key]
		return ok && present == value
	})
	lacking.Taints = slices.DeleteFunc(slices.Clone(m.Taints), func(t kubectl.Taint) bool { return hasTaint(node.Spec.Taints, t) })
	return lacking
}

// String returns the marks as kubectl takes them, or "" if there are none.
func (m marks) String() string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(m.Labels)) {
		all = append(all, key+"="+m.Labels[key])
	}
	for _, t := range m.Taints {
		all = append(all, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
	}
	if m.Cordoned {
		all = append(all, "a cordon")
	}
	return phrase.List(all)
}

type configMap struct {
	APIVersion   string `json:"apiVersion"`
	Kind         string `json:"kind"`
	kubectl.Meta `json:"metadata"`
	Data         map[string]string `json:"data"`
}

func newConfigMap(ref kubectl.Ref, data map[string]string) configMap {
	return configMap{"v1", "ConfigMap", kubectl.Meta{Name: ref.Name, Namespace: ref.Namespace}, data}
}

func marksRef(nodeName string) kubectl.Ref {
	return kubectl.Ref{Resource: kubectl.ConfigMaps, Namespace: systemNamespace, Name: "belay-node-" + nodeName}
}

// loadMarks returns the marks that wait for a node, and whether any were saved.
func loadMarks(ctx context.Context, api kubectl.Client, nodeName string) (m marks, saved bool, err error) {
	stored, err := kubectl.Get[configMap](ctx, api, marksRef(nodeName))
	if stored == nil {
		return marks{}, false, err
	}
	if err := json.Unmarshal([]byte(stored.Data["marks"]), &m); err != nil {
		return marks{}, false, fmt.Errorf("read the ConfigMap %s: %w", stored.Path(), err)
	}
	return m, true, nil
}

func (m marks) save(ctx context.Context, w step.Writer, api kubectl.Client, nodeName string) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return api.Apply(ctx, w, "save the labels and taints", newConfigMap(marksRef(nodeName), map[string]string{"marks": string(text)}))
}

// restore puts the marks on a Node. A patch replaces the whole list of taints, which controllers
// are changing while a node starts, so it holds only for the version that was read.
func (m marks) restore(ctx context.Context, w step.Writer, api kubectl.Client, nodeName string) error {
	const tries = 8
	for try := 1; ; try++ {
		node, err := kubectl.Get[kubectl.Node](ctx, api, kubectl.NodeRef(nodeName))
		if err != nil {
			return err
		} else if node == nil {
			return fmt.Errorf("the Node %s has gone again", nodeName)
		}
		var patch struct {
			Metadata struct {
				ResourceVersion string            `json:"resourceVersion"`
				Labels          map[string]string `json:"labels,omitempty"`
			} `json:"metadata"`
			Spec struct {
				Taints        []kubectl.Taint `json:"taints,omitempty"`
				Unschedulable bool            `json:"unschedulable,omitempty"`
			} `json:"spec"`
		}
		lacking := m.missing(node)
		patch.Metadata.ResourceVersion, patch.Metadata.Labels = node.ResourceVersion, lacking.Labels
		if patch.Spec.Unschedulable = lacking.Cordoned; len(lacking.Taints) > 0 {
			patch.Spec.Taints = slices.Concat(node.Spec.Taints, lacking.Taints)
		}
		err = api.Patch(ctx, w, numbered("set the labels and taints", try), kubectl.NodeRef(nodeName), patch)
		if !errors.Is(err, kubectl.ErrConflict) || try == tries {
			return err
		}
	}
}

// numbered gives each try of a write a name of its own.
func numbered(name string, try int) string {
	if try == 1 {
		return name
	}
	return fmt.Sprintf("%s (try %d)", name, try)
}
