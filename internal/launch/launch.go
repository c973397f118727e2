// Package launch puts a run together from files, flags and the journal, and takes it apart again.
package launch

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/secret"
	"github.com/belay-run/belay/runbooks"
)

// Env is the surroundings of a run: all that a command injects.
type Env struct {
	Store             journal.Store
	Dir               string // the working folder, absolute
	Operator, Version string
	Kinds             []step.Kind

	Clock  door.Clock
	Person prompt.Person
	// SSH says how to connect. Its callbacks and its Run are filled in here.
	SSH remote.Options
	// Local, if set, is the machine that runbooks call local.
	Local *remote.Target

	// Secrets is filled as the run learns them, for the caller's own output to be masked with.
	Secrets *secret.Set
	Observe func(journal.Event)
	// Disk, if set, stands between the journal and its file.
	Disk func(journal.File) journal.File
	// Stop is closed by the first Ctrl-C.
	Stop <-chan struct{}
}

// Sources are the operator's files and values.
type Sources struct {
	Runbook   string
	Inventory string
	VarFiles  []string
	Vars      []string // each NAME=VALUE
}

// Control is how the operator steers one process of a run.
type Control struct {
	engine.Answers
	Waive, Skip []string
	Reason      string
	Parallel    int
	LockWait    time.Duration
}

// Result is how a process of a run ended.
type Result struct {
	ID      string
	Status  journal.RunStatus
	Changes bool
	// Notify is who wants to be told.
	Notify []inventory.Webhook
}

// InputError is mistakes in what the operator gave. Nothing has run.
type InputError struct {
	Mistakes hcl.Diagnostics
	// Line returns a line of a file, or "" if it is not to be shown.
	Line func(path string, number int) string
}

func (e *InputError) Error() string { return e.Mistakes.Error() }

// Loader returns a loader for the files of one run.
func (e Env) Loader() *config.Loader {
	return &config.Loader{Kinds: e.Kinds, Builtins: runbooks.FS, Dir: e.Dir, Secrets: e.Secrets, Inputs: new(config.Inputs), SSHConfig: e.SSH.SSHConfig}
}

// Mistakes returns an [*InputError] if diags holds any, and otherwise nil.
func Mistakes(loader *config.Loader, diags hcl.Diagnostics) error {
	if !diags.HasErrors() {
		return nil
	}
	return &InputError{Mistakes: config.Tidy(diags), Line: loader.Line}
}
