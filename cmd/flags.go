package cmd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/notify"
	"github.com/belay-run/belay/internal/remote"
)

// runFlags are the flags of the commands that reach hosts. Each command adds the sets that it takes.
type runFlags struct {
	newSecrets []string
	sources    launch.Sources
	control    launch.Control
	ssh        remote.Options
	outcomes   []string

	metricsFile string
	metrics     *notify.Metrics
	grouped     bool // equal outputs are shown once
	brief       bool // checks are left to the diagnosis
	survey      bool // checks only gather facts
}

func addInventory(set *pflag.FlagSet, path *string) {
	set.SortFlags = false
	set.StringVarP(path, "inventory", "i", "", "the inventory `FILE` (default inventory.hcl)")
}

func addSources(set *pflag.FlagSet, sources *launch.Sources) {
	addInventory(set, &sources.Inventory)
	addVariables(set, sources)
}

func addVariables(set *pflag.FlagSet, sources *launch.Sources) {
	set.StringArrayVar(&sources.Vars, "var", nil, "set a variable, as `NAME=VALUE`")
	set.StringArrayVar(&sources.VarFiles, "var-file", nil, "read variables from a `FILE` in HCL, JSON or YAML")
}

func addCluster(set *pflag.FlagSet, cluster *string) {
	set.StringVar(cluster, "cluster", "", "work only on the cluster with this `NAME`")
}

// errEmptyCluster keeps an unset shell variable from meaning every cluster.
var errEmptyCluster = errors.New("--cluster is empty; name a cluster, or leave the flag out to work on all")

// addRecordedSources is addSources for a run that has its inventory and its variables already.
func (f *runFlags) addRecordedSources(set *pflag.FlagSet) {
	addSources(set, &f.sources)
	set.Lookup("inventory").Usage = "use this inventory `FILE` and not the recorded one"
	set.Lookup("var").Usage = "give a secret variable again, as `NAME=VALUE`"
	set.Lookup("var-file").Usage = "read secret variables again from a `FILE`"
	set.StringArrayVar(&f.newSecrets, "new-secret", nil, "accept that the secret `NAME` is not the one that the run had")
}

func (f *runFlags) addApprovals(set *pflag.FlagSet) {
	c := &f.control
	set.BoolVarP(&c.Yes, "yes", "y", false, "say yes to outages and to confirm")
	set.StringArrayVar(&c.Approve, "approve", nil, "say yes to the loss of data on `KIND:TARGET`")
	set.BoolVar(&c.Step, "step", false, "ask before each change")
	f.addLockWait(set)
}

func (f *runFlags) addLockWait(set *pflag.FlagSet) {
	set.DurationVar(&f.control.LockWait, "wait-lock", 0, "wait this `DURATION` for a host that another run holds")
}

func (f *runFlags) addWaivers(set *pflag.FlagSet) {
	set.StringArrayVar(&f.control.Waive, "waive", nil, "let one `CHECK` fail; needs --reason")
	f.addSkips(set)
}

// addSkips is addWaivers for a command that makes no checks.
func (f *runFlags) addSkips(set *pflag.FlagSet) {
	c := &f.control
	set.StringArrayVar(&c.Skip, "skip", nil, "leave out a `STEP`, or STEP@HOST; needs --reason")
	set.StringVar(&c.Reason, "reason", "", "the `TEXT` that says why, for the record")
}

func (f *runFlags) addConnection(set *pflag.FlagSet) {
	f.addRoute(set)
	set.BoolVar(&f.ssh.AcceptNew, "accept-new", false, "trust the key of a host that has none on record")
}

// addRoute is addConnection for a command that trusts no key.
func (f *runFlags) addRoute(set *pflag.FlagSet) {
	set.IntVar(&f.control.Parallel, "parallel", 32, "work on at most `N` hosts at a time")
	set.StringVar(&f.ssh.SSHConfig, "ssh-config", "", "read this `FILE` and not ~/.ssh/config")
	set.Var((*positiveDuration)(&f.ssh.ConnectTimeout), "connect-timeout", "allow each phase of connecting this `DURATION`")
}

// allAtOnce raises the default of --parallel, so that the hosts which are down are waited for together.
func (f *runFlags) allAtOnce(set *pflag.FlagSet) {
	f.control.Parallel = 1000
	set.Lookup("parallel").DefValue = strconv.Itoa(f.control.Parallel)
}

// complete checks what the flags' types cannot, and fills in what follows from them.
func (f *runFlags) complete() error {
	c := &f.control
	switch {
	case c.Parallel < 1:
		return errors.New("--parallel must be at least 1")
	case c.LockWait < 0:
		return errors.New("--wait-lock cannot be negative")
	}
	for _, approval := range c.Approve {
		if kind, target, _ := strings.Cut(approval, ":"); kind == "" || target == "" {
			return fmt.Errorf("--approve %q names no target; write KIND:TARGET, as the step's question shows it", approval)
		}
	}
	c.Outcomes = map[string]string{}
	for _, text := range f.outcomes {
		where, outcome, _ := strings.Cut(text, "=")
		if outcome != journal.OutcomeDone && outcome != journal.OutcomeRedo {
			return fmt.Errorf("--outcome %q: write STEP@HOST=done or STEP@HOST=redo", text)
		}
		c.Outcomes[where] = outcome
	}
	var err error
	if f.metricsFile != "" {
		if f.metrics, err = notify.OpenMetrics(f.metricsFile); err != nil {
			return fmt.Errorf("--metrics-file: %w", err)
		}
	}
	if f.ssh.SSHConfig == "" {
		return nil
	} else if _, err := os.Stat(f.ssh.SSHConfig); err != nil {
		return fmt.Errorf("--ssh-config: %w", err)
	}
	f.ssh.SSHConfig, err = filepath.Abs(f.ssh.SSHConfig) // a resume may start in another folder
	return err
}
