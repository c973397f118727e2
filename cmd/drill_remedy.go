package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/export"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/prompt"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/view"
)

// remedy runs the scenario's runbooks, as far as they succeed.
func (d *drill) remedy(ctx context.Context) error {
	for i, run := range d.Runs {
		if run.Before != nil {
			run.Before(d.cluster)
		}
		d.heading(commandLine(run))
		d.findings = nil
		result, err := d.runOnCluster(ctx, run)
		if !d.json {
			fmt.Fprintln(d.stdout)
		}
		if err == nil && d.exports != "" {
			err = d.keep(result.ID, fmt.Sprintf("%s-%d-%s.tar.gz", d.Name, i+1, run.Runbook))
		}
		switch err := ended(result, err); {
		case run.Stops && err == nil:
			d.tell("That run should have stopped, and did not.")
			return exitFailed
		case run.Stops && errors.Is(err, exitFailed):
			d.tell("That run stopped, as it should.")
		case err != nil:
			return err
		}
		if err := d.heed(run); err != nil {
			return err
		}
	}
	return nil
}

// heed has the scenario's operator act on the findings of a run.
func (d *drill) heed(run lab.Run) error {
	if run.Heed == nil {
		return nil
	}
	typed, err := run.Heed(d.cluster, d.findings)
	if len(typed) > 0 && !d.json {
		d.heading("The operator does as the findings say")
		fmt.Fprint(d.stdout, strings.Join(typed, "\n")+"\n\n")
	}
	return err
}

func (d *drill) collect(e journal.Event) {
	if end, ok := e.Body.(*journal.CheckFinished); ok {
		for _, p := range end.Problems {
			d.findings = append(d.findings, lab.Finding{Reason: string(p.Reason), Fix: string(p.Fix)})
		}
	}
}

// keep exports a run, in place of the one from an earlier drill.
func (d *drill) keep(id, name string) error {
	path := filepath.Join(d.exports, name)
	err := writeWhole(path, true, func(w io.Writer) error { return export.Write(w, journal.NewStore(d.home), id, version()) })
	if err == nil {
		d.tell("To see that run again: belay replay " + step.Quote(path))
	}
	return err
}

func commandLine(run lab.Run) string {
	words := []string{"belay", "run", run.Runbook}
	if run.Cluster != "" {
		words = append(words, "--cluster", run.Cluster)
	}
	for _, v := range run.Vars {
		name, value, _ := strings.Cut(v, "=")
		words = append(words, "--var", name+"="+step.Quote(value))
	}
	return strings.Join(words, " ")
}

func (d *drill) runOnCluster(ctx context.Context, run lab.Run) (launch.Result, error) {
	desk, screen := d.cluster.Workstation(), d.newDisplay(d.cluster.Clock().Now, true)
	defer screen.close()
	env := d.env()
	env.Store, env.Dir, env.Operator, env.Clock = journal.NewStore(d.home), d.home, "drill", d.cluster.Clock()
	env.Stop, env.Person, env.Version = d.stop, standIn{d, screen}, buildVersion()
	env.Observe = func(e journal.Event) {
		d.collect(e)
		screen.observe(e)
	}
	env.SSH = remote.Options{Isolated: true, Dial: dialLoopback, Log: d.log}
	env.Local = &remote.Target{
		Name: step.Local, Address: desk.Address, Port: desk.Port, User: desk.User,
		IdentityFile: desk.IdentityFile, KnownHosts: desk.KnownHosts, Attached: true,
	}
	return env.Start(ctx, launch.Request{
		Sources: launch.Sources{Runbook: run.Runbook, Inventory: d.cluster.Inventory(), Vars: run.Vars},
		Control: launch.Control{Parallel: len(d.Hosts)}, Cluster: run.Cluster,
	})
}

// dialLoopback keeps a drill on this machine, whatever its inventory says.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("a drill does not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// standIn plays the operator: it shows each question, and agrees.
type standIn struct {
	*drill
	display display
}

func (s standIn) Ask(_ context.Context, q prompt.Question) (string, error) {
	answer, typed := prompt.Yes, prompt.Yes
	switch {
	case q.Hidden:
		answer, typed = lab.SudoPassword, ""
	case q.Spelled:
		answer, typed = q.Choices[0], q.Choices[0]
	case slices.Contains(q.Choices, prompt.All):
		answer, typed = prompt.All, prompt.All
	case !slices.Contains(q.Choices, prompt.Yes):
		return "", prompt.ErrNobody // an unknown outcome is not guessed at, even here
	}
	if !s.json {
		style := styleOf(s.stdout)
		fmt.Fprint(s.display.screen, "\n"+style.Wrap("", q.Context)+style.Question(q)+typed+style.Paint(view.Dim, "  (the drill answers)")+"\n")
	}
	return answer, nil
}

// byHand leaves the cluster to a person, and judges it whenever they ask.
func (d *drill) byHand(ctx context.Context) error {
	if d.json {
		printJSON(d.app, struct {
			Type      string `json:"type"`
			Inventory string `json:"inventory"`
			SSHConfig string `json:"ssh_config"`
		}{"cluster", d.cluster.Inventory(), d.cluster.SSHConfig()})
	} else {
		d.explain()
	}
	lines := make(chan struct{})
	go func() {
		for input := bufio.NewScanner(d.stdin); input.Scan(); {
			select {
			case lines <- struct{}{}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		d.tell("Press Enter to have the cluster judged, which may reboot it. Ctrl-C ends the drill.")
		select {
		case <-lines:
			if err := d.judge(ctx); !errors.Is(err, exitFailed) {
				return err
			}
		case <-d.stop:
			return exitInterrupted
		case <-ctx.Done():
			return exitInterrupted
		}
	}
}

func (d *drill) showInventory() error {
	inventory, err := os.ReadFile(d.cluster.Inventory())
	if err != nil {
		return err
	}
	d.heading("The inventory, " + d.cluster.Inventory())
	fmt.Fprintln(d.stdout, string(inventory))
	return nil
}

func (d *drill) explain() {
	site := siteFlags(d.cluster.Inventory(), "")
	d.heading("In another terminal, look around")
	fmt.Fprintf(d.stdout, "belay triage%s\nssh -F %s workstation   # or any host\n\n", site, step.Quote(d.cluster.SSHConfig()))
	d.heading("The runs that the drill itself would make")
	for _, run := range d.Runs {
		fmt.Fprintln(d.stdout, commandLine(run)+site)
	}
	fmt.Fprintln(d.stdout)
}
