package pve

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	defaultPage = 50
	// broadcastTasks is how many rows of each node /cluster/tasks fills with finished tasks.
	broadcastTasks = 25
)

// tasksOf lists a node's tasks, the running ones first and then the newest.
func (c *Cluster) tasksOf(n *node) []*task {
	all := slices.DeleteFunc(slices.Clone(c.tasks), func(t *task) bool { return t.node != n })
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b *task) int { return bit(b.running()) - bit(a.running()) })
	return all
}

func (t *task) row() object {
	user, token, _ := strings.Cut(t.user, "!")
	row := object{"upid": t.upid(), "node": t.node.name, "type": t.kind, "id": t.id, "user": user, "pid": t.pid, "pstart": t.pstart(), "starttime": t.started.Unix()}
	row.maybe("tokenid", token)
	if t.running() {
		row["status"], row["saved"] = "RUNNING", "0"
	} else {
		row["status"], row["endtime"] = t.status(), t.ended.Unix()
	}
	return row
}

// page cuts a list as --start and --limit ask.
func page[T any](r request, all []T) []T {
	all = all[min(len(all), r.options.number("start", 0)):]
	return all[:min(len(all), r.options.number("limit", defaultPage))]
}

func (r request) nodeTasks() (any, error) {
	o := r.options
	source := cmp.Or(o["source"], "archive")
	tasks := slices.DeleteFunc(r.tasksOf(r.node), func(t *task) bool {
		at := int(t.started.Unix())
		return source == pick(t.running(), "archive", "active") || cmp.Or(o["vmid"], t.id) != t.id || cmp.Or(o["typefilter"], t.kind) != t.kind ||
			!strings.Contains(t.user, o["userfilter"]) || at < o.number("since", 0) || at > o.number("until", math.MaxInt) || r.flag("errors") && t.status() == "OK"
	})
	return objects(page(r, tasks), (*task).row), r.oneOf("source", "archive", "active", "all")
}

func (r request) clusterTasks() (any, error) {
	rows := []object{}
	for _, n := range r.nodesKnownTo(r.here) {
		for i, t := range r.tasksOf(n) {
			row := t.row()
			row["user"], row["saved"] = t.user, pick(t.running(), "0", "1")
			for _, key := range []string{"pid", "pstart", "tokenid", pick(t.running(), "status", "")} {
				delete(row, key)
			}
			if t.running() || i < broadcastTasks {
				rows = append(rows, row)
			}
		}
	}
	return rows, nil
}

func (r request) task() (*task, error) {
	for _, t := range r.tasksOf(r.node) {
		if t.upid() == r.item {
			return t, nil
		}
	}
	return nil, badParameter("upid", "no such task")
}

func (r request) taskStatus() (any, error) {
	t, err := r.task()
	if err != nil {
		return nil, err
	}
	row := t.row()
	delete(row, "saved")
	delete(row, "endtime")
	row["status"] = pick(t.running(), "running", "stopped")
	row.maybe("exitstatus", t.status())
	return row, nil
}

func (r request) taskLog() (any, error) {
	t, err := r.task()
	if err != nil {
		return nil, err
	}
	lines := slices.Clone(t.log)
	if status := t.status(); status != "" && status != errVanished.Error() {
		lines = append(lines, "TASK "+pick(t.err != nil, "ERROR: ", "")+status)
	}
	rows := []object{}
	for i, line := range pick(len(lines) == 0, []string{"no content"}, lines) {
		rows = append(rows, object{"n": i + 1, "t": line})
	}
	if r.options["limit"] == "0" { // here alone, it means no limit
		return rows[min(len(rows), r.options.number("start", 0)):], nil
	}
	return page(r, rows), nil
}

// taskFiles are a node's lists in /var/log/pve/tasks. Neither exists before it has had a line.
func (c *Cluster) taskFiles(n *node) map[string]string {
	var active, index strings.Builder
	tasks := c.tasksOf(n)
	for i, t := range tasks {
		if t.running() {
			fmt.Fprintf(&active, "%s 0\n", t.upid())
		} else if i < broadcastTasks {
			fmt.Fprintf(&active, "%s 1 %08X %s\n", t.upid(), t.ended.Unix(), t.status())
		}
	}
	slices.Reverse(tasks)
	slices.SortStableFunc(tasks, func(a, b *task) int { return a.ended.Compare(b.ended) })
	for _, t := range tasks {
		if !t.running() {
			fmt.Fprintf(&index, "%s %08X %s\n", t.upid(), t.ended.Unix(), t.status())
		}
	}
	files := map[string]string{"active": active.String(), "index": index.String()}
	maps.DeleteFunc(files, func(_, text string) bool { return text == "" })
	return files
}
