package cmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"path/filepath"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/notify"
	"github.com/belay-run/belay/internal/prompt"
)

// env returns the surroundings of a command that runs nothing.
func (a *app) env() launch.Env {
	return launch.Env{Dir: a.dir, Kinds: a.kinds, Secrets: a.secrets, Person: prompt.Nobody{}}
}

// store returns the runs under $BELAY_HOME, or else under the user's state folder.
func (a *app) store() (journal.Store, error) {
	if home := os.Getenv("BELAY_HOME"); home != "" {
		home, err := filepath.Abs(home)
		return journal.NewStore(home), err
	}
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) { // the specification has a relative one ignored
		home, err := os.UserHomeDir()
		if err != nil {
			return journal.Store{}, errors.New("there is nowhere to keep runs: set BELAY_HOME or HOME")
		}
		state = filepath.Join(home, ".local", "state")
	}
	return journal.NewStore(filepath.Join(state, "belay")), nil
}

// operator names who runs belay, for the record and for the lease on each host.
func operator() string {
	name := os.Getenv("SUDO_USER")
	if me, err := user.Current(); name == "" && err == nil {
		name = me.Username
	}
	machine, _ := os.Hostname() // the name is a courtesy
	return cmp.Or(name, "unknown") + "@" + cmp.Or(machine, "unknown")
}

// drive gives do all that a run on real hosts needs, and shows what it does.
func (a *app) drive(ctx context.Context, flags *runFlags, do func(context.Context, launch.Env) (launch.Result, error)) (launch.Result, error) {
	env := a.env()
	var err error
	if env.Store, err = a.store(); err != nil {
		return launch.Result{}, err
	} else if err := flags.complete(); err != nil {
		return launch.Result{}, err
	}
	env.Operator, env.Version, env.Clock, env.SSH = operator(), buildVersion(), door.SystemClock{}, flags.ssh
	env.SSH.Log, env.SSH.HostDir = a.log, os.Getenv("BELAY_HOST_DIR")

	d := a.newDisplay(env.Clock.Now, isTerminal(a.stdout))
	defer d.close()
	ctx, stop, release := interrupts(ctx, func() {
		a.say(d, "\nStopping after the current step. Press Ctrl-C again to leave at once.")
	})
	defer release()
	person, done := a.person(d, stop)
	defer done()
	var outcome notify.Outcome
	env.Stop, env.Person = stop, person
	d.printer.Grouped, d.printer.Brief, d.printer.Survey = flags.grouped, flags.brief, flags.survey
	env.Observe = func(e journal.Event) {
		outcome.Observe(e)
		d.observe(e)
	}
	result, err := do(ctx, env)
	d.close()
	a.announce(ctx, flags, result, &outcome)
	return result, err
}
