package proxmox_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

// setting describes a cluster of the nodes pve1, pve2 and pve3.
type setting struct {
	version  int
	nodes    map[string]pve.NodeSpec // what sets a node apart
	storages []pve.Storage           // besides local, local-lvm and the shared ceph
	guests   []pve.GuestSpec         // by default on pve1, and named vmID
	volumes  []pve.Volume
	groups   []pve.HAGroup
	rules    []pve.HARule
	hosts    []lab.HostSpec
}

type world struct {
	*belaytest.Site
	lab *lab.Cluster
	pve *pve.Cluster
	t   *testing.T
}

func (s setting) start(t *testing.T) world {
	t.Helper()
	options := lab.Options{Proxmox: pve.Spec{Volumes: s.volumes, HAGroups: s.groups, HARules: s.rules, Guests: slices.Clone(s.guests), Storages: append([]pve.Storage{
		{ID: "local", Type: pve.Dir, Content: []string{"iso", "snippets"}}, {ID: "local-lvm"}, {ID: "ceph", Type: pve.RBD},
	}, s.storages...)}}
	for _, name := range []string{"pve1", "pve2", "pve3"} {
		node := s.nodes[name]
		node.Version = s.version
		options.Hosts = append(options.Hosts, lab.HostSpec{Name: name, Groups: []string{"proxmox"}, Proxmox: &node})
	}
	options.Hosts = append(options.Hosts, s.hosts...)
	for i := range options.Proxmox.Guests {
		guest := &options.Proxmox.Guests[i]
		if guest.Node == "" {
			guest.Node = "pve1"
		}
		if guest.Name == "" {
			guest.Name = fmt.Sprint("vm", guest.VMID)
		}
	}
	site, cluster := labsite.Start(t, options)
	return world{site, cluster, cluster.Proxmox(), t}
}

func with(t *testing.T, guests ...pve.GuestSpec) world {
	t.Helper()
	return setting{guests: guests}.start(t)
}

func eachVersion(t *testing.T, test func(t *testing.T, version int)) {
	t.Parallel()
	for _, version := range []int{7, 8, 9} {
		t.Run(fmt.Sprint("PVE ", version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// it returns the step "it", of whose arguments each ends with "; ".
func it(kind, args string) string {
	return fmt.Sprintf("step %q \"it\" {\n%s\n}\n", kind, strings.ReplaceAll(args, "; ", "\n"))
}

func on(storage string, sizeGiB int) []pve.Disk {
	return []pve.Disk{{Storage: storage, SizeGiB: sizeGiB}}
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) guest(vmid int) pve.Guest {
	w.t.Helper()
	guest, exists := w.pve.Guest(vmid)
	if !exists {
		w.t.Fatalf("there is no guest %d", vmid)
	}
	return guest
}

func (w world) powerOff(node string) {
	w.lab.Host(node).PowerOff()
	w.pve.Settle()
}

func (w world) tasks(taskType string) int {
	return len(slices.DeleteFunc(w.pve.Tasks(), func(task pve.Task) bool { return task.Type != taskType }))
}

func (w world) editInventory(edit func(string) string) {
	w.t.Helper()
	text, err := os.ReadFile(w.lab.Inventory())
	w.must(err)
	w.Inventory = w.Write("edited-inventory.hcl", edit(string(text)))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// outputs requires outputs of the step "it", given as names and values in turn.
func outputs(t *testing.T, run *belaytest.Outcome, want ...string) {
	t.Helper()
	host := ""
	for _, e := range run.Events {
		if _, is := e.Body.(*journal.StepFinished); is && e.Step == "it" {
			host = e.Host
		}
	}
	for pair := range slices.Chunk(want, 2) {
		equal(t, "the output "+pair[0], run.Output("it", host, pair[0]), pair[1])
	}
}

func isWrite(e journal.Event) bool {
	_, is := e.Body.(*journal.WriteStarted)
	return is
}

// beforeWrite has act called once, when a run is about to make its first write.
func (w world) beforeWrite(act func()) {
	done := false
	w.Observe = func(e journal.Event) {
		if !done && isWrite(e) {
			done = true
			act()
		}
	}
}

// killedAtWrite returns a run that died with its first write on record and not yet sent.
func killedAtWrite(t *testing.T, guest pve.GuestSpec, runbook string) (world, *belaytest.Outcome) {
	t.Helper()
	rehearsal, w := with(t, guest).Run(runbook).Done(), with(t, guest)
	killed, _ := w.Kill(slices.IndexFunc(rehearsal.Events, isWrite)+1, func() *belaytest.Outcome { return w.Run(runbook) })
	return w, killed
}
