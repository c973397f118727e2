package longhorn_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/kube"
)

const (
	namespace = "longhorn-system"
	healthy   = `step "longhorn_healthy" "it" {}`
	rebuilt   = `step "longhorn_healthy" "it" { within = "5m" }`
)

// repair returns the step for w1, with further arguments.
func repair(args ...string) string {
	return fmt.Sprintf("step \"longhorn_disk\" \"it\" {\non = \"w1\"\n%s\n}\n", strings.Join(args, "\n"))
}

type world struct {
	*belaytest.Site
	lab  *lab.Cluster
	kube *kube.Cluster
	t    *testing.T
}

// start returns the server s1, and the agents w1 and w2, whose Node is named "two". The pod of
// db runs on s1, and its volume has a replica on each of the given Nodes.
func start(t *testing.T, dataDisks []string, replicasOn ...string) world {
	t.Helper()
	return startWith(t, kube.Spec{
		Longhorn:  &kube.Longhorn{Replicas: len(replicasOn), DataDisks: dataDisks},
		Workloads: []kube.Workload{{Name: "db", On: []string{"s1"}, Volume: kube.LonghornClaim, ReplicasOn: replicasOn}},
	})
}

func startWith(t *testing.T, spec kube.Spec) world {
	t.Helper()
	hosts := []lab.HostSpec{{Name: "s1", Groups: []string{"servers"}}, {Name: "w1", Groups: []string{"agents"}}, {Name: "w2", Groups: []string{"agents"}}}
	hosts[2].RKE2.Name = "two"
	site, cluster := labsite.Start(t, lab.Options{Hosts: hosts, RKE2: []lab.RKE2Spec{{Kube: spec}}})
	return world{site, cluster, cluster.RKE2("").Kube(), t}
}

// wiped is a cluster in which w1 has lost its disk, and Longhorn has seen that.
func wiped(t *testing.T) world {
	w := start(t, nil, "s1", "w1", "two")
	w.wipe("w1")
	w.pass(40 * time.Second)
	return w
}

func (w world) do(host, script string) {
	w.t.Helper()
	if err := w.lab.Host(host).Do(script); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) wipe(host string) { w.do(host, "rm -r /var/lib/longhorn") }

func (w world) pass(d time.Duration) {
	if err := w.lab.Clock().Sleep(w.t.Context(), d); err != nil {
		w.t.Fatal(err)
	}
}

// detach leaves the volume with nothing to notice that a replica is gone.
func (w world) detach() {
	w.kube.Delete(kube.Deployments, "default", "db")
	w.pass(30 * time.Second)
}

func (w world) disks() kube.Object {
	return w.kube.Get(kube.LonghornNodes, namespace, "w1").Part("spec", "disks")
}

func (w world) requireWhole() {
	w.t.Helper()
	w.Run(rebuilt).Done()
	if problems := w.kube.Problems(); len(problems) > 0 {
		w.t.Errorf("the cluster is not whole: %q", problems)
	}
}

// untouched requires that a run wrote nothing, and said each text, however the screen wrapped it.
func untouched(t *testing.T, run *belaytest.Outcome, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(run.Screen), " "), text) {
			t.Errorf("the screen lacks %q:\n%s", text, run.Screen)
		}
	}
	if writeAt(run, "") > 0 {
		t.Errorf("something was written:\n%s", run.Screen)
	}
}

// writeAt returns how many events there were when a write of that prefix began, or 0.
func writeAt(run *belaytest.Outcome, prefix string) int {
	for i, e := range run.Events {
		if write, is := e.Body.(*journal.WriteStarted); is && strings.HasPrefix(string(write.Name), prefix) {
			return i + 1
		}
	}
	return 0
}

func TestWithNoLonghornThereIsNothingToDo(t *testing.T) {
	t.Parallel()
	w := startWith(t, kube.Spec{})
	untouched(t, w.Run(repair()).Done(), "the cluster has no Longhorn")
	untouched(t, w.Run(healthy).Done(), "the cluster has no Longhorn")
	untouched(t, w.Run(repair(`rebuilt = ["w3"]`)).Failed(), "no host of the inventory")
	w.lab.Host("s1").PowerOff()
	untouched(t, w.Run(repair()).Failed(), "can be asked")
}

func TestAWipedDiskIsReplacedWithItsSettings(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "s1", "w1", "two")
	w.kube.Update(kube.LonghornNodes, namespace, "w1", func(n kube.Object) { n.Set([]string{"ssd"}, "spec", "disks", kube.LonghornDisk, "tags") })
	before := w.disks()
	untouched(t, w.Run(repair()).Done())
	w.Run(healthy).Done()

	w.wipe("w1") // the record says that the disk is ready until Longhorn next looks
	w.Run(repair(`rebuilt = ["w1"]`)).Done().Steps("it w1 changed")
	if diff := cmp.Diff(before, w.disks()); diff != "" {
		t.Errorf("the settings differ:\n%s", diff)
	}
	w.pass(10 * time.Second)
	untouched(t, w.Run(healthy).Failed(), "(default/db) is degraded, with 2 of 3 replicas healthy; a rebuild is at")
	w.requireWhole()
	untouched(t, w.Run(repair(`rebuilt = ["w1"]`)).Done())
}

func TestTheReplacementAsksFirst(t *testing.T) {
	t.Parallel()
	w := wiped(t)
	untouched(t, w.Run(healthy).Failed(), "disk default-disk of w1 is not ready", "longhorn_disk replaces its record")
	w.Control.Yes = false
	untouched(t, w.Run(repair()).Is(journal.RunPaused), "delete the record of replica")
}

func TestADiskThatIsOnlyUnmountedIsKept(t *testing.T) {
	t.Parallel()
	w := start(t, []string{"w1"}, "w1", "two")
	w.do("w1", "umount /var/lib/longhorn")
	w.pass(40 * time.Second)
	untouched(t, w.Run(repair()).Failed(), "nothing is mounted at /var/lib/longhorn")

	w.do("w1", `sed -i /longhorn/d /etc/fstab; printf '[Mount]\nWhere=/var/lib/longhorn\n' >/etc/systemd/system/var-lib-longhorn.mount`)
	untouched(t, w.Run(repair()).Failed(), "nothing is mounted at /var/lib/longhorn")

	w.do("w1", "mount /dev/sdb1 /var/lib/longhorn")
	untouched(t, w.Run(repair()).Done())
	w.requireWhole()
}

func TestADiskWhoseDataMayExistIsKept(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "w1", "two")
	w.do("w1", "rm /var/lib/longhorn/longhorn-disk.cfg")
	untouched(t, w.Run(repair()).Failed(), "it is not empty")

	w.wipe("w1")
	w.do("w1", "printf 'ext4 0123' >/dev/sdc") // a disk that came through a rebuild, and is in no fstab
	untouched(t, w.Run(repair()).Failed(), "a device that is not mounted: /dev/sdc")
	w.Run(repair(`ignore = ["/dev/sdc"]`)).Done().Steps("it w1 changed")
}

func TestNoReplicaOnARebuiltNodeIsTrusted(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "w1", "two")
	w.detach()
	w.wipe("w1")
	untouched(t, w.Run(repair(`rebuilt = ["w1", "w2"]`)).Failed(), "(default/db) has no healthy replica outside two, w1")

	w.wipe("w2")
	w.pass(40 * time.Second)
	untouched(t, w.Run(repair()).Failed(), "has no healthy replica outside w1")
	untouched(t, w.Run(healthy).Failed(), "is detached, with 0 of 2 replicas healthy")
}

func TestTheWebhookIsNotTrustedOnceAllReplicasHaveFailed(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "w1")
	w.wipe("w1")
	untouched(t, w.Run(repair()).Failed(), "has no healthy replica outside w1")
	untouched(t, w.Run(healthy).Failed(), "is faulted")
}

func TestAResumedRunProvesItsPlanAgain(t *testing.T) {
	t.Parallel()
	point, w := writeAt(wiped(t).Run(repair(`rebuilt = ["w1"]`)).Done(), "disable"), wiped(t)
	killed, witness := w.Kill(point, func() *belaytest.Outcome { return w.Run(repair(`rebuilt = ["w1"]`)) })
	w.Answer = witness
	w.wipe("s1")
	w.wipe("w2")
	w.pass(40 * time.Second)
	w.Resume(killed).Failed("has no healthy replica")
	if left := len(w.kube.List(kube.LonghornReplicas, "")); left != 3 {
		t.Errorf("%d replicas are left of 3", left)
	}
}

func TestANewRunGivesBackADiskThatAFailedOneRemoved(t *testing.T) {
	t.Parallel()
	w := wiped(t)
	before := w.disks()
	w.Run(repair(`within = "0s"`)).Failed("Longhorn has not caught up")
	if w.disks().Part(kube.LonghornDisk) != nil {
		t.Fatalf("the run did not get as far as removing the disk: %v", w.disks())
	}
	w.Run(repair()).Done().Steps("it w1 changed")
	if diff := cmp.Diff(before, w.disks()); diff != "" {
		t.Errorf("the settings differ:\n%s", diff)
	}
	w.requireWhole()
}

func TestAnInterruptedReplacement(t *testing.T) {
	t.Parallel()
	labsite.Interrupt(t, labsite.Trial{
		Sample: 8,
		World: func(t *testing.T) (*belaytest.Site, *lab.Cluster) {
			w := labelled(t)
			return w.Site, w.lab
		},
		Start: func(s *belaytest.Site) *belaytest.Outcome {
			return s.Run(repair() + `step "longhorn_healthy" "whole" { within = "5m" }`)
		},
	})
}

// labelled is [wiped] where Longhorn gives w1 a disk whenever it has none.
func labelled(t *testing.T) world {
	w := startWith(t, kube.Spec{
		Longhorn:  &kube.Longhorn{LabeledNodes: true},
		Workloads: []kube.Workload{{Name: "db", On: []string{"s1"}, Volume: kube.LonghornClaim}},
	})
	w.kube.Update(kube.Nodes, "", "w1", func(n kube.Object) { n.Set("true", "metadata", "labels", kube.DefaultDiskLabel) })
	w.kube.Update(kube.LonghornNodes, namespace, "w1", func(n kube.Object) { n.Set([]string{"ssd"}, "spec", "disks", kube.LonghornDisk, "tags") })
	w.wipe("w1")
	w.pass(40 * time.Second)
	return w
}

func TestLonghornGetsNoChanceToAddItsDefaultDisk(t *testing.T) {
	t.Parallel()
	w := labelled(t)
	before := w.disks()
	w.Run(repair()).Done().Steps("it w1 changed")
	if diff := cmp.Diff(before, w.disks()); diff != "" {
		t.Errorf("the disks differ:\n%s", diff)
	}
	w.requireWhole()
}

func TestADiskThatWasAddedMeanwhileGetsTheSavedSettings(t *testing.T) {
	t.Parallel()
	w := labelled(t)
	before := w.disks().Part(kube.LonghornDisk)
	w.Run(repair(`within = "0s"`)).Failed("Longhorn has not caught up")
	w.kube.Update(kube.LonghornNodes, namespace, "w1", func(n kube.Object) { n.Set(kube.Object{}, "spec", "disks") })
	w.pass(40 * time.Second)
	added := slices.Collect(maps.Keys(w.disks()))[0]

	w.Run(repair()).Done().Steps("it w1 changed")
	if disks := w.disks(); len(disks) != 1 || !cmp.Equal(before, disks.Part(added)) {
		t.Errorf("the disks are %v, want only %s with %v", disks, added, before)
	}
	w.requireWhole()
}

// withShards has a volume of two data shards and one parity shard, one on each node.
func withShards(t *testing.T) world {
	return startWith(t, kube.Spec{
		Longhorn:  &kube.Longhorn{V2: true},
		Workloads: []kube.Workload{{Name: "db", On: []string{"s1"}, Volume: kube.ShardedClaim}},
	})
}

func TestAShardedVolumeIsJudgedByItsShards(t *testing.T) {
	t.Parallel()
	w := withShards(t)
	untouched(t, w.Run(healthy).Done(), "1 of 1 volumes are healthy")
	w.lab.Host("w2").PowerOff()
	w.pass(2 * time.Minute)
	untouched(t, w.Run(healthy).Failed(), "(default/db) is degraded, with 2 of 3 shards healthy")
	w.detach() // no disruption budget keeps a drain from the shards that are left
	untouched(t, w.Run(healthy).Failed(), "(default/db) is degraded, with 2 of 3 shards healthy")
}

func TestAShardedVolumeNeedsItsDataShardsOutsideTheRebuiltNodes(t *testing.T) {
	t.Parallel()
	w := withShards(t)
	w.wipe("w1")
	refused := w.Run(repair(`rebuilt = ["w1", "w2"]`)).Failed().Reads("!delete this")
	untouched(t, refused, "(default/db) needs 2 healthy shards, and has 1 outside two, w1")
	w.Run(repair(`rebuilt = ["w1"]`)).Done().Steps("it w1 changed")
	w.requireWhole()
}

func TestAVolumeThatCannotBeJudgedIsNotCalledLost(t *testing.T) {
	t.Parallel()
	w := wiped(t)
	err := w.kube.Put(kube.Object{
		"apiVersion": "longhorn.io/v1beta2", "kind": "Volume", "metadata": kube.Object{"namespace": namespace, "name": "odd"},
		"spec": kube.Object{"numberOfReplicas": 1, "dataLayout": kube.Object{"type": "striped"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	const unknown = `volume odd has the data layout "striped", which belay does not know`
	untouched(t, w.Run(repair()).Failed().Reads("!delete this"), unknown)
	untouched(t, w.Run(healthy).Failed(), unknown)
}
