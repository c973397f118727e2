package lab_test

import (
	"testing"

	"github.com/belay-run/belay/internal/lab"
)

func start(t *testing.T, hosts ...lab.HostSpec) *lab.Cluster {
	t.Helper()
	c, err := lab.Start(lab.Options{Dir: t.TempDir(), Hosts: hosts})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func do(t *testing.T, m *lab.Machine, script string) {
	t.Helper()
	if err := m.Do(script); err != nil {
		t.Fatal(err)
	}
}
