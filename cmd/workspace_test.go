package cmd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// workspace is a folder in which belay is run as a program.
type workspace struct {
	dir string
	env []string
}

func newWorkspace(t testing.TB, inventory, runbook string) workspace {
	w := workspace{dir: t.TempDir()}
	w.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "BELAY_HOME=" + filepath.Join(w.dir, "home")}
	for name, text := range map[string]string{"inventory.hcl": inventory, "test.hcl": runbook} {
		if err := os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func (w workspace) belay(args ...string) *exec.Cmd {
	command := exec.Command("belay", append(args, "--ssh-config", os.DevNull)...)
	command.Dir, command.Env, command.Stderr = w.dir, w.env, os.Stderr
	return command
}
