//go:build real

package sshconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestBlocksForNameAndAddress(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	err := os.WriteFile(file, []byte(`
Host web
  HostName web.example
  User web
Host piped
  ProxyCommand nc %h %p
Host 192.0.2.*
  User net
  Port 2200
  ProxyJump gate
Host *
  User all
  UserKnownHostsFile "/a b/%h" /c
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[Host]string{
		{Name: "web"}:                                        `web@web.example 0 "" [/a b/web.example /c]`,
		{Name: "web", User: "ops", Port: 23}:                 `ops@web.example:23 0 "" [/a b/web.example /c]`,
		{Name: "web", Address: "192.0.2.1"}:                  `web@192.0.2.1:2200 1 "" [/a b/192.0.2.1 /c]`,
		{Name: "db", Address: "192.0.2.1", KnownHosts: "/k"}: `net@192.0.2.1:2200 1 "" [/k]`,
		{Name: "db", Address: "web"}:                         `web@web.example 0 "" [/a b/web.example /c]`,
		{Name: "piped", Address: "192.0.2.1"}:                `net@192.0.2.1:2200 0 "nc 192.0.2.1 2200" [/a b/192.0.2.1 /c]`,
		{Name: "-oPort=1", Address: "2001:db8::1"}:           `all@2001:db8::1 0 "" [/a b/2001:db8::1 /c]`,
	} {
		c, err := Source{File: file}.Resolve(t.Context(), host)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %d %q %v", c.Account(), len(c.Jumps), c.ProxyCommand, c.UserKnownHosts); got != want {
			t.Errorf("%+v:\n got %s\nwant %s", host, got, want)
		}
	}
}
