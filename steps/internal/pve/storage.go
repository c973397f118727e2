package pve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Storage is a storage as one node has it.
type Storage struct {
	Name    string `json:"storage"`
	Type    string `json:"type"`
	Content string `json:"content"` // separated by commas
	Shared  Bool   `json:"shared"`
	Enabled Bool   `json:"enabled"`
	Active  Bool   `json:"active"`
	Free    Int    `json:"avail"` // bytes
}

// Holds reports whether the storage takes a type of content, such as "images".
func (s Storage) Holds(content string) bool {
	return slices.Contains(strings.Split(s.Content, ","), content)
}

// StoragesOf is the request of [Client.Storages].
func StoragesOf(node string) Request { return request("/nodes/" + node + "/storage") }

// Storages returns the storages that a node is allowed to use, by name.
func (c Client) Storages(ctx context.Context, node string) (map[string]Storage, error) {
	rows, err := get[[]Storage](ctx, c, StoragesOf(node))
	storages := map[string]Storage{}
	for _, row := range rows {
		if row.Enabled {
			storages[row.Name] = row
		}
	}
	return storages, c.blameStorage(ctx, node, err)
}

// blameStorage names the storages that made a request time out. Proxmox asks all of a node's
// storages for the status of any one, and only a listing concerns one alone.
func (c Client) blameStorage(ctx context.Context, node string, cause error) error {
	if !hung(ctx, cause) {
		return cause
	}
	storages, err := ReadStorages(ctx, c.r)
	if err != nil {
		return cause
	}
	storages = slices.DeleteFunc(storages, func(s StorageConfig) bool { return s.Disabled || !s.On(node) })
	for _, storage := range storages {
		c.Expect(ctx, VolumesOf(node, storage.ID))
	}
	silent := slices.DeleteFunc(storages.IDs(), func(id string) bool {
		_, err := c.Volumes(ctx, node, id)
		return !hung(ctx, err)
	})
	if len(silent) == 0 || len(silent) == len(storages) { // then it is the node
		return cause
	}
	return silentStorage(node, silent...)
}

func silentStorage(node string, ids ...string) error {
	return timedOut(fmt.Sprintf("the storage %s on %s", strings.Join(ids, ", and "), node),
		fmt.Sprintf("Bring it back. To have Proxmox leave it alone until then: pvesm set %s --disable 1", step.Quote(ids[0])))
}

// StoredVolume is a guest's volume as its storage lists it.
type StoredVolume struct {
	ID      Volume `json:"volid"`
	Content string `json:"content"`
	// Owner is the storage's own word, and so holds for names that [Volume.Owner] cannot read.
	Owner Int `json:"vmid"`
}

// VolumesOf is the request of [Client.Volumes].
func VolumesOf(node, storage string) Request {
	return request("/nodes/" + node + "/storage/" + storage + "/content")
}

// Volumes lists, in order, the disks of VMs and containers on a node's storage, whether anything refers to them or not.
func (c Client) Volumes(ctx context.Context, node, storage string) ([]StoredVolume, error) {
	rows, err := get[[]StoredVolume](ctx, c, VolumesOf(node, storage))
	if hung(ctx, err) {
		return nil, silentStorage(node, storage)
	} else if err != nil {
		return nil, fmt.Errorf("the storage %s on %s cannot be listed: %w", storage, node, err)
	}
	rows = slices.DeleteFunc(rows, func(row StoredVolume) bool { return row.Content != "images" && row.Content != "rootdir" })
	slices.SortFunc(rows, func(a, b StoredVolume) int { return strings.Compare(string(a.ID), string(b.ID)) })
	return rows, nil
}
