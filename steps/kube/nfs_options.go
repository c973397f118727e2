package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/packages"
)

func nfsKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "nfs_options",
		Summary: "Install the NFS client on a node, and set mount options",
		Details: `With no options it only installs the client package. Options are added to those that are there, and replace the ones that they contradict: hard replaces soft, and nfsvers=4.1 replaces vers=3.

A volume gets a copy of its StorageClass's options when it is made, so the class and each of its volumes are changed. nfsmount.conf gives defaults to the node's own NFS mounts and to the kubelet's, and not to those of a CSI driver such as csi-driver-nfs. If a driver's volumes lack the options the step names their class, and it refuses where no volume reads the file, or one of the driver's fails to mount on the node. fstab concerns the host's own mounts only.

What is mounted keeps its old options. The step names the pods that must be made again, and restarts none. belay rollback restores the options, and leaves the package.`,
		Example: `step "nfs_options" "nfs" {
  on            = "agents"
  storage_class = "nfs-client"
  options       = ["nfsvers=4.1"]
}`,
	}, nfsOptions{In: inClass})
}

// The places for options.
const (
	inClass    = "storage_class"
	inNFSMount = "nfsmount.conf"
	inFstab    = "fstab"
)

type nfsOptions struct {
	Options      []string `arg:"options" doc:"Mount options, one an item: [\"nfsvers=4.1\", \"hard\"]."`
	In           string   `arg:"in" oneof:"storage_class nfsmount.conf fstab" doc:"Where they are set."`
	StorageClass string   `arg:"storage_class" doc:"The StorageClass, with in = \"storage_class\"."`
	MountPoint   string   `arg:"mount_point" doc:"The mount point of the line, with in = \"fstab\"."`
}

type nfsOutputs struct {
	Remount    []string `json:"remount" doc:"The pods that keep the old options until they are made again, as namespace/name. Empty if the step changed no option."`
	Had        []string `json:"had" doc:"With in = \"nfsmount.conf\", the global options that the file had when it was last looked at."`
	NeedsClass bool     `json:"needs_class" doc:"With in = \"nfsmount.conf\", whether options belong on a StorageClass instead: a CSI driver mounts all of the cluster's NFS volumes, or one that fails to mount on this node."`
}

type nfsPlan struct {
	Manager packages.Manager `json:"manager,omitempty"` // set if the client must be installed
	Files   []edit.Edit      `json:"files,omitempty"`
	Objects objectChanges    `json:"objects,omitzero"`
	Remount []string         `json:"remount"`
}

type nfsFinding = step.Finding[nfsPlan, nfsOutputs]

var (
	clientPackage = map[packages.Manager]string{packages.Apt: "nfs-common", packages.DNF: "nfs-utils", packages.Zypper: "nfs-client"}
	mountOption   = regexp.MustCompile(`^\w[\w.-]*(=[\w.:/@%+-]+)?$`)
)

func (n nfsOptions) Validate() []step.Mistake {
	found := checkName("storage_class", n.StorageClass)
	for i, option := range n.Options {
		if !mountOption.MatchString(option) {
			found.Add("options", `%q is not one mount option. Write a list such as ["nfsvers=4.1", "hard"].`, option)
		} else if displaced(option, n.Options[:i]) {
			found.Add("options", "%q contradicts an option before it.", option)
		}
	}
	switch {
	case len(n.Options) == 0:
	case n.In == inClass && n.StorageClass == "":
		found.Add("storage_class", `Name the StorageClass that gets the options, or set in = "nfsmount.conf" or "fstab".`)
	case n.In == inFstab && !strings.HasPrefix(n.MountPoint, "/"):
		found.Add("mount_point", "Give the absolute mount point of the line in fstab.")
	case n.In == inClass && n.MountPoint != "":
		found.Add("mount_point", `It goes only with in = "fstab".`)
	}
	return found
}

func (n nfsOptions) Inspect(ctx context.Context, r step.Reader) (nfsFinding, error) {
	found := nfsFinding{Plan: nfsPlan{Remount: []string{}}, Outputs: nfsOutputs{Remount: []string{}}}
	manager, installed, err := packages.List(ctx, r, slices.Sorted(maps.Values(clientPackage)))
	if err != nil {
		return found, err
	}
	if have, there := installed[clientPackage[manager]]; !there || have.Broken {
		found.Change("install %s", clientPackage[manager])
		found.Plan.Manager = manager
		if _, err := manager.Foresee(ctx, r, packages.Request{Names: []string{clientPackage[manager]}}, &found.Report); err != nil {
			return found, err
		}
	}
	switch {
	case len(n.Options) == 0 && n.In != inNFSMount:
	case n.In == inClass:
		err = n.inspectClass(ctx, r, &found)
	default:
		if err = n.inspectFile(ctx, r, &found); err == nil && n.In == inNFSMount {
			err = n.inspectReach(ctx, r, &found)
		}
	}
	if len(found.Plan.Remount) > 0 {
		found.Warn("these pods must be made again, to mount with the new options: %s", strings.Join(found.Plan.Remount, ", "))
	}
	if found.Satisfied() {
		if found.Summary = clientPackage[manager] + " is installed"; len(n.Options) > 0 {
			found.Summary += ", and the options are in " + n.place()
		}
	}
	return found, err
}

// place is where the options go: a class, or the path of a file.
func (n nfsOptions) place() string {
	if n.In == inClass {
		return "the class " + n.StorageClass
	}
	return "/etc/" + n.In
}

func (n nfsOptions) inspectFile(ctx context.Context, r step.Reader, found *nfsFinding) error {
	path := n.place()
	info, err := r.Stat(ctx, step.FileRef{Path: path, Secret: true})
	if err != nil {
		return err
	}
	private := n.In == inFstab || info.Type == step.Regular && info.Mode&0o004 == 0 // lines for CIFS hold passwords
	file, err := r.ReadFile(ctx, step.FileRef{Path: path, Secret: private})
	if err != nil {
		return err
	} else if file.Link != "" && file.Target != "" {
		path = file.Target
	}
	var change edit.Edit
	before := string(file.Content)
	if n.In == inFstab {
		after, listed := fstabWith(before, n.MountPoint, n.Options)
		if !listed {
			found.Refuse("/etc/fstab has no NFS mount at "+n.MountPoint, `For the volumes of pods, use a StorageClass or in = "nfsmount.conf".`)
		}
		if after == before {
			return nil
		}
		change = edit.Private(path, file.Content, []byte(after))
		found.Warn("%s keeps its old options until it is unmounted and mounted again; -o remount is not enough", n.MountPoint)
	} else {
		found.Outputs.Had = nfsmountOptions(before)
		after := nfsmountWith(before, n.Options)
		if after == before {
			return nil
		}
		if change = (edit.Edit{Path: path, To: edit.File([]byte(after))}); private {
			change = edit.Private(path, file.Content, []byte(after))
		} else if file.Type != step.Absent {
			change.From = edit.File(file.Content)
		}
	}
	found.Plan.Files = []edit.Edit{change}
	found.Changes = append(found.Changes, change.Change(fmt.Sprintf("set %s in %s", strings.Join(n.Options, ","), path)))
	immutable, err := edit.Immutable(ctx, r, path)
	found.Refusals = append(found.Refusals, immutable...)
	return err
}

// Apply installs the package last: it may bring an nfsmount.conf of its own, which the plan has
// not seen, and a package manager leaves alone one that is there.
func (nfsOptions) Apply(ctx context.Context, w step.Writer, plan nfsPlan) (nfsOutputs, error) {
	outputs := nfsOutputs{Remount: plan.Remount}
	if err := plan.setOptions(ctx, w); err != nil || plan.Manager == "" {
		return outputs, err
	}
	// One dead repository fails the refresh, and the package may well be in another.
	if _, err := w.Run(ctx, "refresh the package indexes", plan.Manager.Refresh()); err != nil {
		return outputs, err
	}
	name := clientPackage[plan.Manager]
	_, err := must.Ensure(ctx, w, "install "+name, plan.Manager.Change(packages.Request{Names: []string{name}}, false))
	return outputs, err
}

func (p nfsPlan) setOptions(ctx context.Context, w step.Writer) error {
	for _, file := range p.Files {
		if err := file.Apply(ctx, w, "edit "+file.Path); err != nil {
			return err
		}
	}
	return p.Objects.apply(ctx, w)
}

func (nfsOptions) Undo(plan nfsPlan) (step.Task, error) {
	switch {
	case len(plan.Files) > 0:
		return step.NewTask(edit.Undo(plan.Files)), nil
	case len(plan.Objects.Changes) > 0:
		return step.NewTask(objectUndo(plan.Objects.Changes)), nil
	}
	return step.Task{}, errors.New("it only installed the NFS client, and rollback does not cover packages")
}
