package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/view"
)

func (a *app) drillCommand() *cobra.Command {
	var list, manual bool
	var exports string
	command := &cobra.Command{
		Use:   "drill [SCENARIO]",
		Short: "Work an incident on a simulated cluster",
		Long: `Start simulated machines inside this process, break them, and mend them with the
built-in runbooks, through the same engine and SSH client as any run. A judge
then examines the machines themselves; the exit status is 0 only if they are
well. A drill needs no root, no network and no set-up, and touches nothing real.`,
		Args: arguments(0, 1, ""),
		RunE: func(c *cobra.Command, args []string) error {
			if list {
				a.listScenarios()
				return nil
			}
			scenario, err := chooseScenario(args)
			if err != nil {
				return err
			}
			return a.drill(c.Context(), scenario, manual, exports)
		},
	}
	command.Flags().BoolVar(&list, "list", false, "name the scenarios")
	command.Flags().BoolVar(&manual, "manual", false, "leave the broken cluster up, to be mended by hand")
	command.Flags().StringVar(&exports, "export", "", "export its runs into this `FOLDER`, to replay them or report on them")
	command.MarkFlagsMutuallyExclusive("manual", "export")
	return command
}

func scenarioEntries() []entry {
	var entries []entry
	for _, s := range lab.Scenarios() {
		entries = append(entries, entry{"drill", s.Name, s.Summary})
	}
	return entries
}

func (a *app) listScenarios() {
	if !a.json {
		a.printEntries(scenarioEntries(), "drill", "Drills (the first is the default)")
		return
	}
	for _, e := range scenarioEntries() {
		printJSON(a, e)
	}
}

func chooseScenario(args []string) (lab.Scenario, error) {
	var names []string
	for _, s := range lab.Scenarios() {
		if len(args) == 0 || s.Name == args[0] {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return lab.Scenario{}, fmt.Errorf("there is no drill %q. %s", args[0], config.Suggest(args[0], names))
}

// drill is one scenario on its cluster.
type drill struct {
	*app
	lab.Scenario
	cluster *lab.Cluster
	home    string // temporary: the keys, the inventory and the runs
	exports string // a folder, or empty
	style   view.Style
	stop    <-chan struct{}

	findings []lab.Finding // of the latest run
}

func (a *app) drill(ctx context.Context, scenario lab.Scenario, manual bool, exports string) (err error) {
	ctx, stop, release := interrupts(ctx, func() {})
	defer release()
	d := &drill{app: a, Scenario: scenario, exports: exports, style: proseStyle(a.stdout), stop: stop}
	if exports != "" {
		if err := os.MkdirAll(exports, 0o700); err != nil {
			return fmt.Errorf("--export: %w", err)
		}
	}
	if d.home, err = os.MkdirTemp("", "belay-drill-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.home)) }()
	options := scenario.Options()
	options.Dir, options.RealTime = d.home, manual
	if d.cluster, err = lab.Start(options); err != nil {
		return fmt.Errorf("start the practice cluster: %w", err)
	}
	defer d.cluster.Close()
	if err := scenario.Break(d.cluster); err != nil {
		return fmt.Errorf("cause the incident: %w", err)
	}

	if manual && !d.json { // before the story, which it would push off the screen
		if err := d.showInventory(); err != nil {
			return err
		}
	}
	d.heading("Drill: " + d.Name)
	d.tell("This cluster is simulated, and so is its clock. Nothing real is touched.\n\n" + d.Story)
	if manual {
		return d.byHand(ctx)
	}
	remedy := d.remedy(ctx)
	if _, ran := errors.AsType[status](remedy); remedy != nil && !ran || errors.Is(remedy, exitInterrupted) {
		return remedy // a verdict would hide it
	}
	return errors.Join(d.judge(ctx), remedy)
}

func (d *drill) heading(text string) {
	if !d.json {
		fmt.Fprint(d.stdout, d.style.Paint(view.Bold, "== "+text)+"\n\n")
	}
}

func (d *drill) tell(text string) {
	if !d.json {
		fmt.Fprint(d.stdout, d.style.Wrap("", text)+"\n")
	}
}

type verdict struct {
	Type   string `json:"type"`
	Host   string `json:"host"`
	Claim  string `json:"claim"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
}

// judge has the simulated world examined, whatever the runs reported.
func (d *drill) judge(ctx context.Context) error {
	d.heading("The judge examines the machines themselves")
	verdicts, err := d.Judge(ctx, d.cluster)
	if err != nil {
		return fmt.Errorf("judge the drill: %w", err)
	}
	for _, v := range verdicts {
		switch {
		case d.json:
			printJSON(d.app, verdict{"verdict", v.Host, v.Claim, v.OK, v.Detail})
		case v.OK:
			fmt.Fprint(d.stdout, d.style.Wrap(d.style.Paint(view.Green, "true     "), v.Host+": "+v.Claim))
		default:
			fmt.Fprint(d.stdout, d.style.Wrap(d.style.Paint(view.Red, "FALSE    "), v.Host+": "+v.Claim+"\n"+v.Detail))
		}
	}
	if len(verdicts) == 0 || slices.ContainsFunc(verdicts, func(v lab.Verdict) bool { return !v.OK }) {
		d.tell("\nThe simulated cluster is not well.")
		return exitFailed
	}
	d.tell("\nThe simulated cluster is well.")
	return nil
}
