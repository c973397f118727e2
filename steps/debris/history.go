package debris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/steps/internal/pve"
)

const (
	createTask  = "qmcreate"
	destroyTask = "qmdestroy"

	// cloneLogsRead bounds the round trips for clones that have ended.
	cloneLogsRead = 30
	// unrotated is a number of tasks that a node's list holds before it loses any.
	unrotated = 300
)

// deed is a task, with the guests that it concerns.
type deed struct {
	pve.Task
	// made is the guest that a clone makes, or 0 if that is not known. Its task bears the source's id.
	made int
	// unread marks a clone whose log was not looked at.
	unread bool
	// blank marks a creation whose log shows that it only made empty disks.
	blank bool
}

func (d deed) String() string {
	return fmt.Sprintf("%s by %s on %s at %s", d.Type, d.Who(), d.Node, d.Started().Format("2006-01-02 15:04Z"))
}

// history is the tasks of all nodes, the latest first.
type history []deed

// readHistory returns what it could read beside an error. It learns what running clones make.
func readHistory(ctx context.Context, api pve.Client, cluster pve.Cluster, filter pve.TaskFilter) (history, error) {
	var h history
	var unread error
	api.ExpectTasks(ctx, cluster.Names(true), filter)
	for _, node := range cluster.Names(true) {
		tasks, err := api.Tasks(ctx, node, filter)
		unread = errors.Join(unread, err)
		for _, task := range tasks {
			h = append(h, deed{Task: task, unread: task.Type == pve.CloneTask})
		}
	}
	slices.SortStableFunc(h, func(a, b deed) int { return cmp.Compare(b.Start, a.Start) })
	return h, errors.Join(unread, h.readClones(ctx, api, 0))
}

// readClones reads the logs of the clones that run, and of so many that have ended.
func (h history) readClones(ctx context.Context, api pve.Client, ended int) error {
	for i, d := range h {
		if !d.unread || !d.Running() && ended == 0 {
			continue
		} else if !d.Running() {
			ended--
		}
		made, err := api.Cloned(ctx, d.Task)
		if err != nil {
			return err
		}
		h[i].made, h[i].unread = made, false
	}
	return nil
}

// readCreation reads the log of the task that created a guest, if one did.
func (h history) readCreation(ctx context.Context, api pve.Client, vmid int) (err error) {
	if i := slices.IndexFunc(h, func(d deed) bool { return d.Type == createTask && d.Names(vmid) }); i >= 0 {
		h[i].blank, err = api.CreatedBlank(ctx, h[i].Task)
	}
	return err
}

// about returns the tasks that concern an id. For a guest that is locked by a clone, those
// include the clones that do not say what they make, unless they succeeded.
func (h history) about(vmid int, lock string) history {
	var found history
	for _, d := range h {
		if d.Names(vmid) || d.made == vmid || lock == "clone" && d.Type == pve.CloneTask && d.made == 0 && !d.Succeeded() {
			found = append(found, d)
		}
	}
	return found
}

func (h history) find(wanted func(deed) bool) (deed, bool) {
	if i := slices.IndexFunc(h, wanted); i >= 0 {
		return h[i], true
	}
	return deed{}, false
}

func (h history) running() (deed, bool) { return h.find(deed.Running) }

// birth returns the latest task that made a guest. h is about that guest.
func (h history) birth(vmid int) (deed, bool) {
	return h.find(func(d deed) bool {
		return d.Type == createTask || d.Type == "qmrestore" || d.Type == pve.CloneTask && !d.Names(vmid) && !d.unread
	})
}

// useSince returns a task after which a guest may hold somebody's data. h is about that guest.
func (h history) useSince(birth deed) (deed, bool) {
	since := birth.Start
	if birth.Type == pve.CloneTask && birth.made == 0 { // it may have made another, and this guest be older
		predecessor, _ := h.find(func(d deed) bool { return d.Type == destroyTask && d.Succeeded() })
		since = predecessor.Start
	}
	return h.find(func(d deed) bool {
		harmless := d.UPID == birth.UPID || d.Type == pve.CloneTask && !d.Succeeded() || strings.Contains(d.Status, "is locked") ||
			slices.Contains([]string{"qmconfig", "resize", "qmstop", "imgdel", "vzdump", destroyTask}, d.Type)
		return d.Start >= since && !harmless
	})
}

// reaches reports whether a node's list is whole from the time of a task on.
func (h history) reaches(node string, since deed) bool {
	listed := 0
	for _, d := range h {
		if d.Node == node {
			if listed++; d.Start <= since.Start {
				return true
			}
		}
	}
	return listed < unrotated
}
