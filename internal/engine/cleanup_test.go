package engine_test

import (
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/journal"
)

const bracketed = `
group "g" {
  on    = "web"
  batch = 1
  step "command" "stop" {
    run    = "touch /down; echo stop >>/log"
    unless = "test -e /down"
  }
  step "command" "work" {
    run = "test ! -e /broken && echo work >>/log"
  }
  step "command" "start" {
    always = true
    run    = "rm -f /down; echo start >>/log"
  }
}`

func TestWhatCleanupReversedIsDoneAgain(t *testing.T) {
	w := parallelWorld(t)
	w.do("b", "touch /broken")
	run := w.Run(bracketed).Failed()
	w.Resume(run).Failed()
	w.do("b", "rm /broken")
	w.Resume(run).Done()
	w.logs("a", "stop work start")
	w.logs("b", "stop start stop start stop work start")
}

func TestNothingIsDoneAgainIfNoWorkIsLeft(t *testing.T) {
	w := parallelWorld(t)
	w.do("a", "touch /broken")
	run := w.Run(bracketed).Failed()
	w.Control.Skip, w.Control.Reason = []string{"work@a"}, "not needed"
	w.Resume(run).Done()
	w.logs("a", "stop start start")
}

func TestOnlyTheHostThatWasLeftBehindIsLookedAtAgain(t *testing.T) {
	w := parallelWorld(t)
	w.do("a", "touch /broken")
	run := w.Run(strings.NewReplacer("batch = 1", "", `"work" {`, `"work" {`+"\non_failure = \"continue\"").Replace(bracketed)).Failed()
	w.do("a", "rm /broken")
	w.Resume(run).Done()
	w.logs("a", "stop start stop work start")
	w.logs("b", "stop work start")
}

func TestAnOuterCleanupLeavesFinishedBatchesAlone(t *testing.T) {
	w := parallelWorld(t)
	w.do("b", "touch /broken")
	run := w.Run(bracketed + `
step "command" "tell" {
  on     = "a"
  always = true
  run    = "echo told >>/log"
}`).Failed()
	w.do("b", "rm /broken")
	w.Resume(run).Done()
	w.logs("a", "stop work start told told")
}

func TestLaterStepsSeeTheOutputOfAStepThatWasDoneAgain(t *testing.T) {
	w := parallelWorld(t)
	w.do("a", "touch /broken; echo first >/name")
	run := w.Run(`
step "command" "make" {
  on  = "a"
  run = "cat /name"
}
step "command" "use" {
  on  = "a"
  run = "test ! -e /broken && echo ${step.make.stdout} >>/log"
}
step "command" "remove" {
  on     = "a"
  always = true
  run    = "echo second >/name"
}`).Failed()
	w.do("a", "rm /broken")
	w.answers(journal.OutcomeRedo)
	w.Resume(run).Done()
	w.logs("a", "second")
}
