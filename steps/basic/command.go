package basic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/valid"
)

func commandKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "command",
		Summary: "Run a shell script or a program",
		Details: `A script is POSIX sh and runs without "set -e". What ${…} puts into it stays text wherever it stands; raw(x) opts out. A list runs one program with no shell syntax.

As a check, the command is taken to be read-only and holds when it exits with one of ok_codes.`,
		Example: `step "command" "forwarding" {
  on     = "agents"
  run    = "sysctl -w net.ipv4.ip_forward=1"
  unless = "grep -qx 1 /proc/sys/net/ipv4/ip_forward"
  undo   = "sysctl -w net.ipv4.ip_forward=0"
}`,
	}, command{OKCodes: []int{0}, NotDone: []int{1, 3}})
}

type command struct {
	Run      step.Script       `arg:"run,required" secret:"sensitive" doc:"What to run."`
	Unless   step.Script       `arg:"unless" secret:"sensitive" doc:"A read-only test. The step does nothing if it exits 0, and it must exit 0 afterwards. With a status that is neither 0 nor in not_done_codes it could not look, and the step fails."`
	NotDone  []int             `arg:"not_done_codes" doc:"The exit statuses with which unless says that the work is not done: 1 as from test and grep, 3 as from systemctl is-active."`
	Reverse  step.Script       `arg:"undo" secret:"sensitive" doc:"What belay rollback runs."`
	Env      map[string]string `arg:"env" secret:"sensitive" doc:"Environment variables for run, unless and undo."`
	Stdin    string            `arg:"stdin" secret:"sensitive" doc:"The standard input of run."`
	OKCodes  []int             `arg:"ok_codes" doc:"The exit statuses that mean success."`
	ReadOnly bool              `arg:"read_only" doc:"Promises that run changes nothing. It then runs under plan too."`
	Secret   bool              `arg:"sensitive" doc:"The input and output are secret: later steps can use the output, but it is never shown or recorded."`
}

type commandOutputs struct {
	Stdout   step.Capture `json:"stdout" doc:"The standard output, less its last newline; empty if unless left nothing to run. Using one that is longer than 1 MiB, or not UTF-8, is an error."`
	Stderr   step.Capture `json:"stderr" doc:"The standard error, likewise."`
	ExitCode int          `json:"exit_code" doc:"The exit status."`
}

type commandFinding = step.Finding[step.None, commandOutputs]

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (c command) Validate() []step.Mistake {
	var found valid.Mistakes
	if c.ReadOnly && c.Reverse.Source != "" {
		found.Add("undo", "A read_only command changes nothing, so there is nothing to undo.")
	}
	if c.ReadOnly && c.Unless.Source != "" {
		found.Add("unless", "A read_only command always runs. Use when to skip it.")
	}
	if len(c.OKCodes) == 0 || slices.Min(c.OKCodes) < 0 || slices.Max(c.OKCodes) > 255 {
		found.Add("ok_codes", "Give at least one exit status, each from 0 to 255.")
	}
	if len(c.NotDone) == 0 || slices.Min(c.NotDone) < 1 || slices.Max(c.NotDone) > 255 {
		found.Add("not_done_codes", "Give at least one exit status, each from 1 to 255.")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if !envName.MatchString(name) {
			found.Add("env", "%q is not a variable's name: use letters, digits and underscores.", name)
		}
	}
	return found
}

func (c command) Inspect(ctx context.Context, r step.Reader) (commandFinding, error) {
	if c.ReadOnly {
		return c.Check(ctx, r)
	}
	var found commandFinding
	if c.Unless.Source == "" {
		found.OneOff = true
	} else if done, err := c.done(ctx, r); done || err != nil {
		return found, err
	}
	found.Change("run: %s", c.Run.Display)
	return found, nil
}

func (c command) Check(ctx context.Context, r step.Reader) (commandFinding, error) {
	var found commandFinding
	result, err := r.Query(ctx, c.command())
	if err != nil {
		return found, err
	}
	var problem *step.Problem
	if found.Outputs, problem = c.judge(r, result); problem != nil {
		found.Refusals = append(found.Refusals, *problem)
	}
	return found, nil
}

func (c command) Apply(ctx context.Context, w step.Writer, _ step.None) (commandOutputs, error) {
	result, err := w.Run(ctx, "run", c.command())
	if err != nil {
		return commandOutputs{}, err
	}
	outputs, problem := c.judge(w, result)
	if problem != nil {
		return outputs, problem
	}
	return outputs, nil
}

func (c command) Undo(step.None) (step.Task, error) {
	if c.Reverse.Source == "" {
		return step.Task{}, errors.New("the command has no undo")
	}
	reverse := command{Run: c.Reverse, Env: c.Env, OKCodes: []int{0}, Secret: c.Secret}
	return step.NewTask(commandUndo{command: reverse, original: c}), nil
}

func (c command) command() step.Command {
	return step.Command{Script: c.Run.Source, Env: c.Env, Stdin: step.Bytes(c.Stdin), Show: true, Secret: c.Secret}
}

// done runs the unless test.
func (c command) done(ctx context.Context, r step.Reader) (bool, error) {
	// Only the status counts, so no amount of output may turn it into an error.
	script := "exec >/dev/null\n" + c.Unless.Source
	result, err := r.Query(ctx, step.Command{Script: script, Env: c.Env, Secret: c.Secret})
	if err != nil || result.ExitCode == 0 || c.saysNo(result) {
		return err == nil && result.ExitCode == 0, err
	}
	return false, &step.Problem{
		Reason: fmt.Sprintf("unless could not look (exit status %d), so whether there is anything to do is unknown", result.ExitCode),
		Output: string(result.Stderr),
		Fix:    `Mend it; a file that may be missing needs "test -e FILE &&" first. If that status does mean "not done yet", add it to not_done_codes.`,
	}
}

// saysNo reports whether the unless test has found the work undone. Asked for a program that is
// missing, dash says no with 127, and in silence; if it is to run one, it complains.
func (c command) saysNo(result step.Result) bool {
	const notFound = 127
	return slices.Contains(c.NotDone, result.ExitCode) ||
		result.ExitCode == notFound && len(result.Stderr) == 0 && asksForProgram.MatchString(c.Unless.Source)
}

var asksForProgram = regexp.MustCompile(`\b(command -[vV]|type|hash) `)

func (c command) judge(r step.Reader, result step.Result) (commandOutputs, *step.Problem) {
	outputs := commandOutputs{
		Stdout:   step.Capture{Text: strings.TrimSuffix(string(result.Stdout), "\n"), Cut: result.StdoutCut},
		Stderr:   step.Capture{Text: strings.TrimSuffix(string(result.Stderr), "\n"), Cut: result.StderrCut},
		ExitCode: result.ExitCode,
	}
	if c.Secret {
		r.Conceal(outputs.Stdout.Text)
		r.Conceal(outputs.Stderr.Text)
	}
	if slices.Contains(c.OKCodes, result.ExitCode) {
		return outputs, nil
	}
	return outputs, &step.Problem{
		Reason:   "the command failed: " + c.Run.Display,
		Expected: "exit status " + strings.ReplaceAll(strings.Trim(fmt.Sprint(c.OKCodes), "[]"), " ", " or "),
		Seen:     fmt.Sprintf("exit status %d", result.ExitCode),
		Output:   result.Output(),
	}
}

// commandUndo runs a command's undo script, unless the command's own test shows that its work
// is gone already.
type commandUndo struct {
	command
	original command
}

func (u commandUndo) Inspect(ctx context.Context, r step.Reader) (commandFinding, error) {
	if u.original.Unless.Source != "" {
		if inPlace, err := u.original.done(ctx, r); !inPlace {
			return commandFinding{}, err
		}
	}
	found, err := u.command.Inspect(ctx, r)
	found.OneOff = u.original.Unless.Source == "" // otherwise the test must show afterwards that the work is gone
	return found, err
}
