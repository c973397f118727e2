package ceph_test

import (
	"context"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/lab/ceph"
	"github.com/belay-run/belay/internal/lab/coreutils"
	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/shell"
)

var pool = ceph.Place{Pool: "vmdisks"}

// world is a cluster with one pool, and a machine that is its client.
type world struct {
	*ceph.Cluster
	t       *testing.T
	machine *kernel.Machine
}

func newWorld(t *testing.T) world {
	t.Helper()
	m := kernel.NewMachine("pve1", "192.0.2.1", &kernel.Network{}, kernel.NewClock(false))
	w := world{ceph.New(m.Clock), t, m}
	w.Add(pool)
	shell.Install(m)
	coreutils.Install(m)
	w.Install(m)
	for _, file := range []string{"/etc/ceph/ceph.conf", "/etc/pve/ceph.conf"} {
		m.FS.Put(file, "[global]\n\tmon_host = 127.0.0.1\n", 0o644)
	}
	for _, file := range []string{"/etc/ceph/ceph.client.admin.keyring", "/etc/pve/priv/ceph/vmdisks.keyring"} {
		m.FS.Put(file, w.AddUser("admin"), 0o600)
	}
	m.Boot()
	m.TakeChanges()
	t.Cleanup(m.PowerOff)
	return w
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// sh runs a script as root, and returns all that it printed.
func (w world) sh(script string) (string, int) {
	r, out := kernel.Pipe()
	defer r.Release()
	p := w.machine.Login(kernel.User{Name: "root", Home: "/root"}, kernel.Null(), out, out.Hold(), func(p *kernel.Proc) int {
		return p.Exec([]string{"sh", "-c", script})
	})
	output, err := kernel.ReadAll(r.IO(context.Background()))
	w.must(err)
	return output, p.Wait()
}

// run requires an exit status of a script, and some texts in its output.
func (w world) run(script string, status int, texts ...string) {
	w.t.Helper()
	output, got := w.sh(script)
	if got != status {
		w.t.Fatalf("%s: exit %d, want %d\n%s", script, got, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			w.t.Errorf("%s: no %q in\n%s", script, text, output)
		}
	}
}
