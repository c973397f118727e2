package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/view"
)

// gravity orders the items.
var gravity = []ItemType{
	itemDanger, itemWrite, itemDamage, itemStep, itemCheck, itemNotUndone, itemWaived, itemSkipped, itemPlanned, itemRun,
}

// ledger holds the last word of all runs on each matter.
//
// Only a run of the same task settles a matter: that a VM was moved says nothing of another VM,
// nor staging of production. Success in another task is mentioned, and the reader judges.
type ledger struct {
	folds   []*fold
	byID    map[string]*fold
	all     []finding
	open    map[taskMatter]int // an index in all
	settled map[matter]int     // by any task
	inTask  map[taskMatter]int
}

type taskMatter struct {
	task string
	matter
}

// unresolved returns what the runs, which are in order, leave open.
func unresolved(folds []*fold) []*Item {
	l := &ledger{folds: folds, byID: map[string]*fold{}, open: map[taskMatter]int{}, settled: map[matter]int{}, inTask: map[taskMatter]int{}}
	for _, f := range folds {
		l.byID[f.run.ID], l.all = f, append(l.all, f.findings...)
	}
	slices.SortStableFunc(l.all, func(a, b finding) int { return a.order.Compare(b.order) })
	for i, found := range l.all {
		l.post(i, found)
	}

	items := []*Item{}
	for i, found := range l.all {
		if at, open := l.open[found.scoped(found.matter)]; open && at == i && !l.over(i, found) {
			found.item.Since = l.since(i, found)
			items = append(items, found.item)
		}
	}
	items = sumUpPlans(withoutEchoes(items))
	for _, f := range folds {
		items = append(items, l.ofRun(f)...)
	}
	slices.SortStableFunc(items, func(a, b *Item) int {
		return cmp.Compare(slices.Index(gravity, a.Type), slices.Index(gravity, b.Type))
	})
	return items
}

// scoped places a matter in the task of the finding's run. A rollback's steps have the names of
// those that they undo, and are other work; its dangers and writes touch the same things.
func (f finding) scoped(about matter) taskMatter {
	if undoes := f.from.run.Undoes; undoes != "" && about.of != itemDanger && about.of != itemWrite {
		return taskMatter{"undo " + undoes, about}
	}
	return taskMatter{f.from.task, about}
}

func (l *ledger) post(i int, found finding) {
	key := found.scoped(found.matter)
	earlier, open := l.open[key]
	switch {
	case found.item == nil:
		delete(l.open, key)
		if l.inTask[key] = i; found.from.run.Undoes == "" {
			l.settled[found.matter] = i
		}
	case open && found.of == itemStep && found.from.run.Mode == journal.ModePlan && l.all[earlier].from.run.Mode != journal.ModePlan:
		// What a run left behind says more than that a plan would try again.
	default:
		l.open[key] = i
	}
}

// over reports whether an item has ended although nothing was said of its matter.
func (l *ledger) over(i int, found finding) bool {
	f := found.from
	switch {
	case found.life >= untilUndone && l.undone(f):
		return true
	case found.life == untilDone && f.run.Status == journal.RunDone:
		return true
	case found.life == untilDone || found.of == itemRun || found.item.Type == itemPlanned:
		return l.redone(f)
	case found.item.Type == itemCheck && found.life == untilUndone: // a step's check, whose step has succeeded since
		at, ok := l.inTask[found.scoped(matter{of: itemStep, key: found.key})]
		return ok && at > i && found.item.badge.Tone == bad
	}
	return false
}

// undone reports whether a rollback in the report has taken a run back.
func (l *ledger) undone(f *fold) bool {
	rollback := l.byID[f.run.RolledBackBy]
	return rollback != nil && rollback.run.Status == journal.RunDone
}

// redone reports whether a later run did all of a run's task, and ended well.
func (l *ledger) redone(f *fold) bool {
	return slices.ContainsFunc(l.folds, func(later *fold) bool {
		sameWork := later.run.Undoes == f.run.Undoes && (later.run.Mode == f.run.Mode || f.run.Mode == journal.ModePlan && later.run.Mode == journal.ModeRun)
		return later != f && later.task == f.task && sameWork && later.run.Mode != journal.ModePlan &&
			later.run.Status == journal.RunDone && len(later.run.Damage) == 0 && !later.run.Ended.Before(f.run.Ended) &&
			(len(later.run.Limit) == 0 || slices.Equal(later.run.Limit, f.run.Limit))
	})
}

// since returns what happened after a finding that may have resolved it.
func (l *ledger) since(i int, found finding) string {
	f := found.from
	what := map[ItemType]string{itemCheck: "A check of this name held", itemDanger: "A group of this name ended"}[found.of]
	switch at, ok := l.settled[found.matter]; {
	case ok && at > i && f.run.Undoes == "":
		return fmt.Sprintf("%s in %s, whose runbook, variables or inventory differ.", cmp.Or(what, "A step of this name succeeded"), l.all[at].from.run.ID)
	case l.undone(f):
		return "The run was rolled back by " + f.run.RolledBackBy + ", which does not settle this."
	case l.redone(f):
		return "A later run of the same runbook ended well, which does not settle this."
	case found.of == itemCheck && l.changedAfter(found.item):
		return "Changes were made afterwards, and the check was not made again."
	}
	return ""
}

func (l *ledger) changedAfter(item *Item) bool {
	return slices.ContainsFunc(l.folds, func(f *fold) bool { return f.changed.After(item.Time) })
}

// ofRun returns what is open about a run as a whole.
func (l *ledger) ofRun(f *fold) []*Item {
	run := f.run
	var items []*Item
	add := func(what ItemType, b badge, text string, next ...journal.Advice) {
		items = append(items, &Item{Type: what, Time: run.Ended, Place: f.at(journal.Key{}), Text: journal.Text(text), Next: next, badge: b})
	}
	next, name := f.next, run.name()
	if run.Status == journal.RunKilled && run.Mode != journal.ModePlan {
		next = []journal.Advice{{Purpose: "go on", Command: journal.Text(step.Quote("belay", "resume", run.ID))}}
	}
	if len(run.Damage) > 0 {
		next = nil // a damaged run is neither resumed nor rolled back
		text := "The record of " + run.ID + " is damaged, so this report may lack anything that the run did: " + run.Damage[0]
		if more := len(run.Damage) - 1; more > 0 {
			text += ", and " + view.Count(more, "more line")
		}
		add(itemDamage, badge{"damaged", bad}, text)
	}
	switch {
	case run.RolledBackBy != "" && l.byID[run.RolledBackBy] == nil:
		add(itemRun, badge{"unknown", doubtful}, name+" has a rollback that is not in this report, so how far that came is unknown.",
			journal.Advice{Purpose: "report on both", Command: journal.Text(step.Quote("belay", "report", run.ID, run.RolledBackBy))})
	case run.Status == journal.RunDone, run.RolledBackBy != "":
	case run.Status == journal.RunFailed && (f.reported || run.Mode == journal.ModePlan && run.Processes[0].failure != nil):
		// There is nothing to resume, and what it found has items of its own.
	case run.Status == journal.RunRunning || !l.redone(f):
		add(itemRun, runBadge(run.Status), name+" "+run.ending()+".", next...)
	}
	return items
}

// withoutEchoes leaves out the steps of which another item says all there is to say.
func withoutEchoes(items []*Item) []*Item {
	unseen, checked := map[Place]bool{}, map[Place]bool{}
	for _, item := range items {
		switch item.Type {
		case itemWrite:
			unseen[item.Place] = true
		case itemCheck:
			checked[item.Place] = true
		}
	}
	return slices.DeleteFunc(items, func(item *Item) bool {
		return item.Type == itemStep && len(item.Problems) == 0 && (unseen[item.Place] || item.echo && checked[item.Place])
	})
}

// sumUpPlans makes one item of all that a plan would change.
func sumUpPlans(items []*Item) []*Item {
	counts, first := map[string]int{}, map[string]*Item{}
	items = slices.DeleteFunc(items, func(item *Item) bool {
		if item.Type != itemPlanned {
			return false
		}
		counts[item.Run]++
		first[item.Run] = cmp.Or(first[item.Run], item)
		return first[item.Run] != item
	})
	for run, item := range first {
		text := fmt.Sprintf("The plan found %s that no run in this report has made, the first being %s.", view.Count(counts[run], "change"), item.Key)
		item.Key, item.Text, item.Since, item.badge = journal.Key{}, journal.Text(text), "", badge{"planned", changing}
	}
	return items
}
