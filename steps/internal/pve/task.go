package pve

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// CloneTask is the type of a clone's task, which is filed under the id of its source.
const CloneTask = "qmclone"

// Task is something that Proxmox did or is doing.
type Task struct {
	UPID   string `json:"upid"`
	Node   string `json:"node"`
	Type   string `json:"type"` // "qmigrate", "qmdestroy" and so on
	ID     Text   `json:"id"`   // usually a guest's id; of a clone, that of its source
	User   string `json:"user"`
	Token  string `json:"tokenid"`
	Start  Int    `json:"starttime"` // seconds since 1970, by the node's clock
	End    Int    `json:"endtime"`
	Status string `json:"status"`
}

// Running reports whether the task has not ended. It may say so for ten seconds too long.
func (t Task) Running() bool { return t.End == 0 && (t.Status == "" || t.Status == "RUNNING") }

// Succeeded reports whether the task has ended without an error.
func (t Task) Succeeded() bool { return t.Status == "OK" || strings.HasPrefix(t.Status, "WARNINGS") }

// Started returns when the task began, by its node's clock.
func (t Task) Started() time.Time { return time.Unix(int64(t.Start), 0).UTC() }

// Guest returns the id under which the task is filed, or 0 if that is no guest's.
func (t Task) Guest() int {
	id, _, _ := strings.Cut(string(t.ID), "@") // a volume's task has "101@ceph"
	vmid, _ := strconv.Atoi(id)
	return vmid
}

// Who returns the user, with the API token if one was used.
func (t Task) Who() string {
	if t.Token != "" && !strings.Contains(t.User, "!") {
		return t.User + "!" + t.Token
	}
	return t.User
}

// Advice is the fix of a refusal that a running task causes.
func (t Task) Advice() string {
	return fmt.Sprintf("Wait for it. On %s: pvenode task log %s", t.Node, step.Quote(t.UPID))
}

// TaskFilter narrows a listing. The zero value lets everything through.
type TaskFilter struct {
	VMID   int
	Type   string
	Since  int64 // seconds since 1970
	Active bool  // only those that run
}

// allRows is more than a node keeps of tasks, and lifts the default limit of 50.
const allRows = "100000"

// Tasks lists a node's tasks, running and ended, the latest first.
func (c Client) Tasks(ctx context.Context, node string, filter TaskFilter) ([]Task, error) {
	tasks, err := get[[]Task](ctx, c, "/nodes/"+node+"/tasks", filter.options()...)
	tasks = slices.DeleteFunc(tasks, func(t Task) bool { return filter.Active && !t.Running() })
	slices.SortStableFunc(tasks, func(a, b Task) int { return cmp.Compare(b.Start, a.Start) })
	return tasks, err
}

// ExpectTasks says that [Client.Tasks] is about to be called for each of the nodes.
func (c Client) ExpectTasks(ctx context.Context, nodes []string, filter TaskFilter) {
	c.expect(ctx, nodes, "/tasks", filter.options()...)
}

func (filter TaskFilter) options() []string {
	options := []string{"--source", "all", "--limit", allRows}
	if filter.Active {
		options[1] = "active"
	}
	if filter.VMID != 0 {
		options = append(options, "--vmid", strconv.Itoa(filter.VMID))
	}
	if filter.Type != "" {
		options = append(options, "--typefilter", filter.Type)
	}
	if filter.Since != 0 {
		options = append(options, "--since", strconv.FormatInt(filter.Since, 10))
	}
	return options
}

// Log returns what a task has printed, from a line on. The first is line 0.
func (c Client) Log(ctx context.Context, task Task, from int) ([]string, error) {
	rows, err := get[[]struct {
		Line Text `json:"t"`
	}](ctx, c, "/nodes/"+task.Node+"/tasks/"+task.UPID+"/log", "--start", strconv.Itoa(from), "--limit", allRows)
	var lines []string
	for _, row := range rows {
		if row.Line != "no content" { // which stands for no lines
			lines = append(lines, string(row.Line))
		}
	}
	return lines, err
}

var namedVM = regexp.MustCompile(`(?:with ID |\bvm-)(\d+)`)

// Cloned returns the guest that a task of the type [CloneTask] makes, or 0 if its log does not say.
// Before Proxmox 9 only some storages print it.
func (c Client) Cloned(ctx context.Context, clone Task) (vmid int, err error) {
	log, err := c.Log(ctx, clone, 0)
	for _, line := range log {
		match := namedVM.FindStringSubmatch(line)
		// "create full clone of drive …" names the source's volume, which may bear any id.
		if match != nil && match[1] != string(clone.ID) && !strings.HasPrefix(line, "create ") {
			vmid, _ = strconv.Atoi(match[1])
			break
		}
	}
	return vmid, err
}
