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
	"github.com/belay-run/belay/steps/internal/must"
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

// taskGuest finds the guests in a task's id: "101", a volume's "101@ceph", or "100-scsi1>203-scsi1"
// for a disk that is given to another VM, or a container's "100-mp0>203-mp1".
var taskGuest = regexp.MustCompile(`(?:^|>)(\d+)(?:$|[@-])`)

// Names reports whether the task's id names a guest.
func (t Task) Names(vmid int) bool {
	return slices.ContainsFunc(taskGuest.FindAllStringSubmatch(string(t.ID), -1), func(match []string) bool { return match[1] == strconv.Itoa(vmid) })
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
	VMID   int // misses a disk that is reassigned; see [Task.Names]
	Type   string
	Since  int64 // seconds since 1970
	Active bool  // only those that run
}

// allRows is more than a node keeps of tasks, and lifts the default limit of 50.
const allRows = "100000"

// Tasks lists a node's tasks, running and ended, the latest first.
func (c Client) Tasks(ctx context.Context, node string, filter TaskFilter) ([]Task, error) {
	tasks, err := get[[]Task](ctx, c, TasksOf(node, filter))
	tasks = slices.DeleteFunc(tasks, func(t Task) bool { return filter.Active && !t.Running() })
	slices.SortStableFunc(tasks, func(a, b Task) int { return cmp.Compare(b.Start, a.Start) })
	return tasks, err
}

// TasksOf is the request of [Client.Tasks].
func TasksOf(node string, filter TaskFilter) Request {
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
	return request("/nodes/"+node+"/tasks", options...)
}

// OwnTasks returns the UPIDs of a guest's recent tasks of one type on the client's own node, running or
// not. It needs no pvesh, and so suits a wait for a task to begin.
func (c Client) OwnTasks(ctx context.Context, taskType string, vmid int) ([]string, error) {
	const script = `for f in /var/log/pve/tasks/active /var/log/pve/tasks/index; do [ ! -e "$f" ] || grep -F -e "$1" "$f" || [ $? = 1 ] || exit 2; done`
	listing, err := must.Query(ctx, c.r, "reading /var/log/pve/tasks", step.Sh(script, fmt.Sprintf(":%s:%d:", taskType, vmid)))
	return slices.DeleteFunc(strings.Fields(listing), func(word string) bool { return !strings.HasPrefix(word, "UPID:") }), err
}

// Log returns what a task has printed, from a line on. The first is line 0.
func (c Client) Log(ctx context.Context, task Task, from int) ([]string, error) {
	rows, err := get[[]struct {
		Line Text `json:"t"`
	}](ctx, c, request("/nodes/"+task.Node+"/tasks/"+task.UPID+"/log", "--start", strconv.Itoa(from), "--limit", allRows))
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

// blankDiskLine matches what qmcreate and the storages print when they make an empty disk, with Ceph's own log lines.
var blankDiskLine = regexp.MustCompile(`^\s*(?:$|TASK OK|\w+: successfully created disk |Formatting '|Logical volume "|Rounding up size |WARNING: |Wiping |did not load config file|\S+ [0-9a-f]{12} -1 )`)

// CreatedBlank reports whether a task that created a VM is known to have copied no data into it.
// An import is a task of the same type, and differs only in its log.
func (c Client) CreatedBlank(ctx context.Context, creation Task) (bool, error) {
	log, err := c.Log(ctx, creation, 0)
	return err == nil && !slices.ContainsFunc(log, func(line string) bool { return !blankDiskLine.MatchString(line) }), err
}
