package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/rke2"
)

const nfsmountPath = "/etc/nfsmount.conf"

// nfsUse is how a cluster mounts NFS. The kubelet runs the node's mount.nfs, which reads the node's
// nfsmount.conf. A CSI driver runs the one in its own container.
type nfsUse struct {
	api     kubectl.Client
	node    string // the subject's
	pods    []pod
	reached []volume // those that nfsmount.conf reaches
	missed  []volume
}

func readNFSUse(ctx context.Context, r step.Reader) (use nfsUse, err error) {
	if use.api, err = kubectl.Prefer(ctx, r); err != nil {
		return use, err
	}
	if use.node, err = rke2.NodeName(ctx, r); err != nil {
		return use, err
	}
	volumes, err := kubectl.List[volume](ctx, use.api, kubectl.Volumes, kubectl.Filter{})
	if err != nil {
		return use, err
	}
	use.pods, err = kubectl.List[pod](ctx, use.api, kubectl.Pods, kubectl.Filter{})
	use.pods = slices.DeleteFunc(use.pods, pod.finished)
	for _, v := range volumes {
		switch {
		case !v.nfs():
		case v.Spec.CSI.Driver == "" || slices.ContainsFunc(use.pods, func(p pod) bool { return p.passesOnNFSMount(v) }):
			use.reached = append(use.reached, v)
		default:
			use.missed = append(use.missed, v)
		}
	}
	return use, err
}

// passesOnNFSMount reports whether the pod is the volume's driver, and has the node's nfsmount.conf in its
// container, as csi-driver-nfs has with feature.propagateHostMountOptions.
func (p pod) passesOnNFSMount(v volume) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v podVolume) bool { return v.HostPath.Path == nfsmountPath }) &&
		slices.ContainsFunc(p.Spec.Containers, func(c containerSpec) bool { return slices.Contains(c.Args, "--drivername="+v.Spec.CSI.Driver) })
}

func (p pod) inlineNFS() bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v podVolume) bool { return v.NFS != nil })
}

// remount returns the pods on the subject that must start again to get new options from the file. A
// driver's comes first: it keeps the file that it started with, which an edit replaces.
func (u nfsUse) remount() []string {
	var drivers, users []pod
	for _, p := range u.pods {
		switch {
		case p.Spec.NodeName != u.node:
		case slices.ContainsFunc(u.reached, p.passesOnNFSMount):
			drivers = append(drivers, p)
		case p.inlineNFS() || p.mounts(u.reached):
			users = append(users, p)
		}
	}
	return paths(append(drivers, users...))
}

// futile reports whether the file cannot do what it is edited for, given the volumes that it misses and
// that lack the options: no other volume reads it, or one of those fails to mount on the subject.
func (u nfsUse) futile(ctx context.Context, lacking []volume) bool {
	if len(u.reached) == 0 && !slices.ContainsFunc(u.pods, pod.inlineNFS) {
		return true
	}
	for _, p := range u.pods {
		if p.Spec.NodeName != u.node || !p.mounts(lacking) || p.Status.Conditions.Get("Ready").True() {
			continue
		}
		trouble := p.trouble(listWarnings(ctx, u.api, p.Namespace))
		if failedNFSMount(trouble) && slices.ContainsFunc(lacking, func(v volume) bool { return strings.Contains(trouble, strconv.Quote(v.Name)) }) {
			return true
		}
	}
	return false
}

// inspectReach finds out which volumes nfsmount.conf reaches. Where it misses some, and others read it, the
// file is still worth writing: a rebuilt node needs it back, and a driver's volumes may do without the options.
func (n nfsOptions) inspectReach(ctx context.Context, r step.Reader, found *nfsFinding) error {
	if groups := r.Host().Groups; !slices.Contains(groups, rke2.Servers) && !slices.Contains(groups, rke2.Agents) {
		return nil
	}
	use, err := readNFSUse(ctx, r)
	if errors.Is(err, kubectl.ErrNoServer) { // a node is prepared before its cluster is up, too
		if len(n.Options) > 0 {
			found.Warn("belay cannot tell which volumes %s reaches, or which pods must mount again: %v", nfsmountPath, err)
		}
		return nil
	} else if err != nil {
		return err
	}
	if len(found.Plan.Files) > 0 {
		found.Plan.Remount = use.remount()
	}
	lacking := use.missed
	if len(n.Options) > 0 {
		lacking = slices.DeleteFunc(lacking, func(v volume) bool { return v.has(n.Options) })
	}
	if len(lacking) == 0 {
		return nil
	}
	if found.Outputs.NeedsClass = use.futile(ctx, lacking); len(n.Options) == 0 {
		return nil
	}
	for _, problem := range missedProblems(lacking) {
		if found.Outputs.NeedsClass {
			problem.Fix += " Otherwise leave the options out."
			found.Refusals = append(found.Refusals, problem)
		} else {
			found.Warn("%s. %s", problem.Reason, problem.Fix)
		}
	}
	return nil
}

// missedProblems has one problem for each class of the volumes, and for each volume that has none.
func missedProblems(volumes []volume) (problems []step.Problem) {
	for _, v := range volumes {
		what, fix := "volume "+v.Name, "If it needs the options, put them in its spec.mountOptions."
		if class := v.Spec.StorageClassName; class != "" {
			what = "the volumes of the class " + class
			fix = fmt.Sprintf("If they need the options, remove the argument in and set storage_class = %q; a built-in runbook takes --var nfs_storage_class=%s.", class, step.Quote(class))
		}
		problem := step.Problem{
			Reason: fmt.Sprintf("%s does not reach %s, which %s mounts in its own container", nfsmountPath, what, v.Spec.CSI.Driver), Fix: fix,
		}
		if !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return problems
}
