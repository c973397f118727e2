package lab_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/belay-run/belay/internal/lab"
)

// must fails a test at once on an error: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func clientConfig(t *testing.T, e lab.Endpoint) *ssh.ClientConfig {
	t.Helper()
	key := must(ssh.ParsePrivateKey(must(os.ReadFile(e.IdentityFile))(t)))(t)
	return &ssh.ClientConfig{User: e.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: must(knownhosts.New(e.KnownHosts))(t)}
}

// dial returns a client that ends when the cluster closes.
func dial(t *testing.T, e lab.Endpoint) (*ssh.Client, error) {
	t.Helper()
	return ssh.Dial("tcp", fmt.Sprintf("%s:%d", e.Address, e.Port), clientConfig(t, e))
}

func output(t *testing.T, client *ssh.Client, command string) string {
	t.Helper()
	return string(must(must(client.NewSession())(t).CombinedOutput(command))(t))
}

// dialogue is a session that a test talks to in lock-step.
type dialogue struct {
	*ssh.Session
	t   *testing.T
	in  io.Writer
	out *bufio.Reader
}

func newDialogue(t *testing.T, client *ssh.Client) dialogue {
	t.Helper()
	s := must(client.NewSession())(t)
	return dialogue{s, t, must(s.StdinPipe())(t), bufio.NewReader(must(s.StdoutPipe())(t))}
}

// say sends text, and returns what comes back before the reply.
func (d dialogue) say(text, reply string) string {
	d.t.Helper()
	fmt.Fprint(d.in, text)
	seen := ""
	for !strings.HasSuffix(seen, reply) {
		b, err := d.out.ReadByte()
		if err != nil {
			d.t.Fatalf("after %q came %q, and no %q", text, seen, reply)
		}
		seen += string(b)
	}
	return strings.TrimSuffix(seen, reply)
}

func startShell(t *testing.T, client *ssh.Client) dialogue {
	t.Helper()
	d := newDialogue(t, client)
	if err := d.Start("exec sh 2>&1"); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyTheLoginUserWithTheClustersKeyGetsIn(t *testing.T) {
	c, m := single(t, lab.HostSpec{Login: lab.Sudo})
	other, _ := single(t, lab.HostSpec{})
	asRoot, wrongKey := m.Endpoint(), m.Endpoint()
	asRoot.User, wrongKey.IdentityFile = "root", other.Workstation().IdentityFile
	for _, e := range []lab.Endpoint{asRoot, wrongKey} {
		if _, err := dial(t, e); err == nil {
			t.Errorf("%+v got in", e)
		}
	}
	if got := output(t, must(dial(t, c.Workstation()))(t), "hostname; pwd"); got != "workstation\n/home/ops\n" {
		t.Errorf("the workstation said %q", got)
	}
}

func TestShellRunsCommandsAsTheyArriveAndSharesItsInput(t *testing.T) {
	_, m := single(t, lab.HostSpec{Login: lab.SudoWithPassword})
	d := startShell(t, must(dial(t, m.Endpoint()))(t))
	d.say("{ sudo -n true\n}\n", "sudo: a password is required\n")
	d.say("exec sudo -S -p PASSWORD sh\n", "PASSWORD")
	d.say("wrong\n", "Sorry, try again.\nPASSWORD")
	d.say(lab.SudoPassword+"\nread x\nsome data\necho $(id -un) $x\n", "root some data\n")
	fmt.Fprintln(d.in, "exit 3")
	if exit, ok := errors.AsType[*ssh.ExitError](d.Wait()); !ok || exit.ExitStatus() != 3 {
		t.Errorf("the session ended with %v", exit)
	}
}

func TestOnlyASignalEndsAProcessGroup(t *testing.T) {
	_, m := single(t, lab.HostSpec{})
	first := must(dial(t, m.Endpoint()))(t)
	pid := startShell(t, first).say("sleep infinity & echo $$; wait\n", "\n")
	m.CutConnections()
	if err := first.Wait(); err == nil {
		t.Error("a cut connection ended cleanly")
	}
	script := "kill -0 -PID && kill -TERM -PID; while kill -0 -PID 2>/dev/null; do :; done; pgrep -c sleep; :"
	if got := output(t, must(dial(t, m.Endpoint()))(t), strings.ReplaceAll(script, "PID", pid)); got != "0\n" {
		t.Errorf("got %q", got)
	}
}

func TestTerminalEditsLinesAndInterrupts(t *testing.T) {
	_, m := single(t, lab.HostSpec{Login: lab.SudoWithPassword})
	d := newDialogue(t, must(dial(t, m.Endpoint()))(t))
	if err := errors.Join(d.RequestPty("xterm", 24, 80, nil), d.Shell()); err != nil {
		t.Fatal(err)
	}
	const user, root = "ops@host:/home/ops$ ", "root@host:/root# "
	d.say("", user)
	d.say("echo $((6*8\x7f7))\r", "\r\n42\r\n"+user)
	d.say("\x1b[A\r", "\r\n42\r\n"+user)
	d.say("if then\r", user)
	d.say("sudo -i\r", "password for ops: ")
	if echoed := d.say(lab.SudoPassword+"\r", root); strings.Contains(echoed, lab.SudoPassword) {
		t.Errorf("the password was shown: %q", echoed)
	}
	d.say("sh -c 'echo $((1+1)); sleep infinity'\r", "2\r\n")
	d.say("\x03", root)
	d.say("cat >note\rtext\r\x04", root)
	d.say("\x04", user)
	d.say("exit 0\r", "exit 0")
	if err := d.Wait(); err != nil {
		t.Error(err)
	}
	expect(t, m, "cat /root/note", "text\n")
}

func TestRebootDropsAndRefusesConnections(t *testing.T) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	c, m := single(t, lab.HostSpec{})
	client := must(dial(t, m.Endpoint()))(t)
	before := output(t, client, bootID)
	startShell(t, client).say("echo asked; reboot; echo done\n", "done\n")
	pass(t, c, time.Minute)
	if _, _, err := client.SendRequest("keepalive@openssh.com", true, nil); err == nil {
		t.Error("the connection outlived the reboot")
	}
	if after := output(t, must(dial(t, m.Endpoint()))(t), bootID); after == before {
		t.Error("the boot id is unchanged")
	}
	m.PowerOff()
	pass(t, c, time.Hour)
	if _, err := dial(t, m.Endpoint()); err == nil {
		t.Error("a machine that is off let a client in")
	}
}

func TestSFTPHasTheUsersRights(t *testing.T) {
	_, m := single(t, lab.HostSpec{Login: lab.Sudo})
	files := must(sftp.NewClient(must(dial(t, m.Endpoint()))(t)))(t)
	content := strings.Repeat("0123456789", 20000)
	f := must(files.Create("a"))(t)
	must(f.Write([]byte(content)))(t)
	if err := errors.Join(f.Close(), files.Chmod("a", 0o600), files.Mkdir("d"), files.PosixRename("a", "d/b"), files.Symlink("d/b", "l")); err != nil {
		t.Fatal(err)
	}
	expect(t, m, "stat -L -c '%U %a %s' /home/ops/l", "ops 600 200000\n")
	if got := must(io.ReadAll(must(files.Open("l"))(t)))(t); string(got) != content {
		t.Errorf("read back %d bytes", len(got))
	}
	if listed := must(files.ReadDir("d"))(t); len(listed) != 1 || listed[0].Sys().(*sftp.FileStat).UID != 1000 {
		t.Errorf("listed %v", listed)
	}
	for name, want := range map[string]error{"/etc/shadow": fs.ErrPermission, "/root/x": fs.ErrPermission, "/nope": fs.ErrNotExist} {
		if _, err := files.Open(name); !errors.Is(err, want) {
			t.Errorf("opening %s: %v, want %v", name, err, want)
		}
	}
}

func TestForwardingReachesOnlyTheSimulatedNetwork(t *testing.T) {
	c := start(t, lab.HostSpec{Name: "a"}, lab.HostSpec{Name: "b"})
	a, b := c.Host("a"), c.Host("b")
	a.ServeHTTP(8080, func(*http.Request) (int, string) { return http.StatusOK, "local" })
	client := must(dial(t, a.Endpoint()))(t)
	web := http.Client{Transport: &http.Transport{DialContext: client.DialContext}}
	for url, want := range map[string]string{"http://" + lab.Mirror: "ok\n", "http://localhost:8080": "local"} {
		response, err := web.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		if body := must(io.ReadAll(response.Body))(t); string(body) != want || response.Body.Close() != nil {
			t.Errorf("%s answered %q", url, body)
		}
	}
	for address, want := range map[string]string{
		fmt.Sprintf("127.0.0.1:%d", b.Endpoint().Port): "Connection refused", // open, but on the real machine
		"192.0.2.9:80": "No route to host", "nosuch.lab.test:80": "Name or service not known",
	} {
		if _, err := client.Dial("tcp", address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("dialling %s: %v, want %s", address, err, want)
		}
	}
	conn, channels, requests, err := ssh.NewClientConn(must(client.Dial("tcp", "b.lab.test:22"))(t), b.Address()+":22", clientConfig(t, b.Endpoint()))
	if err != nil {
		t.Fatal(err)
	}
	if got := output(t, ssh.NewClient(conn, channels, requests), "hostname"); got != "b\n" {
		t.Errorf("the jump led to %q", got)
	}
}

func TestServerCanLackSFTPAndForwarding(t *testing.T) {
	_, m := single(t, lab.HostSpec{NoSFTP: true, NoForwarding: true})
	client := must(dial(t, m.Endpoint()))(t)
	if _, err := sftp.NewClient(client); err == nil {
		t.Error("SFTP works")
	}
	if _, err := client.Dial("tcp", lab.Mirror+":80"); err == nil {
		t.Error("forwarding works")
	}
}
