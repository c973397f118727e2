package tf

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

const (
	workspaceVariable = "TF_WORKSPACE"
	defaultWorkspace  = "default"
)

// line returns the shell words that run a subcommand, such as "state push", in a [Root.script].
// It never prompts. Locking and refreshing are asked for by name, which overrides TF_CLI_ARGS.
func (r Root) line(subcommand string, args ...string) string {
	words := []string{r.Binary}
	if r.terragrunt() {
		words = append(words, "run", "--no-auto-init", "--tf-forward-stdout", "--")
	}
	words = append(append(words, strings.Fields(subcommand)...), "-no-color")
	variables := r.earlyVariables
	switch subcommand {
	case "plan":
		words, variables = append(words, "-input=false", "-lock=true", "-refresh=true"), true
	case "import":
		words, variables = append(words, "-input=false", "-lock=true"), true
	case "apply":
		words = append(words, "-input=false", "-lock=true")
	case "state push", "state rm":
		words = append(words, "-lock=true")
	case "version":
		variables = false
	}
	if variables {
		for _, file := range r.VarFiles {
			words = append(words, "-var-file="+file)
		}
	}
	return step.Quote(append(words, args...)...)
}

// script returns the command that runs a script in the root's folder and environment, with args
// as in [step.Sh].
func (r Root) script(script string, args ...string) step.Command {
	c := step.Sh("CDPATH= cd -- "+step.Quote(r.Dir)+" || exit\nunset TF_LOG\n"+script, args...)
	c.Env = map[string]string{"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
	c.Credentials = maps.Clone(r.Env)
	if delete(c.Credentials, workspaceVariable); r.Workspace != "" {
		c.Env[workspaceVariable] = r.Workspace
	}
	return c
}

// errorsFollow is the line after which a secret script prints a program's errors.
const errorsFollow = "belay: errors follow"

// mustScript defines must COMMAND, which ends the script if the command fails. Its errors quote
// the configuration, so they go to standard output, which is on no record.
const mustScript = `must() {
	{ errors=$("$@" 2>&1 >&3 3>&-); } 3>&1 && return
	printf '\n%s\n%s\n' '` + errorsFollow + `' "$errors"
	exit 1
}
`

// secretScript is [Root.script] for a script that uses must.
func (r Root) secretScript(script string, args ...string) step.Command {
	c := r.script(mustScript+script, args...)
	c.SecretStdout = true
	return c
}

// failed explains a secret script that has failed.
func (r Root) failed(subcommand string, result step.Result) *step.Problem {
	_, diagnostics, _ := bytes.Cut(result.Stdout, []byte("\n"+errorsFollow+"\n"))
	return r.failure(subcommand, string(diagnostics)+string(result.Stderr))
}

// query returns the output of a secret script that changes nothing and must succeed.
func (r Root) query(ctx context.Context, subcommand string, c step.Command) ([]byte, error) {
	c.Large = true
	result, err := r.Reader.Query(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("%s %s in %s: %w", r.Binary, subcommand, r, err)
	} else if result.ExitCode != 0 {
		return nil, r.failed(subcommand, result)
	}
	return result.Stdout, nil
}

// read returns what a subcommand that changes nothing prints.
func (r Root) read(ctx context.Context, subcommand string, args ...string) ([]byte, error) {
	return r.query(ctx, subcommand, r.secretScript("must "+r.line(subcommand, args...)))
}

// Writer returns w for the root's host.
func (r Root) Writer(w step.Writer) step.Writer { return w.To(r.Reader.Host().Name) }

// write makes a named write of a secret script that must succeed.
func (r Root) write(ctx context.Context, w step.Writer, name, subcommand string, c step.Command) error {
	result, err := r.Writer(w).Run(ctx, name, c)
	if err == nil && result.ExitCode != 0 {
		return r.failed(subcommand, result)
	}
	return err
}

// removeOnExit returns the lines that have a script remove the file in a variable, however it ends.
func removeOnExit(variable string) string {
	return `trap 'rm -f "$` + variable + `"' EXIT` + "\ntrap 'exit 143' HUP INT TERM\n"
}

// knownFailures are what the programs say, since they exit with 1 whatever went wrong. The first
// that fits counts: a state that cannot be read is also said to be locked.
var knownFailures = []struct {
	says        *regexp.Regexp
	reason, fix string
}{
	{
		regexp.MustCompile(`errored\.tfstate`),
		"the new state could not be stored, and lies in errored.tfstate", "Mend the backend and push that file, before anything else is applied.",
	},
	{
		regexp.MustCompile(`state file is encrypted|decryption failed|(?i)unsupported state file format.*encrypted`),
		"its state is encrypted, and no key that fits was given", "Give the key as you do by hand: in the terraform block's env or var_files.",
	},
	{
		regexp.MustCompile(`Saved plan is stale|Saved plan does not match the given state`),
		"its state has changed since the plan was made", "Start a new run, which makes and checks a new plan. A resume would come back to this one.",
	},
	{
		regexp.MustCompile(`over newer state|has the same serial|over unrelated state`),
		"somebody else wrote its state in the meantime, and their change stands", "Try again once they have finished.",
	},
	{
		regexp.MustCompile(`Unsupported state file format|state snapshot was created by|(?i)decoding state file|error (loading|reading) state: .*(JSON|invalid character)`),
		"its state is malformed, or of a newer format", "Use the version that wrote it, or restore it from a backup.",
	},
	{
		regexp.MustCompile(`Saving a generated plan is currently not supported|does not support saving the generated execution plan`),
		"its backend runs plans remotely and cannot save one, so belay cannot judge it",
		`Set the workspace's execution mode to local, or use a cloud block with Terraform 1.6 or later, or judge a downloaded plan with json_file.`,
	},
	{
		regexp.MustCompile(`Error acquiring the state lock`),
		"its state is locked", "Wait for the other operation to end, and try again.",
	},
	{
		regexp.MustCompile(`(?i)initialization required|Required plugins are not installed|Inconsistent dependency lock file|Module not installed|\b(tofu|terraform) init\b`),
		"it needs init", "Run init in that folder. belay never does, since it downloads code and can move the state.",
	},
}

func (r Root) failure(subcommand, diagnostics string) *step.Problem {
	problem := &step.Problem{Reason: fmt.Sprintf("%s %s failed in %s", r.Binary, subcommand, r), Output: withoutValues(diagnostics)}
	unwrapped := strings.Join(strings.Fields(problem.Output), " ")
	for _, known := range knownFailures {
		if known.says.MatchString(unwrapped) {
			problem.Reason, problem.Fix = problem.Reason+": "+known.reason, known.fix
			break
		}
	}
	return problem
}

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	frame  = regexp.MustCompile(`^[│╷╵] ?`)
	// A diagnostic quotes numbered lines of source, and below them the values of expressions.
	quotation = regexp.MustCompile(`^\s*\d+:( |$)|^\s+[├│]`)
)

// maxDiagnostics is how many lines of a program's errors are shown.
const maxDiagnostics = 60

// withoutValues returns diagnostics less the source that they quote, where a password may stand.
// The file and the line remain.
func withoutValues(diagnostics string) string {
	var kept []string
	for line := range strings.Lines(colour.ReplaceAllString(diagnostics, "")) {
		if line = frame.ReplaceAllString(strings.TrimRight(line, " \r\n"), ""); line != "" && !quotation.MatchString(line) {
			kept = append(kept, line)
		}
	}
	if first := slices.IndexFunc(kept, func(line string) bool { return strings.HasPrefix(line, "Error") }); first > 0 {
		kept = kept[first:]
	}
	if len(kept) > maxDiagnostics {
		kept = append(kept[:maxDiagnostics], "…")
	}
	return strings.Join(kept, "\n")
}

// claimScript defines claim PREFIX SUFFIX, which creates a private file whose name no other has,
// and sets $file.
const claimScript = `claim() {
	n=1
	until file=$1$n$2; (umask 077; set -C; : >"$file") 2>/dev/null; do
		[ -e "$file" ] || { echo "cannot create $file" >&2; exit 1; }
		n=$((n + 1))
	done
}
`
