package pve

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
)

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

// Who returns the user, with the API token if one was used.
func (t Task) Who() string {
	if t.Token != "" && !strings.Contains(t.User, "!") {
		return t.User + "!" + t.Token
	}
	return t.User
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
