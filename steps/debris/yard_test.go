package debris_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

// yard is a cluster of pve1, pve2 and pve3 in which one repair is tried. Its RBD storage
// vmdisks is on the pool vms. Guests are by default on pve2, which is not the node that is asked.
type yard struct {
	*belaytest.Site
	lab *lab.Cluster
	pve *pve.Cluster
	t   *testing.T
}

func newYard(t *testing.T, spec pve.Spec, approve ...string) yard {
	t.Helper()
	spec.Storages = append([]pve.Storage{{ID: "local-lvm"}, {ID: "vmdisks", Type: pve.RBD, Pool: "vms"}}, spec.Storages...)
	spec.Guests = slices.Clone(spec.Guests)
	for i := range spec.Guests {
		spec.Guests[i].Node = cmp.Or(spec.Guests[i].Node, "pve2")
	}
	options := lab.Options{Proxmox: spec}
	for _, name := range []string{"pve1", "pve2", "pve3"} {
		options.Hosts = append(options.Hosts, lab.HostSpec{Name: name, Groups: []string{"proxmox"}, Proxmox: &pve.NodeSpec{}})
	}
	site, cluster := labsite.Start(t, options)
	site.Control.Approve = approve
	return yard{site, cluster, cluster.Proxmox(), t}
}

// yardStep returns the step "it", with arguments that "; " separates.
func yardStep(kind, args string) string {
	return fmt.Sprintf("step %q \"it\" {\n%s\n}\n", kind, strings.ReplaceAll(args, "; ", "\n"))
}

func (y yard) must(err error) {
	y.t.Helper()
	if err != nil {
		y.t.Fatal(err)
	}
}

// until takes something that has begun, and ends it with the test.
func (y yard) until(end func(), err error) {
	y.t.Helper()
	y.must(err)
	y.t.Cleanup(end)
}

func (y yard) powerOff(node string) {
	y.lab.Host(node).PowerOff()
	y.pve.Settle()
}

// says is Says for text that the screen may have wrapped.
func (y yard) says(run *belaytest.Outcome, texts ...string) {
	y.t.Helper()
	screen := strings.Join(strings.Fields(run.Screen), " ")
	for _, text := range texts {
		if !strings.Contains(screen, text) {
			y.t.Errorf("the screen does not say %q:\n%s", text, run.Screen)
		}
	}
}

// untouched requires that a run made no write.
func (y yard) untouched(run *belaytest.Outcome, texts ...string) {
	y.t.Helper()
	y.says(run, texts...)
	for _, e := range run.Events {
		if _, is := e.Body.(*journal.WriteStarted); is {
			y.t.Fatalf("something was written:\n%s", run.Screen)
		}
	}
}

// onEvent has act called at the first event of the type E. At a journal.Intent, a step has been
// inspected and approved, and is about to be applied.
func onEvent[E any](y yard, act func()) {
	done := false
	y.Observe = func(e journal.Event) {
		if _, is := any(e.Body).(*E); is && !done {
			done = true
			act()
		}
	}
}

func (y yard) output(run *belaytest.Outcome, name, want string) {
	y.t.Helper()
	if got := run.Output("it", "pve1", name); got != want {
		y.t.Errorf("the output %s is %s, want %s", name, got, want)
	}
}
