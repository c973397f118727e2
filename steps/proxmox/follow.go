package proxmox

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/pve"
)

const (
	pollEvery = 3 * time.Second
	// haPatience is how long the HA manager may take to act on a request. It works in rounds
	// of ten seconds, with few workers to a node.
	haPatience = 5 * time.Minute
	// qmPatience is how long qm may take from being run to having a task.
	qmPatience = 15 * time.Second
	// taskPatience leaves it to the step's timeout to bound a task.
	taskPatience = 30 * 24 * time.Hour
)

// trail is how the task that a write starts is found, since qm does not name it.
type trail struct {
	Node    string   `json:"node"`
	VMID    int      `json:"vmid"`
	Type    string   `json:"type"`
	Earlier []string `json:"earlier,omitempty"` // the like tasks that there were before
}

func (s *survey) trail(ctx context.Context, v *vm, taskType string) (trail, error) {
	t := trail{Node: v.Node, VMID: v.id, Type: taskType}
	tasks, err := s.tasksOf(ctx, v)
	for _, task := range tasks {
		if task.Type == taskType {
			t.Earlier = append(t.Earlier, task.UPID)
		}
	}
	return t, err
}

// ending is how a command or a task ended.
type ending struct {
	began  bool
	failed bool
	log    []string
}

func endingOf(result step.Result) ending {
	return ending{began: true, failed: result.ExitCode != 0, log: strings.Split(result.Output(), "\n")}
}

// lastWords returns the end of the log, without the lines that only count.
func (e ending) lastWords() string {
	lines := slices.DeleteFunc(slices.Clone(e.log), func(line string) bool {
		return diskProgress.MatchString(line) || memoryProgress.MatchString(line)
	})
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// follow waits for a task to begin, within a time, and then for it to end. r is on the task's node.
func (t trail) follow(ctx context.Context, r step.Reader, within time.Duration) (ending, error) {
	api := pve.On(r)
	var upids []string
	began, err := r.Poll(ctx, pollEvery, within, func() (began bool, err error) {
		upids, err = api.OwnTasks(ctx, t.Type, t.VMID)
		upids = slices.DeleteFunc(upids, func(upid string) bool { return slices.Contains(t.Earlier, upid) })
		return len(upids) > 0, err
	})
	if !began {
		return ending{}, err
	}
	var task pve.Task
	end := ending{began: true}
	_, err = r.Poll(ctx, pollEvery, taskPatience, func() (bool, error) {
		tasks, err := api.Tasks(ctx, t.Node, pve.TaskFilter{VMID: t.VMID, Type: t.Type})
		if err != nil {
			return false, err
		}
		tasks = slices.DeleteFunc(tasks, func(now pve.Task) bool { return !slices.Contains(upids, now.UPID) })
		if len(tasks) == 0 {
			return false, &step.Problem{Reason: t.Node + " no longer lists the task " + upids[0]}
		}
		task = tasks[len(tasks)-1] // the earliest
		lines, err := api.Log(ctx, task, len(end.log))
		for _, line := range lines {
			showProgress(r, line)
		}
		end.log = append(end.log, lines...)
		return !task.Running(), err
	})
	end.failed = !task.Succeeded()
	return end, err
}

var (
	diskProgress   = regexp.MustCompile(`(?:^|\s)(?:(?:drive|mirror)-(\w+): )?transferred [\d.]+ \w+ of [\d.]+ \w+ \(([\d.]+)%\)`)
	memoryProgress = regexp.MustCompile(`transferred ([\d.]+) (\w+) of ([\d.]+) (\w+) VM-state`)

	units = map[string]float64{"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
)

// showProgress reports whether a line of a task's log only says how far a copy has come.
func showProgress(r step.Reader, line string) bool {
	number := func(text string) float64 {
		value, _ := strconv.ParseFloat(text, 64)
		return value
	}
	if match := diskProgress.FindStringSubmatch(line); match != nil {
		what := "disk"
		if match[1] != "" {
			what += " " + match[1]
		}
		r.Progress(what, number(match[2])/100)
		return true
	}
	match := memoryProgress.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	// A page that the guest writes to is sent again, so more than the total may be sent.
	if total := number(match[3]) * units[match[4]]; total > 0 {
		r.Progress("memory", min(number(match[1])*units[match[2]]/total, 1))
	}
	return true
}

// withProgress returns a command whose output is shown, with a bar in place of its counting.
func withProgress(r step.Reader, c step.Command) step.Command {
	c.Show, c.OnLine = true, func(line string) bool { return !showProgress(r, line) }
	return c
}
