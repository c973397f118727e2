package debris_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab/pve"
)

var clearings = []string{"vm_destroy:203", "rbd_remove:vmdisks:vm-202-disk-0", "rbd_remove:vmdisks:vm-203-disk-0"}

func (e estate) stateHas(name string) bool {
	return strings.Contains(e.root.Tofu("state list").Stdout, fmt.Sprintf("[%q]", name))
}

func TestReconcileClearsWhatIsApprovedAndThenHasNothingToDo(t *testing.T) {
	t.Parallel()
	e := wreckedEstate(t)
	run := e.Run("reconcile").Is(journal.RunPaused)
	e.says(run, "ID VERDICT TERRAFORM PROXMOX STORAGE", `203 debris infra: vm["w203"] (not in state) on pve2, lock create 1 on vmdisks`, "vm_destroy:203")
	if _, exists := e.pve.Guest(203); !exists {
		t.Fatal("--yes was enough to destroy a VM")
	}

	e.Control.Approve = clearings
	e.says(e.Resume(run).Done(), "2 to create")
	if len(e.pve.Guests()) != 1 || e.stateHas("w202") || !e.stateHas("w201") {
		t.Errorf("the guests are %v, and the state has %s", e.pve.Guests(), e.root.Tofu("state list").Stdout)
	}
	e.untouched(e.Run("reconcile", "apply=true").Done())
	e.must(e.root.Apply())
}

func TestReconcileKeepsAnEntryWhoseGuestHasComeBack(t *testing.T) {
	t.Parallel()
	e := newEstate(t, pve.Spec{}, 201, 202)
	e.destroy(202)
	onEvent[journal.Intent](e.yard, func() { e.create(202, "w202") }) // at the backup, which follows the survey
	e.says(e.Run("reconcile").Failed(), "A guest 202 may exist again", "--skip")
	if !e.stateHas("w202") {
		t.Error("the entry of a live guest was forgotten")
	}
}

func TestReconcileStopsWhileSomethingCannotBeRead(t *testing.T) {
	t.Parallel()
	e := wreckedEstate(t)
	e.Control.Approve = slices.Clone(clearings)
	e.powerOff("pve3")
	e.untouched(e.Run("reconcile").Failed(), "the node pve3 is down", "Nothing is removed")
}

func TestAGuestThatIsSkippedKeepsItsImages(t *testing.T) {
	t.Parallel()
	e := wreckedEstate(t)
	e.says(e.Plan("reconcile").Done(), "--approve "+strings.Join(clearings, " --approve "))
	run := e.Run("reconcile").Is(journal.RunPaused)
	e.Control.Approve, e.Control.Skip, e.Control.Reason = clearings, []string{"guest[203]"}, "it may be wanted"
	e.Resume(run).Done()
	e.says(e.Plan("reconcile"), "has open, vmdisks:vm-203-disk-0")
}

func TestAVMThatIsGoneIsNotTakenToHaveNoImages(t *testing.T) {
	t.Parallel()
	e := wreckedEstate(t)
	e.says(e.Run(yardStep("vm_destroy", "vmid = 202")).Done(), "still bear its id", "vmdisks:vm-202-disk-0")
}
