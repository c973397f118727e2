package cmd_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay-run/belay/cmd"
	"github.com/belay-run/belay/internal/lab"
)

// TestMain puts this binary on the PATH as belay.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"belay": func() {
		status := cmd.Main(context.Background(), os.Args[1:])
		leaveStatus()
		os.Exit(status)
	}})
}

// TestScripts runs each file in testdata. What they change on "local" stays in their own folder.
func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("BELAY_HOME", filepath.Join(env.WorkDir, ".home"))
			env.Setenv("BELAY_HOST_DIR", filepath.Join(env.WorkDir, ".host"))
			env.Setenv("EXAMPLES", examples)
			return os.Mkdir(env.Getenv("BELAY_HOST_DIR"), 0o700)
		},
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "cluster": cluster, "proxmox": proxmox, "webhook": webhook},
		RequireExplicitExec: true,
	})
}

// exits STATUS COMMAND… runs a command and requires its exit status. -1 is death by a signal.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// webhook starts a server at $HOOK that appends each request to the file "hooked".
func webhook(ts *testscript.TestScript, _ bool, _ []string) {
	log, err := os.Create(ts.MkAbs("hooked"))
	ts.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Write(log) != nil || strings.HasSuffix(r.URL.Path, "/gone") {
			w.WriteHeader(http.StatusGone)
		}
	}))
	ts.Defer(func() {
		server.Close()
		ts.Check(log.Close())
	})
	ts.Setenv("HOOK", server.URL)
}

// cluster starts a server and two agents with swap on, and sets $INVENTORY and $KNOWN_HOSTS.
func cluster(ts *testscript.TestScript, _ bool, _ []string) {
	dir := ts.MkAbs(".cluster")
	ts.Check(os.Mkdir(dir, 0o700))
	swap := []lab.SwapSource{lab.SwapFile}
	c, err := lab.Start(lab.Options{Dir: dir, Hosts: []lab.HostSpec{
		{Name: "server-1", Groups: []string{"servers"}, Swap: swap},
		{Name: "worker-1", Groups: []string{"agents"}, Swap: swap, Login: lab.Sudo},
		{Name: "worker-2", Groups: []string{"agents"}, Swap: swap, Login: lab.Sudo, DNS: lab.Netplan, Nameservers: []string{lab.DeadDNS}},
	}})
	ts.Check(err)
	ts.Defer(c.Close)
	ts.Setenv("INVENTORY", c.Inventory())
	ts.Setenv("KNOWN_HOSTS", c.Workstation().KnownHosts)
	ts.Setenv("SSH_CONFIG", c.SSHConfig())
}
