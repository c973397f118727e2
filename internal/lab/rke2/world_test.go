package rke2_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/rke2"
)

const (
	dataDir    = "/var/lib/rancher/rke2"
	configFile = "/etc/rancher/rke2/config.yaml"
	kubectl    = dataDir + "/bin/kubectl --kubeconfig /etc/rancher/rke2/rke2.yaml "
	crictl     = "CRI_CONFIG_FILE=" + dataDir + "/agent/etc/crictl.yaml " + dataDir + "/bin/crictl "
	etcdID     = crictl + "ps -q --label io.kubernetes.container.name=etcd"
	health     = "curl -sS -m 5 http://127.0.0.1:2381/health"
	etcdTLS    = dataDir + "/server/tls/etcd/"
	etcdCurl   = "curl -sS -m 5 --cacert " + etcdTLS + "server-ca.crt --cert " + etcdTLS + "server-client.crt --key " + etcdTLS + "server-client.key "
	gateway    = etcdCurl + "-X POST https://127.0.0.1:2382/v3/"
	installer  = "curl -fsSL -o /tmp/install.sh https://get.rke2.io; INSTALL_RKE2_VERSION=" + rke2.DefaultVersion + " sh /tmp/install.sh"
)

// world is a lab with one RKE2 cluster. A host whose name starts with "s" is a server.
type world struct {
	*lab.RKE2
	t   *testing.T
	lab *lab.Cluster
}

func hosts(names string) (specs []lab.HostSpec) {
	for name := range strings.FieldsSeq(names) {
		specs = append(specs, lab.HostSpec{Name: name, Groups: []string{role(name) + "s"}})
	}
	return specs
}

func role(host string) string {
	if strings.HasPrefix(host, "s") {
		return "server"
	}
	return "agent"
}

func start(t *testing.T, names string) world {
	t.Helper()
	return startWith(t, hosts(names), lab.RKE2Spec{})
}

func startWith(t *testing.T, hosts []lab.HostSpec, specs ...lab.RKE2Spec) world {
	t.Helper()
	if testing.Short() && len(hosts) > 2 {
		t.Skip("each further node costs a password hash, which the race detector makes slow")
	}
	c, err := lab.Start(lab.Options{Dir: t.TempDir(), Hosts: hosts, RKE2: specs})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return world{c.RKE2(specs[0].Cluster), t, c}
}

func (w world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// do returns what a script prints, which must succeed.
func (w world) do(host, script string) string {
	w.t.Helper()
	r := w.lab.Host(host).Run("set -e; " + script)
	if r.ExitCode != 0 {
		w.t.Fatalf("%s on %s: %+v", script, host, r)
	}
	return r.Stdout
}

func (w world) prints(host, script, want string) {
	w.t.Helper()
	if got := w.do(host, script); !strings.Contains(got, want) {
		w.t.Fatalf("%s on %s lacks %q:\n%s", script, host, want, got)
	}
}

func (w world) fails(host, script, want string) {
	w.t.Helper()
	if r := w.lab.Host(host).Run("set -e; " + script); r.ExitCode == 0 || !strings.Contains(r.Stderr, want) {
		w.t.Fatalf("%s on %s should fail with %q: %+v", script, host, want, r)
	}
}

func (w world) logs(host, want string) {
	w.t.Helper()
	w.prints(host, "journalctl -o cat -u rke2-"+role(host), want)
}

func (w world) unitIs(host, want string) {
	w.t.Helper()
	w.prints(host, "systemctl show -p ActiveState rke2-"+role(host), "="+want+"\n")
}

func (w world) pass(d time.Duration) {
	w.t.Helper()
	w.check(w.lab.Clock().Sleep(w.t.Context(), d))
}

// settles requires that, in a while, the cluster has just these problems.
func (w world) settles(problems ...string) {
	w.t.Helper()
	w.pass(2 * time.Minute)
	if got := w.Problems(); !slices.Equal(got, problems) {
		w.t.Fatalf("the problems are %q, want %q", got, problems)
	}
}

// rebuild recreates a host, and installs the cluster's version.
func (w world) rebuild(host string) {
	w.t.Helper()
	w.check(w.lab.Host(host).Recreate())
	w.do(host, installer)
}

// via returns the settings that join the cluster through a server.
func (w world) via(server string) string {
	return "server: https://" + w.lab.Host(server).Address() + ":9345\ntoken: " + w.Token() + "\n"
}

// launch configures a host and starts its unit, without waiting.
func (w world) launch(host, config string) {
	w.t.Helper()
	w.check(w.lab.Host(host).WriteFile(configFile, config, 0o600))
	w.do(host, "systemctl enable rke2-"+role(host)+"; systemctl restart --no-block rke2-"+role(host))
}

func (w world) snapshot(host string) (content string) {
	w.t.Helper()
	return w.do(host, "rke2 etcd-snapshot save; cat "+dataDir+"/server/db/snapshots/on-demand-"+host+"-*")
}
