package lab

import (
	"github.com/belay-run/belay/internal/lab/coreutils"
	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/shell"
)

// parts are the subsystems that the console reaches into.
type parts struct{}

// equip installs everything that the host's traits call for.
func (m *Machine) equip() error {
	k := m.kernel
	shell.Install(k)
	coreutils.Install(k)
	if m.spec.Login != Root {
		k.AddUser(m.user(), 1000)
		coreutils.InstallSudo(k, m.user(), map[Login]string{SudoWithPassword: SudoPassword}[m.spec.Login])
	}
	k.Resolve = func(_ *kernel.Proc, name string) (string, bool) {
		if name == Mirror {
			return MirrorAddress, true
		}
		return "127.0.0.1", name == k.Name || name == "localhost"
	}
	k.Install(kernel.Program{Path: "/usr/sbin/reboot", Run: func(*kernel.Proc, kernel.Options) int {
		k.Shutdown(true)
		return 0
	}})
	return nil
}
