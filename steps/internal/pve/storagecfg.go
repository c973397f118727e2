package pve

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

const storageFile = "/etc/pve/storage.cfg"

// RBD is the type of a storage of Ceph block images.
const RBD = "rbd"

var storageID = regexp.MustCompile(`^[a-zA-Z][\w.-]*[a-zA-Z0-9]$`)

// IsStorageID reports whether Proxmox would take id for that of a storage.
func IsStorageID(id string) bool { return storageID.MatchString(id) }

// StorageConfig is a storage as the cluster declares it.
type StorageConfig struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Content  []string `json:"content,omitempty"` // empty where the type's default holds
	Nodes    []string `json:"nodes,omitempty"`   // empty for all
	Shared   bool     `json:"shared,omitempty"`
	Disabled bool     `json:"disabled,omitempty"`

	Pool      string   `json:"pool,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	User      string   `json:"user,omitempty"`     // Ceph's, without "client."
	Monitors  []string `json:"monitors,omitempty"` // empty for the Ceph that Proxmox itself runs
}

// On reports whether a node may use the storage.
func (s StorageConfig) On(node string) bool {
	return len(s.Nodes) == 0 || slices.Contains(s.Nodes, node)
}

// MayShareImages reports whether two RBD storages may be two names for the same images. Monitors
// are not compared, since one Ceph cluster can be reached by many addresses.
func (s StorageConfig) MayShareImages(other StorageConfig) bool {
	return s.Type == RBD && other.Type == RBD && s.Pool == other.Pool && s.Namespace == other.Namespace
}

// StorageConfigs are in the order of their ids.
type StorageConfigs []StorageConfig

// Find returns the storage with an id.
func (s StorageConfigs) Find(id string) (StorageConfig, bool) {
	if i := slices.IndexFunc(s, func(storage StorageConfig) bool { return storage.ID == id }); i >= 0 {
		return s[i], true
	}
	return StorageConfig{}, false
}

// IDs returns the id of each storage.
func (s StorageConfigs) IDs() []string {
	ids := make([]string, len(s))
	for i, storage := range s {
		ids[i] = storage.ID
	}
	return ids
}

// ReadStorages reads the cluster's storage.cfg, disabled storages included.
func ReadStorages(ctx context.Context, r step.Reader) (StorageConfigs, error) {
	result, err := r.Query(ctx, step.Command{Script: "cat " + storageFile, Shared: true})
	if err != nil {
		return nil, err
	} else if result.ExitCode != 0 {
		return nil, failure("reading "+storageFile, result)
	}
	return parseStorages(string(result.Stdout))
}

// sharedTypes are shared without saying so.
var sharedTypes = []string{RBD, "cephfs", "nfs", "cifs", "glusterfs", "iscsi", "iscsidirect", "zfs", "pbs"}

func parseStorages(text string) (StorageConfigs, error) {
	var storages StorageConfigs
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		indented := line[0] == ' ' || line[0] == '\t'
		kind, id, _ := strings.Cut(line, ":")
		switch id = strings.TrimSpace(id); {
		case indented && len(storages) > 0:
			storages[len(storages)-1].set(words[0], strings.Join(words[1:], " "))
		case !indented && len(strings.Fields(id)) == 1:
			storage := StorageConfig{ID: id, Type: kind, Shared: slices.Contains(sharedTypes, kind)}
			if kind == RBD {
				storage.Pool, storage.User = "rbd", "admin"
			}
			storages = append(storages, storage)
		default:
			return nil, fmt.Errorf("line %d of %s cannot be understood", i+1, storageFile)
		}
	}
	slices.SortStableFunc(storages, func(a, b StorageConfig) int { return cmp.Compare(a.ID, b.ID) })
	return storages, nil
}

func (s *StorageConfig) set(key, value string) {
	items := strings.FieldsFunc(value, func(c rune) bool { return c == ',' || c == ';' || c == ' ' })
	on := !slices.Contains([]string{"0", "no", "off", "false"}, strings.ToLower(value)) // a bare key is on
	switch key {
	case "content":
		s.Content = items
	case "nodes":
		s.Nodes = items
	case "shared":
		s.Shared = s.Shared || on
	case "disable":
		s.Disabled = on
	case "pool":
		s.Pool = value
	case "namespace":
		s.Namespace = value
	case "username":
		s.User = value
	case "monhost":
		s.Monitors = items
	}
}
