//go:build real

package basic_test

import (
	"testing"

	"github.com/belay-run/belay/internal/realtest"
)

func TestRealApt(t *testing.T) {
	t.Parallel()
	tool := block("step", "package", `name = "demo-tool"`)
	cases := append(apt.cases(),
		scenario{
			name: "a changed configuration file is kept", given: "apt-get -qq install demo-tool=1.0; echo mine >/etc/demo-tool.conf",
			runbook: block("step", "package", `name = "demo-tool"; version = "2.0"`),
			want:    changed, asks: true, then: "grep -qx mine /etc/demo-tool.conf",
		},
		scenario{
			name: "half an installation is finished", given: "dpkg --unpack /srv/apt/demo-tool_2.0_all.deb", runbook: tool,
			want: changed, then: apt.list + " | grep -q demo-tool",
		},
		scenario{
			name: "a dead repository is borne", given: "echo 'deb [trusted=yes] copy:/nowhere ./' >/etc/apt/sources.list.d/dead.list", runbook: tool,
			want: changed, then: "rm /etc/apt/sources.list.d/dead.list",
		},
		scenario{
			// The holder lets go only once it has seen apt-get try to install.
			name: "the lock is waited for", runbook: tool, want: changed,
			given: `python3 -c 'import fcntl, os
lock = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(lock, fcntl.LOCK_EX); open("held", "w")
os.system("until pgrep -f force-conf[o]ld; do sleep 0.1; done; sleep 1")' >/dev/null 2>&1 &
				until [ -e held ]; do sleep 0.1; done`,
		},
		scenario{
			name: "an installation names what it pushes out", runbook: block("step", "package", `name = "resolvconf"`),
			want: changed, asks: true, says: []string{"also remove systemd-resolved"},
		},
	)
	w := realWorld(t, realtest.Container(t))
	w.play(t, cases[:1]) // with no indexes yet
	w.reset = "dpkg --purge demo-app demo-lib demo-tool"
	w.play(t, cases[1:])
}

func TestRealRPM(t *testing.T) {
	t.Parallel()
	for _, tools := range []packageTools{dnf, zypper} {
		t.Run(tools.name, func(t *testing.T) {
			if tools.name == zypper.name {
				realtest.SkipIfShort(t)
			}
			t.Parallel()
			h := realtest.Container(t)
			h.UseRPM(t, tools.name)
			w := realWorld(t, h)
			w.reset = "rpm -qa 'demo-*' | xargs -r rpm -e"
			w.play(t, tools.cases())
		})
	}
}
