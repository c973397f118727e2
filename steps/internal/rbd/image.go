package rbd

import (
	"context"
	"fmt"
	"path"
	"slices"
)

// Names lists the images in order, without those in the trash. It opens none of them, so it
// has those too that cannot be opened.
func (c Client) Names(ctx context.Context) ([]string, error) {
	names, err := ask[[]string](ctx, c, "ls")
	slices.Sort(names)
	return names, err
}

// Ref names an image, or one of its snapshots, in any pool.
type Ref struct {
	Pool      string `json:"pool"`
	Namespace string `json:"pool_namespace"`
	Image     string `json:"image"`
	Snapshot  string `json:"snapshot"`
	Trashed   bool   `json:"trash"`
}

func (r Ref) String() string {
	text := path.Join(r.Pool, r.Namespace, r.Image)
	if r.Snapshot != "" {
		text += "@" + r.Snapshot
	}
	if r.Trashed {
		text += " (in the trash)"
	}
	return text
}

// Info describes an image.
type Info struct {
	ID   string `json:"id"` // tells it from another that has had, or will have, its name
	Size int64  `json:"size"`
	// SnapshotCount includes those that [Client.Snapshots] hides, such as a deleted one that a clone still needs.
	SnapshotCount int `json:"snapshot_count"`
}

// Info fails alike for an image that is missing and for one that is damaged.
func (c Client) Info(ctx context.Context, image string) (Info, error) {
	return askAbout[Info](ctx, c, image, "info")
}

// Watcher is a client that has an image open, or had until half a minute ago.
type Watcher struct {
	Address string `json:"address"`
}

// Watchers lists who has an image open. The disk of a stopped guest has none.
func (c Client) Watchers(ctx context.Context, image string) ([]Watcher, error) {
	status, err := askAbout[struct {
		Watchers []Watcher `json:"watchers"`
	}](ctx, c, image, "status")
	if err == nil && status.Watchers == nil {
		err = fmt.Errorf("rbd status does not say who watches %s", image)
	}
	return status.Watchers, err
}

// Snapshot is a snapshot of an image.
type Snapshot struct {
	Name string `json:"name"`
}

func (s Snapshot) String() string { return s.Name }

// Snapshots lists the snapshots that users have made of an image.
func (c Client) Snapshots(ctx context.Context, image string) ([]Snapshot, error) {
	return askAbout[[]Snapshot](ctx, c, image, "snap", "ls")
}

// Children lists the clones of an image in every pool, those in the trash too.
func (c Client) Children(ctx context.Context, image string) ([]Ref, error) {
	return askAbout[[]Ref](ctx, c, image, "children", "--all")
}

// Trashed is an image in the trash. Several may have one name.
type Trashed struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"` // "protected until …" or "expired at …"
}

// Trash lists the trash of the storage's pool and namespace.
func (c Client) Trash(ctx context.Context) ([]Trashed, error) {
	return ask[[]Trashed](ctx, c, "trash", "ls", "--long")
}
