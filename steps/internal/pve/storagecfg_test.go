package pve

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseStorages(t *testing.T) {
	sections, err := parseSections("storage.cfg", `# a comment
rbd: plain
	content images,rootdir

rbd: far
	disable
	pool vms
	namespace lab
	username lab
	monhost 192.0.2.21 192.0.2.22;192.0.2.23,2001:db8::1
	nodes pve1,pve2

lvm: san
        shared 1
        disable 0
dir: local
	path /var/lib/vz
	shared 0
`)
	got := storagesOf(sections)
	want := StorageConfigs{
		{
			ID: "far", Type: RBD, Shared: true, Disabled: true, Pool: "vms", Namespace: "lab", User: "lab",
			Monitors: []string{"192.0.2.21", "192.0.2.22", "192.0.2.23", "2001:db8::1"}, Nodes: []string{"pve1", "pve2"},
		},
		{ID: "local", Type: "dir"},
		{ID: "plain", Type: RBD, Shared: true, Pool: "rbd", User: "admin", Content: []string{"images", "rootdir"}},
		{ID: "san", Type: "lvm", Shared: true},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, and (-want +got):\n%s", err, diff)
	}
	for _, text := range []string{"\tpool vms\n", "rbd: a\npool vms\n", "rbd:\n"} {
		if _, err := parseSections("storage.cfg", text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
