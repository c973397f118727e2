package kube

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/steps/internal/kubectl"
)

type storageClass struct {
	kubectl.Meta                   `json:"metadata"`
	Provisioner, VolumeBindingMode string
	MountOptions                   []string
}

type claim struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct{ StorageClassName string }
	Status       struct{ Phase string }
}

type volume struct {
	kubectl.Meta `json:"metadata"`
	Spec         struct {
		StorageClassName string
		MountOptions     []string
		ClaimRef         struct{ Namespace, Name string }
		NFS              *struct{}
		CSI              struct {
			Driver, FSType   string
			VolumeAttributes struct{ MountOptions string }
		}
	}
}

func (v volume) nfs() bool {
	return v.Spec.NFS != nil || strings.Contains(v.Spec.CSI.Driver, "nfs") || strings.HasPrefix(v.Spec.CSI.FSType, "nfs")
}

// fixedOptions are the mount options in the volume's attributes, which cannot be changed.
func (v volume) fixedOptions() []string {
	return strings.FieldsFunc(v.Spec.CSI.VolumeAttributes.MountOptions, func(r rune) bool { return r == ',' })
}

// has reports whether the volume is mounted with the options, whatever nfsmount.conf says.
func (v volume) has(options []string) bool {
	own := withOptions(v.Spec.MountOptions, v.fixedOptions())
	return slices.Equal(own, withOptions(own, options))
}

func (v volume) usedBy(p pod) bool {
	for _, used := range p.Spec.Volumes {
		if name := used.PersistentVolumeClaim.ClaimName; name != "" && name == v.Spec.ClaimRef.Name && p.Namespace == v.Spec.ClaimRef.Namespace {
			return true
		}
	}
	return false
}
