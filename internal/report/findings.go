package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/journal"
)

// finding is one run's word on a matter: that it is open, or without an item that it is settled.
type finding struct {
	matter
	item  *Item
	life  life
	order time.Time
	from  *fold
}

// matter is what a finding is about. Findings on one matter, in runs of one task, replace each other.
type matter struct {
	of        ItemType // itemStep, itemCheck, itemDanger, itemWrite or itemRun
	key       journal.Key
	check, on string
}

// life says what, besides a later finding on its matter, ends an item.
type life int

const (
	lasting     life = iota // nothing: it speaks of the hosts
	untilUndone             // a finished rollback of its run
	untilDone               // that, or the run's ending well, which it could not have done past this
)

func (f *fold) raise(about matter, l life, item *Item) {
	f.findings = append(f.findings, finding{matter: about, item: item, life: l, order: f.order, from: f})
}

func (f *fold) settle(about matter) { f.raise(about, lasting, nil) }

// work returns a key less a host that on_any chose, since the next run may choose another.
func (f *fold) work(key journal.Key) journal.Key {
	if f.chosen[key] {
		key.Host = ""
	}
	return key
}

// passed settles a block on a host, and any failure to find its hosts or items.
func (f *fold) passed(key journal.Key) {
	f.settle(matter{of: itemStep, key: f.work(key)})
	f.reached(key)
}

func (f *fold) reached(key journal.Key) {
	if key.Host != "" && !f.chosen[key] {
		f.settle(matter{of: itemStep, key: journal.Key{Step: key.Step}})
	}
}

// finished notes that the run has ended well, and with it each group that it had entered.
func (f *fold) finished() {
	if f.run.Mode == journal.ModeRun {
		for _, key := range f.groups {
			f.settle(matter{of: itemDanger, key: key})
		}
	}
}

var batchLabel = regexp.MustCompile(`\[[^\]]*\]`)

// skipNames returns the names by which --skip may have meant a step.
func skipNames(key journal.Key) []string {
	address, exact := batchLabel.ReplaceAllString(key.Step, ""), journal.Key{Step: key.Step, Item: key.Item}.String()
	return []string{address, exact, address + "@" + key.Host, exact + "@" + key.Host}
}

func (f *fold) judgeStep(p *pass) {
	about := matter{of: itemStep, key: f.work(p.Key)}
	open := func(what ItemType, l life, text string) {
		f.raise(about, l, &Item{
			Type: what, Time: p.Ended, Place: p.Place, Text: journal.Text(fmt.Sprint(p.Key, text)), Problems: p.Problems, badge: p.badge(),
			echo: p.echoesCheck() && f.leftBehind(p.Key) == "",
		})
	}
	f.reached(p.Key)
	switch {
	case p.Status == journal.OK || p.Status == journal.Changed:
		f.settle(about)
		// Doing a one-off action again does not tell whether it had been done before.
		if p.change == nil || !p.change.oneOff || f.run.Mode == journal.ModeRollback {
			f.settle(matter{of: itemWrite, key: about.key})
		}
	case p.Status == journal.WouldChange:
		open(itemPlanned, lasting, "")
	case p.Status == journal.Unknown: // a plan cannot tell yet
	case p.Cause == journal.CauseIrreversible:
		open(itemNotUndone, lasting, ": "+p.ending())
	case p.Status != journal.Skipped:
		open(itemStep, untilDone, ": "+join("; ", p.ending(), f.leftBehind(p.Key)))
	case p.Cause == journal.CauseDeclined:
		open(itemSkipped, untilUndone, " was skipped by "+f.lastOperator())
	case p.Summary == journal.SkippedByFlag:
		open(itemSkipped, untilUndone, " was left out"+join("; ", f.excuse(journal.AskSkip, skipNames(p.Key)...), f.leftBehind(p.Key)))
	case p.Summary == journal.SkippedAfterFailure:
		open(itemSkipped, untilDone, " did not run, as "+journal.SkippedAfterFailure)
	default: // the runbook says that there is nothing to do here
		f.settle(about)
	}
}

func (f *fold) lastOperator() string { return f.run.Processes[len(f.run.Processes)-1].Operator }

// leftBehind says what a step that has not succeeded has done to its host.
func (f *fold) leftBehind(key journal.Key) string {
	return map[Effect]string{
		unverified: "the change was made, and is not proved", partial: "the change may be half made",
	}[f.effects[key]]
}

// judgeCheck notes what a check found. anyHost says that on_any chose its host.
func (f *fold) judgeCheck(c *Check, anyHost bool) {
	about, l := matter{of: itemCheck, check: c.Name, on: c.On}, untilUndone
	if c.Role != journal.RoleGuard {
		about.key = f.work(c.Key)
	}
	if c.Role == journal.RoleGuard || c.Role == journal.RoleCheck {
		l = lasting
	}
	if anyHost || c.Role != journal.RoleGuard && c.On == c.Host && f.chosen[c.Key] {
		about.on = ""
	}
	if c.Role == journal.RoleCheck {
		f.passed(c.Key)
	}
	item := &Item{Type: itemCheck, Time: c.Ended, Place: c.Place, Problems: c.Problems, badge: c.badge()}
	verdict := map[journal.Status]string{journal.Failed: " did not hold", journal.Unknown: " could not be read"}[c.Status]
	switch {
	case c.Status == journal.OK:
		f.settle(about)
		if about.on != "" {
			about.on = "" // its hosts could not be found before
			f.settle(about)
		}
		return
	case !item.badge.troubled():
		return
	case c.Waived:
		item.Type, verdict = itemWaived, verdict+", and was waived"+f.excuse(journal.AskWaive, c.Name)
	}
	item.Text = journal.Text(c.subject() + verdict)
	f.raise(about, l, item)
}

// conclude adds the findings that only the whole of a run can give.
func (f *fold) conclude() {
	if f.task == "" {
		f.task = f.run.ID
	}
	for _, g := range f.answers {
		if g.Question == journal.AskSkip && !g.used {
			f.raise(matter{of: itemRun, check: g.About}, untilUndone, &Item{
				Type: itemSkipped, Time: g.at, Place: f.at(journal.Key{}), badge: badge{"skipped", doubtful},
				Text: journal.Text(g.About + " was to be left out, as said" + g.by()),
			})
		}
	}
	f.forgetPauses()
	for _, change := range f.changes {
		f.judgeWrites(change)
	}
	slices.SortStableFunc(f.findings, func(a, b finding) int { return a.order.Compare(b.order) })
}

func (f *fold) judgeWrites(c *Change) {
	var names []string
	for _, write := range c.Writes {
		if write.Outcome == writeUnseen {
			names = append(names, fmt.Sprintf("%q", write.Name))
		}
	}
	if len(names) == 0 || c.Effect == underWay || c.Effect == made {
		return
	}
	ended := c.steps[len(c.steps)-1].Ended
	f.findings = append(f.findings, finding{matter: matter{of: itemWrite, key: f.work(c.Key)}, order: ended, from: f, item: &Item{
		Type: itemWrite, Time: ended, Place: c.Place, badge: badge{"unknown", bad},
		Text: journal.Text(fmt.Sprintf("%s: the end of the write %s was never seen. It may have happened, or may still be running.", c.Key, strings.Join(names, " and "))),
	}})
}
