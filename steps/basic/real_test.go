//go:build real

package basic_test

import (
	"fmt"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/realtest"
)

func realWorld(t *testing.T, h *realtest.Host) world {
	return world{
		real: true,
		site: func(t *testing.T) *belaytest.Site { return belaytest.NewWith(t, h.Inventory("node", "ops")) },
		sh: func(script string) error {
			if result := h.Sh(t, "set -e\n"+script); result.ExitCode != 0 {
				return fmt.Errorf("%+v", result)
			}
			return nil
		},
	}
}

func TestRealFile(t *testing.T) {
	t.Parallel()
	realWorld(t, realtest.Container(t)).play(t, fileCases)
}

func TestRealFetch(t *testing.T) {
	t.Parallel()
	realWorld(t, realtest.Container(t)).playFetch(t)
}

func TestRealService(t *testing.T) {
	t.Parallel()
	w := realWorld(t, realtest.Container(t))
	w.reset = removeUnit
	w.play(t, serviceCases)
}

func TestRealReboot(t *testing.T) {
	t.Parallel()
	realWorld(t, realtest.Container(t)).play(t, rebootCases)
}

func TestRealNetwork(t *testing.T) {
	t.Parallel()
	h := realtest.Container(t)
	w, cases := realWorld(t, h), networkCases(t, h.Listen)
	t.Run("forwarded", func(t *testing.T) { w.play(t, cases) })

	h.Must(t, "echo DisableForwarding yes >/etc/ssh/sshd_config.d/closed.conf; systemctl restart ssh")
	t.Run("with curl and bash", func(t *testing.T) { w.play(t, cases) })

	ports, outputs := cases[:3], cases[3]
	h.Must(t, "usermod --shell /bin/sh ops; rm /usr/bin/bash /usr/bin/curl")
	t.Run("with nc", func(t *testing.T) { w.play(t, ports) })

	h.Must(t, "ln -sf /usr/bin/busybox /usr/bin/nc")
	t.Run("with nothing that serves", func(t *testing.T) {
		requireEnd(t, w.site(t).Run(ports[1].runbook), journal.Unknown).Says("neither bash nor")
		requireEnd(t, w.site(t).Run(outputs.runbook), journal.Unknown).Says("has no curl")
	})
}
