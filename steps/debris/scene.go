package debris

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/census"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/rbd"
)

// scene is all that was seen of Terraform, Proxmox and the storages. Verdicts follow from it alone.
type scene struct {
	now time.Time
	// gaps are what could not be read. With any, nothing is proven.
	gaps []error

	roots    []string
	entries  []claim
	declared []claim

	cluster    pve.Cluster
	census     *census.Census
	listed     pve.Guests
	replicated []pve.Replication
	history    history

	storages pve.StorageConfigs
	volumes  []stored
	// opened has the RBD images that were looked into, which are only those that a verdict hangs on.
	opened map[pve.Volume]opened
	locked []string // the storages that have a cluster lock
}

// stored is a volume that a storage lists.
type stored struct {
	volume pve.Volume
	owner  int    // 0 for no guest
	node   string // empty on shared storage
	rbd    bool
}

// opened is what Ceph says of an image.
type opened struct {
	err       error
	snapshots int // a clone of it needs one
	watchers  []rbd.Watcher
}

func (s *scene) miss(err error) {
	if err != nil {
		s.gaps = append(s.gaps, err)
	}
}

// gather reads the scene. Volumes are listed before the configurations are read, and tasks after,
// so that whatever is being made meanwhile shows its owner or its task.
func gather(ctx context.Context, r step.Reader, report *step.Report) (*scene, error) {
	api, s := pve.On(r), &scene{opened: map[pve.Volume]opened{}}
	var err error
	if s.cluster, err = api.Confirmed(ctx); err != nil {
		return nil, err
	} else if s.storages, err = pve.ReadStorages(ctx, r); err != nil {
		return nil, err
	}
	for _, node := range s.cluster.Names(false) {
		s.miss(fmt.Errorf("the node %s is down", node))
	}

	for _, block := range r.Site().Terraform {
		s.roots = append(s.roots, block.Name)
	}
	if len(s.roots) == 0 {
		s.miss(errors.New("the inventory has no terraform block"))
	}
	managed := readStates(ctx, r)
	if s.declared, err = managed.declared(ctx); err != nil {
		report.Warn("less can be proven without the configuration: %v", err)
	}
	s.entries, s.gaps = managed.entries, append(s.gaps, managed.gaps...)

	s.listVolumes(ctx, r)
	s.locked, err = lockedStorages(ctx, r, s.storages)
	s.miss(err)
	if s.census, err = census.Take(ctx, r, s.storages); err != nil {
		return nil, err
	}
	for i, v := range s.volumes { // an image goes by the id that its guest uses
		if users := s.census.Users(v.volume); v.rbd && len(users) > 0 {
			if storage, known := s.storages.Find(users[0].Volume.Storage()); known {
				s.volumes[i].volume = pve.Volume(storage.ID + ":" + census.Name(v.volume))
			}
		}
	}
	s.listed, err = api.Guests(ctx, s.cluster)
	s.miss(err)
	s.replicated, err = api.Replications(ctx)
	s.miss(err)
	s.history, err = readHistory(ctx, api, s.cluster, pve.TaskFilter{})
	if s.miss(err); len(s.gaps) == 0 && s.mayHaveFailedClones() {
		s.miss(s.history.readClones(ctx, api, cloneLogsRead))
	}
	for _, wanted := range s.declared {
		if _, exists := s.census.Guest(wanted.vmid); exists {
			s.miss(s.history.readCreation(ctx, api, wanted.vmid))
		}
	}
	s.now = r.Now()
	return s, ctx.Err()
}

func (s *scene) mayHaveFailedClones() bool {
	return slices.ContainsFunc(s.census.Guests, func(g census.Guest) bool { return g.Lock() == "clone" }) ||
		slices.ContainsFunc(s.declared, func(c claim) bool { _, exists := s.census.Guest(c.vmid); return exists })
}

func (s *scene) listVolumes(ctx context.Context, r step.Reader) {
	type image struct{ pool, namespace, name string }
	seen := map[image]bool{}
	// An image that two ids reach is listed under one, preferably that for the disks of VMs.
	forVMs := func(storage pve.StorageConfig) bool { return slices.Contains(storage.Content, "images") }
	others := slices.DeleteFunc(slices.Clone(s.storages), forVMs)
	first := slices.DeleteFunc(slices.Clone(s.storages), func(storage pve.StorageConfig) bool { return !forVMs(storage) })
	for _, storage := range slices.Concat(first, others) {
		holdsDisks := len(storage.Content) == 0 || forVMs(storage) || slices.Contains(storage.Content, "rootdir")
		nodes := slices.DeleteFunc(s.cluster.Names(true), func(node string) bool { return !storage.On(node) })
		if storage.Disabled || !holdsDisks || len(nodes) == 0 {
			continue
		} else if storage.Shared {
			nodes = nodes[:1]
		}
		for _, node := range nodes {
			if storage.Type != pve.RBD {
				pve.On(r).Expect(ctx, pve.VolumesOf(node, storage.ID))
			}
		}
		for _, node := range nodes {
			volumes, err := volumesOn(ctx, r, storage, node)
			s.miss(err)
			if storage.Shared {
				node = ""
			}
			for _, volume := range volumes {
				key, isRBD := image{storage.Pool, storage.Namespace, census.Name(volume.ID)}, storage.Type == pve.RBD
				if !isRBD || !seen[key] {
					s.volumes = append(s.volumes, stored{volume.ID, int(volume.Owner), node, isRBD})
				}
				seen[key] = seen[key] || isRBD
			}
		}
	}
}

// volumesOn asks Ceph itself about an RBD storage, since Proxmox hides images with other names than its own.
func volumesOn(ctx context.Context, r step.Reader, storage pve.StorageConfig, node string) ([]pve.StoredVolume, error) {
	if storage.Type != pve.RBD {
		return pve.On(r).Volumes(ctx, node, storage.ID)
	}
	var names []string
	client, err := rbd.Open(ctx, r, storage)
	if err == nil {
		names, err = client.Names(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the storage %s cannot be listed: %w", storage.ID, err)
	}
	volumes := make([]pve.StoredVolume, len(names))
	for i, name := range names {
		id := pve.Volume(storage.ID + ":" + name)
		volumes[i] = pve.StoredVolume{ID: id, Owner: pve.Int(id.Owner())}
	}
	return volumes, nil
}

// lockedStorages returns the ids of the storages that have a cluster lock.
func lockedStorages(ctx context.Context, r step.Reader, storages pve.StorageConfigs) ([]string, error) {
	listing, err := must.Query(ctx, r, "listing the cluster's locks", step.Sh(`[ ! -e "$1" ] || ls -1 "$1"`, lockFolder))
	names := strings.Fields(listing)
	return slices.DeleteFunc(storages.IDs(), func(id string) bool { return !slices.Contains(names, "storage-"+id) }), err
}

// open looks into an image.
func (s *scene) open(ctx context.Context, r step.Reader, volume pve.Volume) (image opened) {
	storage, _ := s.storages.Find(volume.Storage())
	client, err := rbd.Open(ctx, r, storage)
	if err != nil {
		return opened{err: err}
	}
	info, err := client.Info(ctx, census.Name(volume))
	if err != nil {
		return opened{err: err}
	}
	watchers, err := client.Watchers(ctx, census.Name(volume))
	return opened{err, info.SnapshotCount, watchers}
}
