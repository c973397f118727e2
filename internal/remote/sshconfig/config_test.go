package sshconfig

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestWithoutSSH(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("HOME", "/home/a b")
	t.Setenv("SSH_AUTH_SOCK", "/agent")
	got, err := (&Source{}).Resolve(t.Context(), Host{Name: "-n", Address: "[2001:db8::1]", User: "ops", IdentityFile: "~/%r.key"})
	if err != nil {
		t.Fatal(err)
	}
	want := &Config{
		Name: "-n", HostName: "2001:db8::1", Port: 22, User: "ops", Network: "tcp", Agent: "/agent",
		NamedIdentity:    "/home/a b/ops.key",
		IdentityFiles:    []string{"/home/a b/.ssh/id_rsa", "/home/a b/.ssh/id_ecdsa", "/home/a b/.ssh/id_ed25519"},
		UserKnownHosts:   []string{"/home/a b/.ssh/known_hosts", "/home/a b/.ssh/known_hosts2"},
		GlobalKnownHosts: []string{"/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"},
		Methods:          []string{"publickey", "keyboard-interactive", "password"},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(Algorithms{})); diff != "" {
		t.Error(diff)
	}
	if offer := got.KeyExchanges.Offer(); !slices.Contains(offer, "diffie-hellman-group-exchange-sha256") || slices.Contains(offer, "diffie-hellman-group14-sha1") {
		t.Errorf("it offers %q", offer)
	}
}

func TestIsolatedUsesNothingOfTheUser(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "/agent")
	got, err := (&Source{Isolated: true}).Resolve(t.Context(), Host{Name: "a"})
	if err != nil || got.Agent != "" || len(got.IdentityFiles)+len(got.UserKnownHosts)+len(got.GlobalKnownHosts) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestParseJumps(t *testing.T) {
	got, err := parseJumps("a,ops@b:2222,[::1]:23,ssh://me@corp@c,[192.0.2.1]")
	want := []Host{{Name: "a"}, {Name: "b", User: "ops", Port: 2222}, {Name: "::1", Port: 23}, {Name: "c", User: "me@corp"}, {Name: "192.0.2.1"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if _, err := parseJumps("a,,b"); err == nil {
		t.Error("an empty hop was accepted")
	}
}

func TestNameStaysTextInProxyCommand(t *testing.T) {
	for name, want := range map[string]string{"a.example": "nc a.example 22 % ${X}", "a;b": "", "$(a)": "", "-a": ""} {
		got, err := (&Config{HostName: name, Port: 22}).expandCommand("nc %h %p %% ${X}")
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
