package kube

import (
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/lab/kernel"
)

// runKubelets starts and stops the pods of the nodes that work. A pod mounts its
// volumes once in each boot, so one that runs does not notice new mount options.
func (c *Cluster) runKubelets() {
	for _, pod := range c.list(Pods, "") {
		switch m := c.kubelet(pod.node()); {
		case m == nil || finished(pod):
		case pod.deleting():
			delete(c.started, pod.uid())
			c.remove(Pods, pod)
		default:
			c.update(Pods, pod, func(pod Object) { c.setPodState(pod, c.start(pod, m)) })
		}
	}
}

// start returns the reason for which a pod's containers wait, or "" if they run.
func (c *Cluster) start(pod Object, m *kernel.Machine) (waiting string) {
	for _, volume := range pod.Parts("spec", "volumes") {
		if reason, message := c.mount(pod, volume, m); reason != "" {
			delete(c.started, pod.uid())
			c.warn(pod, reason, message)
			return "ContainerCreating"
		}
	}
	c.started[pod.uid()] = bootID(m)
	// The manager checks its host when it starts, and exits if iscsiadm is missing.
	if isManager(pod) && !hasPackage(m, iscsiPackages...) {
		c.warn(pod, "BackOff", "Back-off restarting failed container longhorn-manager in pod "+pod.Name())
		return "CrashLoopBackOff"
	}
	return ""
}

// mount returns the event for a volume that a pod cannot have, or nothing.
func (c *Cluster) mount(pod, volume Object, m *kernel.Machine) (reason, message string) {
	name, source := volume.Text("name"), volume
	if claim := volume.Text("persistentVolumeClaim", "claimName"); claim != "" {
		pv := c.volumeOf(pod.Namespace(), claim)
		if pv == nil {
			return "FailedMount", fmt.Sprintf("Unable to attach or mount volumes: error processing PVC %s/%s: PVC is not bound", pod.Namespace(), claim)
		}
		name, source = pv.Name(), pv.Part("spec")
	}
	switch {
	case source.Part("nfs") != nil && c.started[pod.uid()] != bootID(m):
		if failure := c.Share.mount(m, source, "/var/lib/kubelet/pods/"+pod.uid()+"/volumes/kubernetes.io~nfs/"+name); failure != "" {
			return "FailedMount", fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", name, failure)
		}
	case source.Text("csi", "driver") == longhornDriver:
		v := c.get(LonghornVolumes, longhornNamespace, source.Text("csi", "volumeHandle"))
		switch holder := v.Text("spec", "nodeID"); {
		case holder != "" && holder != pod.node():
			return "FailedAttachVolume", fmt.Sprintf("Multi-Attach error for volume %q Volume is already exclusively attached to one node and can't be attached to another", name)
		case v.Text("status", "state") != "attached" || c.manager(pod.node()) == nil:
			return "FailedAttachVolume", fmt.Sprintf("AttachVolume.Attach failed for volume %q : rpc error: code = Aborted desc = volume %[1]s is not ready for workloads", name)
		}
	}
	return "", ""
}

func (c *Cluster) setPodState(pod Object, waiting string) {
	if podState(pod) == "Running" && ready(pod) && waiting == "" {
		return
	}
	pod.Set("Running", "status", "phase")
	if waiting == "ContainerCreating" {
		pod.Set("Pending", "status", "phase")
	}
	state, reason := Object{"running": Object{"startedAt": stamp(c.now())}}, ""
	if waiting != "" {
		state, reason = Object{"waiting": Object{"reason": waiting}}, "ContainersNotReady"
	}
	var containers []Object
	for _, container := range pod.Parts("spec", "containers") {
		containers = append(containers, Object{"name": container["name"], "image": container["image"], "ready": waiting == "", "restartCount": 0, "state": state})
	}
	status := pod.Part("status")
	status.Set(containers, "containerStatuses")
	c.setCondition(status, "PodScheduled", "True", "", "")
	c.setCondition(status, "ContainersReady", truth(waiting == ""), reason, "")
	c.setCondition(status, "Ready", truth(waiting == ""), reason, "")
}

// The names of a package in the families of distributions.
var (
	nfsPackages   = []string{"nfs-common", "nfs-utils", "nfs-client"}
	iscsiPackages = []string{"open-iscsi", "iscsi-initiator-utils"}
)

func hasPackage(m *kernel.Machine, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return m.FS.Exists("/usr/share/doc/" + name) })
}
