package debris

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/pve"
)

// idleTasks are the types of task that touch neither a storage nor a guest's lock, however long
// they last. A type that is not listed is taken to do both.
var idleTasks = []string{"vncproxy", "spiceproxy", "termproxy", "vncshell", "spiceshell", "aptupdate"}

// activityTasks returns the tasks that are at work on the nodes that are online.
func activityTasks(ctx context.Context, api pve.Client, cluster pve.Cluster) ([]pve.Task, error) {
	var all []pve.Task
	api.ExpectTasks(ctx, cluster.Names(true), pve.TaskFilter{Active: true})
	for _, node := range cluster.Names(true) {
		tasks, err := api.Tasks(ctx, node, pve.TaskFilter{Active: true})
		if err != nil {
			return nil, err
		}
		all = append(all, tasks...)
	}
	return slices.DeleteFunc(all, func(t pve.Task) bool { return slices.Contains(idleTasks, t.Type) }), nil
}

// activityNow returns the cluster and its tasks, and adds a refusal for each node whose tasks are unknown.
func activityNow(ctx context.Context, api pve.Client, report *step.Report) (pve.Cluster, []pve.Task, error) {
	cluster, err := api.Confirmed(ctx)
	if err != nil {
		return cluster, nil, err
	}
	refuseUnseenActivity(report, cluster)
	tasks, err := activityTasks(ctx, api, cluster)
	return cluster, tasks, err
}

// activityText is such as "the task qmclone 9000, of root@pam, runs on pve1".
func activityText(task pve.Task) string {
	return fmt.Sprintf("the task %s, of %s, runs on %s", strings.TrimSpace(task.Type+" "+string(task.ID)), task.Who(), task.Node)
}

// refuseActivity adds a refusal for a task. consequence goes on from "and".
func refuseActivity(report *step.Report, task pve.Task, consequence string) {
	report.Refuse(activityText(task)+", and "+consequence, task.Advice())
}

// refuseUnseenActivity adds a refusal for each node that is offline.
func refuseUnseenActivity(report *step.Report, cluster pve.Cluster) {
	for _, node := range cluster.Names(false) {
		report.Refuse(node+" is offline, so what runs there is unknown", "Bring it back. It may only be cut off, and still at work.")
	}
}

// storageProcess is a program that may be working on a storage with no task to show for it.
type storageProcess struct {
	pid     int
	age     time.Duration
	program string
}

var (
	storagePrograms = []string{"rbd", "pvesm", "qm", "pct", "qmrestore", "vzdump"}
	// idleVerbs are the commands of qm and pct that stay open for as long as somebody likes.
	idleVerbs = []string{"vncproxy", "terminal", "monitor", "console", "enter"}
)

// storageProcesses lists those of the host of r.
func storageProcesses(ctx context.Context, r step.Reader) ([]storageProcess, error) {
	command := step.Exec("ps", "-e", "-o", "pid=", "-o", "etimes=", "-o", "args=")
	command.SecretStdout, command.Large = true, true // arguments may hold passwords
	result, err := r.Query(ctx, command)
	if err != nil {
		return nil, err
	} else if result.ExitCode != 0 {
		return nil, &step.Problem{Reason: "the processes of " + r.Host().Name + " cannot be listed", Output: string(result.Stderr)}
	}
	var processes []storageProcess
	for line := range strings.Lines(string(result.Stdout)) {
		var pid, seconds int
		if _, err := fmt.Sscan(line, &pid, &seconds); err != nil {
			return nil, fmt.Errorf("the list of processes on %s cannot be understood", r.Host().Name)
		}
		if program := storageProgram(strings.Fields(line)[2:]); program != "" {
			processes = append(processes, storageProcess{pid, time.Duration(seconds) * time.Second, program})
		}
	}
	return processes, nil
}

// storageProgram returns which of storagePrograms a command line runs, if any.
func storageProgram(args []string) string {
	for len(args) > 0 && (path.Base(args[0]) == "perl" || strings.HasPrefix(args[0], "-")) {
		args = args[1:]
	}
	if len(args) == 0 || len(args) > 1 && slices.Contains(idleVerbs, args[1]) {
		return ""
	}
	if program := path.Base(args[0]); slices.Contains(storagePrograms, program) {
		return program
	}
	return ""
}
