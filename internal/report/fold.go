package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// fold gathers one run's part of a report from its events.
type fold struct {
	run      *Run
	timeline []*Entry
	steps    []*Step
	checks   []*Check
	changes  []*Change
	findings []finding

	// task tells this run's work from other work: its runbook, variables, cluster and hosts.
	task    string
	events  int
	order   time.Time // the latest time so far
	changed time.Time // when the latest write began

	process  *Process // nil between processes
	next     []journal.Advice
	reported bool // it failed by its checks alone, and has nothing to resume
	passes   map[journal.Key]*pass
	looks    map[journal.Lane]*Check
	begun    map[attempt]*Change
	effects  map[journal.Key]Effect // of the latest attempt that wrote
	batches  map[journal.Key]*batch
	chosen   map[journal.Key]bool // the keys whose host on_any chose
	groups   []journal.Key        // that the run has entered, on each host
	answers  []*given             // waivers and skips
}

// given is a waiver or a skip, which holds for the rest of the run.
type given struct {
	*journal.Answer
	at   time.Time
	used bool
}

func read(record journal.Record) (*fold, error) {
	f := &fold{
		run:    &Run{ID: record.Summary().ID},
		passes: map[journal.Key]*pass{}, looks: map[journal.Lane]*Check{}, begun: map[attempt]*Change{},
		batches: map[journal.Key]*batch{}, chosen: map[journal.Key]bool{}, effects: map[journal.Key]Effect{},
	}
	extent, err := record.Read(f.add)
	if err != nil {
		return nil, err
	}
	for _, damage := range extent.Damage {
		f.run.Damage = append(f.run.Damage, damage.Error())
	}
	if extent.LastSeq == 0 && len(extent.Damage) == 0 {
		f.run.Damage = []string{"the journal is empty"}
	}
	if f.process != nil {
		f.endProcess(f.silentEnd(record.Summary().Status))
	}
	f.run.Status = cmp.Or(f.run.Status, runUnknown)
	f.conclude()
	return f, nil
}

// silentEnd returns the status of a run that has not said how it ended, given its status after the reading.
func (f *fold) silentEnd(now journal.RunStatus) journal.RunStatus {
	switch {
	case now == journal.RunRunning:
		return now
	case len(f.run.Damage) > 0 || now == journal.RunUnreadable:
		return runUnknown
	case now == journal.RunKilled:
		return now
	}
	return journal.RunRunning // it ended while it was being read
}

func (f *fold) add(e journal.Event) {
	e.Time = e.Time.UTC()
	f.events++
	// These two are written from outside the run, and so say nothing of how long it lived.
	switch body := e.Body.(type) {
	case *journal.Note:
		entry := f.enter(e.Time, entryNote, journal.Key{}, badge{"note", human}, proseBound.clip(body.Text))
		entry.By, entry.order = body.By, e.Time
		return
	case *journal.RunFinished:
		if body.Rollback != "" {
			f.rolledBack(e.Time, body.Status, body.Rollback)
			return
		}
	case *journal.RunResumed:
		f.endProcess(journal.RunKilled)
	}
	if e.Time.After(f.order) {
		f.order = e.Time
	}
	if f.process == nil { // as after damage, whatever the event is
		f.process = new(Process)
		f.run.Processes = append(f.run.Processes, f.process)
	}
	f.process.cover(e.Time)
	f.run.cover(e.Time)
	f.addToRun(e)
}

func (f *fold) addToRun(e journal.Event) {
	switch body := e.Body.(type) {
	case *journal.RunStarted:
		f.run.ID, f.run.Mode, f.run.Runbook, f.run.Undoes = cmp.Or(body.ID, f.run.ID), body.Mode, body.Runbook, body.Undoes
		f.run.Description, f.process.Operator, f.process.Version = proseBound.clip(body.Description), body.Operator, body.Version
		f.enter(e.Time, entryStarted, e.Key, badge{"started", human}, journal.Text(f.run.what())).By = body.Operator
	case *journal.RunResumed:
		f.run.Runbook, f.process.Operator, f.process.Version = cmp.Or(f.run.Runbook, body.Runbook), body.Operator, body.Version
		text := f.run.what()
		if f.process.RunbookDiff = diffBound.clip(body.Diff); body.Diff != "" {
			text += ", with an edited runbook"
		}
		f.enter(e.Time, entryResumed, e.Key, badge{"resumed", human}, journal.Text(text)).By = body.Operator
	case *journal.RunFinished:
		f.run.Outputs, f.next, f.reported = body.Outputs, body.Next, body.Reported
		f.endProcess(body.Status)
	case *journal.Setup:
		f.setup(body)
	case *journal.Notice:
		f.enter(e.Time, entryNotice, e.Key, badge{"notice", quiet}, journal.Text(join(": ", e.Host, string(proseBound.clip(body.Text)))))
	case *journal.Stopping:
		f.enter(e.Time, entryCtrlC, journal.Key{}, badge{"Ctrl-C", doubtful}, "The operator asked the run to stop").By = f.process.Operator
	case *journal.Danger:
		f.danger(e, body)
	case *journal.Choice:
		f.choice(e, body)
	case *journal.Answer:
		f.answer(e, body)
	case *journal.CheckStarted:
		f.beginCheck(e, body.Check)
	case *journal.CheckFinished:
		f.finishCheck(e, body)
	default:
		f.addToStep(e)
	}
}

func (f *fold) enter(at time.Time, what EntryType, key journal.Key, b badge, text journal.Text) *Entry {
	entry := &Entry{Time: at, Type: what, Place: f.at(key), Text: text, badge: b, order: f.order}
	f.timeline = append(f.timeline, entry)
	if b.Tone == bad && f.process != nil && f.process.failure == nil {
		f.process.failure = entry
	}
	return entry
}

func (f *fold) at(key journal.Key) Place { return Place{f.run.ID, key} }

func (f *fold) setup(setup *journal.Setup) {
	var inventory struct {
		Path  string
		Hosts []struct {
			Name, Address, Cluster string
			Port                   int
		}
	}
	if json.Unmarshal(setup.Inventory, &inventory) != nil {
		inventory.Hosts = nil
		f.task = f.run.ID // on hosts that are not known, no other run did the same work
	} else {
		f.task = fmt.Sprintf("%q %q %v", f.run.Runbook, setup.Cluster, inventory.Hosts)
	}
	f.run.Inventory, f.run.Cluster, f.run.Limit, f.run.Variables = inventory.Path, setup.Cluster, setup.Limit, nil
	for _, v := range setup.Variables {
		if v.Sensitive {
			v.Value = nil
		}
		f.run.Variables = append(f.run.Variables, Variable{v.Name, v.Value, v.Sensitive, v.From})
		f.task += fmt.Sprintf(" %s=%s", v.Name, v.Value)
	}
}

// endProcess closes the process under way, if there is one, and all that it left open.
func (f *fold) endProcess(status journal.RunStatus) {
	p := f.process
	if p == nil {
		return
	}
	f.process, p.Status, f.run.Status = nil, status, status
	left, text := cutOff, f.run.what()+", after "+p.took()
	switch status {
	case journal.RunRunning:
		left, text = running, f.run.what()+" was still running; this is its latest event"
	case journal.RunKilled, runUnknown:
		f.next, text = nil, f.run.what()+": the record stops here, and does not say why"
	}
	f.closeChecks(p.Ended, left)
	f.closeSteps(p.Ended, left)
	f.enter(p.Ended, entryEnded, journal.Key{}, runBadge(status), journal.Text(text))
	if status == journal.RunDone {
		f.finished()
	}
}

func (f *fold) rolledBack(at time.Time, status journal.RunStatus, by string) {
	f.endProcess(journal.RunKilled)
	closed := f.run.RolledBackBy != ""
	if f.run.Status, f.run.RolledBackBy, f.next = status, by, nil; !closed {
		text := fmt.Sprintf("%s was closed for good by the rollback %s", f.run.what(), by)
		f.enter(at, entryEnded, journal.Key{}, badge{"closed", changing}, journal.Text(text)).order = at
	}
}

func (f *fold) danger(e journal.Event, body *journal.Danger) {
	about := matter{of: itemDanger, key: e.Key}
	if body.Over {
		f.enter(e.Time, entryDangerOver, e.Key, badge{"danger over", good}, journal.Text(fmt.Sprint(e.Key, " has ended")))
		f.settle(about)
		return
	}
	text := proseBound.clip(body.Text)
	f.enter(e.Time, entryDanger, e.Key, badge{"danger", changing}, journal.Text(fmt.Sprintf("If the run stops before %s has ended: %s", e.Key, text)))
	f.raise(about, lasting, &Item{
		Type: itemDanger, Time: e.Time, Place: f.at(e.Key), badge: badge{"danger", bad},
		Text: journal.Text(fmt.Sprintf("%s began and has not ended: %s", e.Key, text)),
	})
}

// choice takes the entering of a block as the end of whatever had kept the run out of it.
func (f *fold) choice(e journal.Event, body *journal.Choice) {
	for _, host := range body.Hosts {
		key := journal.Key{Step: e.Step, Item: e.Item, Host: host}
		switch body.Of {
		case journal.ChoseHost:
			f.chosen[key] = true
		case journal.ChoseBatch:
			f.groups = append(f.groups, key)
			f.passed(key)
		}
	}
	if body.Of == journal.ChoseEntered || body.Of == journal.ChoseLeft {
		f.passed(e.Key)
	}
}

func (f *fold) answer(e journal.Event, body *journal.Answer) {
	b, text := badge{"answer", human}, fmt.Sprintf("%s: %s", e.Key, body.Answer)
	switch body.Question {
	case journal.AskWaive:
		b, text = badge{"waiver", doubtful}, body.About+" may fail"
		f.answers = append(f.answers, &given{Answer: body, at: e.Time})
	case journal.AskSkip:
		b, text = badge{"skip", doubtful}, body.About+" is to be left out"
		f.answers = append(f.answers, &given{Answer: body, at: e.Time})
	case journal.AskApproval:
		if b.Word = "approval"; body.Answer == prompt.All {
			text = fmt.Sprint(e.Key, ": yes, for all hosts")
		}
	case journal.AskOutcome:
		b, text = badge{"outcome", doubtful}, fmt.Sprintf("%s: the end of the write %q was not seen; decided: %s", e.Key, body.About, body.Answer)
		if f.decideWrite(e, body); body.About == "" {
			text = fmt.Sprintf("%s: it may no longer stand; decided: %s", e.Key, body.Answer)
		}
	}
	entry := f.enter(e.Time, EntryType(body.Question), e.Key, b, journal.Text(text))
	entry.By, entry.About, entry.Answer, entry.How, entry.Reason = body.By, body.About, body.Answer, body.How, proseBound.clip(body.Reason)
}

// excuse returns who gave the latest waiver or skip for one of some names, and why.
func (f *fold) excuse(question journal.Question, names ...string) (text string) {
	for _, g := range f.answers {
		for _, name := range names {
			if g.Question == question && g.About == name {
				g.used, text = true, g.by()
			}
		}
	}
	return text
}

func (g *given) by() string { return join(": ", " by "+g.By, string(proseBound.clip(g.Reason))) }

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}
