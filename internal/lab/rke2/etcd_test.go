package rke2_test

import (
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/kube"
)

const (
	reset    = "rke2 server --cluster-reset"
	restore  = reset + " --cluster-reset-restore-path=/root/snapshot"
	dropData = "systemctl stop rke2-server; mv " + dataDir + "/server/db " + dataDir + "/server/db.old"
)

func TestOnlySomeAnswersShowThatQuorumIsLost(t *testing.T) {
	w := start(t, "s1 s2")
	w.prints("s1", health, `"health":"true"`)
	w.prints("s1", gateway+"maintenance/status -d '{}'", `"leader":"`)
	w.prints("s1", etcdCurl+"-w '%{http_code}' https://127.0.0.1:2379/health", "415")
	w.fails("s1", "curl -sSk https://127.0.0.1:2382/health", "(56)")
	w.fails("s1", "curl -sS http://s2.lab.test:2381/health", "(7)")
	peer := strings.NewReplacer("server-ca", "peer-ca", "server-client", "peer-server-client").Replace(etcdCurl) + "https://" + w.lab.Host("s2").Address() + ":2380/version"
	w.prints("s1", peer, "etcdserver")

	w.lab.Host("s2").PowerOff()
	w.fails("s1", peer, "(7)")
	w.prints("s1", health, "RAFT NO LEADER")
	w.prints("s1", health+"?serializable=true", `"health":"true"`)
	w.prints("s1", gateway+"cluster/member/list -d '{}'", `"name":"s2-`)
	w.prints("s1", gateway+"maintenance/status -d '{}'", `"errors":["etcdserver: no leader"]`)
	w.fails("s1", gateway+`cluster/member/remove -d '{"ID":"1"}'`, "(28)")
	w.fails("s1", kubectl+"--request-timeout=5s get nodes", "")
}

func TestRestartingTheUnitLeavesEtcdRunning(t *testing.T) {
	w := start(t, "s1 s2 s3")
	id := w.do("s1", etcdID)
	w.StallEtcd("s1")
	w.do("s1", "systemctl stop rke2-server")
	w.fails("s1", etcdID, "connection error")
	w.prints("s1", health, "RAFT NO LEADER")
	w.do("s1", "systemctl start --no-block rke2-server")
	w.settles("the etcd member of s1 is down", "s1 has not joined")
	w.prints("s1", etcdID, id)

	w.do("s1", crictl+"stop "+id)
	w.settles()
	if w.do("s1", etcdID) == id {
		t.Error("the container is the same")
	}
	w.do("s1", "rke2-killall.sh")
	w.fails("s1", health, "(7)")
	w.do("s1", "systemctl start rke2-server")
	w.settles()
}

func TestOneOfTwoServersNeverBecomesReady(t *testing.T) {
	w := start(t, "s1 s2")
	w.do("s2", "systemctl disable rke2-server")
	w.PowerCut()
	w.pass(5 * time.Minute)
	w.unitIs("s1", "activating")
	w.logs("s1", "Failed to test etcd connection")
	w.do("s2", "systemctl start rke2-server")
	w.settles()
}

func TestAPowerCutBringsBackTheSwapThatStopsAStrictKubelet(t *testing.T) {
	specs := hosts("s1 a1 a2")
	specs[0].Swap, specs[1].Swap, specs[2].Swap = []lab.SwapSource{lab.SwapFile}, []lab.SwapSource{lab.SwapFile}, []lab.SwapSource{lab.SwapFile}
	specs[0].RKE2.FailSwapOn, specs[1].RKE2.FailSwapOn = true, true
	w := startWith(t, specs, lab.RKE2Spec{})
	w.PowerCut()
	w.settles("etcd has no quorum", "the etcd member of s1 is down", "s1 has not joined", "a1 has not joined", "a2 has not joined")
	w.logs("s1", "Kubelet exited")
	w.prints("s1", "cat "+dataDir+"/agent/logs/kubelet.log", "with swap on is not supported")
	w.do("s1", "swapoff -a")
	w.settles("a1 has not joined")
	w.do("a1", "swapoff -a")
	w.settles()
}

func TestARemovedMemberThatKeptItsDiskWaitsForEver(t *testing.T) {
	w := start(t, "s1 s2 s3")
	w.lab.Host("s3").PowerOff()
	w.do("s1", kubectl+"annotate node s3 etcd.rke2.cattle.io/remove=true")
	w.prints("s1", kubectl+"get node s3 -o json", "etcd.rke2.cattle.io/removed-node-name")
	w.lab.Host("s3").Reboot()
	w.pass(5 * time.Minute)
	w.settles("s3 has not joined", "s3 is no member of etcd")
	w.unitIs("s3", "activating")

	w.do("s3", dropData+"; systemctl start rke2-server")
	w.settles()
}

func TestAResetShrinksTheMembersAndKeepsTheData(t *testing.T) {
	w := start(t, "s1 s2 a1")
	w.do("s1", kubectl+"label node a1 kept=yes")
	w.rebuild("s1")
	w.fails("s2", reset, "cannot perform cluster-reset while server URL is set")
	w.do("s2", "sed -i /^server:/d "+configFile)
	w.fails("s2", reset, "address already in use")
	w.prints("s2", "systemctl stop rke2-server; "+reset+" 2>&1", "Managed etcd cluster membership has been reset")
	w.fails("s2", reset, "previously reset")
	w.do("s2", "systemctl start rke2-server; test ! -e "+dataDir+"/server/db/reset-flag")
	w.settles("s1 has not joined", "s1 is no member of etcd")
	w.prints("s2", kubectl+"get nodes -l kept=yes -o name", "node/a1")

	w.launch("s1", w.via("s2"))
	w.settles()
	if events := w.Kube().List(kube.Events, "default"); len(events) != 1 || events[0].Text("reason") != "NodePasswordValidationFailed" {
		t.Errorf("a server's stale secret should raise an event: %v", events)
	}
}

func TestPeersThatKeepTheirDataStayApartFromARestore(t *testing.T) {
	w := start(t, "s1 s2 s3")
	w.check(w.lab.Host("s1").WriteFile("/root/snapshot", w.snapshot("s1"), 0o600))
	w.prints("s1", "rke2 etcd-snapshot ls", "file://"+dataDir+"/server/db/snapshots/on-demand-s1-")
	w.do("s1", "systemctl stop rke2-server; "+restore+"; systemctl start rke2-server; ls -d "+dataDir+"/server/db/etcd-old-*")
	w.settles("s2 has not joined", "s2 is no member of etcd", "s3 has not joined", "s3 is no member of etcd")
	for _, host := range []string{"s2", "s3"} {
		w.do(host, dropData+"; systemctl start rke2-server")
	}
	w.settles()
}

func TestARestoreNeedsTheTokenAndBringsBackOldSecrets(t *testing.T) {
	w := start(t, "s1 a1 a2")
	saved := w.snapshot("s1")
	w.rebuild("a1")
	w.do("s1", kubectl+"delete node a1")
	w.launch("a1", w.via("s1"))
	w.settles()

	w.rebuild("s1")
	w.fails("s1", restore, "snapshot path does not exist")
	w.check(w.lab.Host("s1").WriteFile("/root/snapshot", saved, 0o600))
	w.fails("s1", restore, "encrypted with different token")
	w.do("s1", "RKE2_TOKEN="+w.Token()+" "+restore+"; systemctl start rke2-server")
	w.settles()

	w.lab.Host("a1").Reboot()
	w.lab.Host("a2").Reboot()
	w.settles("a1 has not joined")
	w.logs("a1", "Node password rejected")
}

func TestTheJournalIsReadFromACursor(t *testing.T) {
	w := start(t, "s1")
	cursor := strings.TrimPrefix(w.do("s1", "journalctl -q -n 0 --show-cursor -u rke2-server"), "-- cursor: ")
	since := "journalctl -o cat -u rke2-server --after-cursor '" + strings.TrimSpace(cursor) + "'"
	if text := w.do("s1", since); text != "" {
		t.Errorf("after the last entry: %q", text)
	}
	w.do("s1", "systemctl restart rke2-server")
	w.prints("s1", since+" | grep -c 'is up and running'", "1\n")
}
