package pve_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

const (
	gib = 1 << 30
	// failure stands for any exit status but 0.
	failure  = -1
	liveMove = "qm migrate 201 pve2 --online --with-local-disks"
)

type object = map[string]any

// world is three nodes. The host w1 is guest 201, on pve1.
type world struct {
	*testing.T
	*pve.Cluster
	lab *lab.Cluster
}

func options(version int, guests ...pve.GuestSpec) lab.Options {
	o := lab.Options{Proxmox: pve.Spec{Guests: guests, Storages: []pve.Storage{
		{ID: "local", Type: pve.Dir, Content: []string{"iso"}},
		{ID: "local-lvm"},
		{ID: "fast", Nodes: []string{"pve1"}},
		{ID: "files", Type: pve.Dir},
		{ID: "tank", Type: pve.ZFS},
		{ID: "small", SizeGiB: 10},
		{ID: "off", Disabled: true},
		{ID: "ceph", Type: pve.RBD, Pool: "vms"},
	}}}
	for _, name := range []string{"pve1", "pve2", "pve3"} {
		o.Hosts = append(o.Hosts, lab.HostSpec{Name: name, Proxmox: &pve.NodeSpec{Version: version}})
	}
	guests[0].VMID, guests[0].Name, guests[0].Node = 201, "w1", "pve1"
	o.Hosts = append(o.Hosts, lab.HostSpec{Name: "w1", VMID: 201, Cluster: "prod"})
	return o
}

func start(t *testing.T, o lab.Options) world {
	t.Helper()
	o.Dir = t.TempDir()
	c, err := lab.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return world{t, c.Proxmox(), c}
}

// newWorld runs PVE 8. The first guest becomes 201.
func newWorld(t *testing.T, guests ...pve.GuestSpec) world {
	t.Helper()
	return start(t, options(8, guests...))
}

func on(storage string) []pve.Disk { return []pve.Disk{{Storage: storage}} }

// on runs a script on a node, requires an exit status and some texts in its output, and returns that.
func (w world) on(node, script string, status int, texts ...string) string {
	w.Helper()
	r := w.lab.Host(node).Run(script)
	output := r.Stdout + r.Stderr
	if r.ExitCode != status && (status != failure || r.ExitCode == 0) {
		w.Fatalf("%s: exit %d, want %d\n%s", script, r.ExitCode, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			w.Errorf("%s: no %q in\n%s", script, text, output)
		}
	}
	return output
}

func (w world) run(script string, status int, texts ...string) string {
	w.Helper()
	return w.on("pve1", script, status, texts...)
}

func get[T any](w world, path string) (answer T) {
	w.Helper()
	if err := json.Unmarshal([]byte(w.run("pvesh get "+path+" --output-format json", 0)), &answer); err != nil {
		w.Fatal(err)
	}
	return answer
}

// row returns the one row of a list that has a value under a key.
func (w world) row(path, key string, value any) object {
	w.Helper()
	var found []object
	for _, row := range get[[]object](w, path) {
		if row[key] == value {
			found = append(found, row)
		}
	}
	if len(found) != 1 {
		w.Fatalf("%s has %d rows with %s %v", path, len(found), key, value)
	}
	return found[0]
}

func (w world) equal(got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Errorf("-want +got:\n%s", diff)
	}
}

// has compares some keys of an object. Nil stands for an absent one.
func (w world) has(got, want object) {
	w.Helper()
	some := object{}
	for key := range want {
		some[key] = got[key]
	}
	w.equal(some, want)
}

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) sleep(d time.Duration) { w.ok(w.lab.Clock().Sleep(w.Context(), d)) }

func (w world) guest(vmid int) pve.Guest {
	w.Helper()
	g, ok := w.Guest(vmid)
	if !ok {
		w.Fatalf("there is no guest %d", vmid)
	}
	return g
}

func (w world) volumes(node string) (ids []string) {
	for _, v := range w.Volumes(node) {
		ids = append(ids, v.ID)
	}
	return ids
}

// where sums up guest 201 and what is on the first two nodes.
func (w world) where() string {
	g, nodes := w.guest(201), w.Nodes()
	state := "stopped"
	if g.Paused {
		state = "paused"
	} else if g.Running {
		state = "running"
	}
	return fmt.Sprintf("%s %s lock=%s volumes=%d/%d strays=%d/%d",
		g.Node, state, g.Lock, len(w.Volumes("pve1")), len(w.Volumes("pve2")), len(nodes[0].Strays), len(nodes[1].Strays))
}

func (w world) hostIsUp() bool { return w.lab.Host("w1").Run("true").ExitCode == 0 }

func (w world) lastTask() pve.Task {
	tasks := w.Tasks()
	return tasks[len(tasks)-1]
}
