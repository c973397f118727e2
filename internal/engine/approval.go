package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// The answers that are not plain yes and no.
const (
	answerRun  = "run"
	answerSkip = "skip"
	answerStop = "stop"
)

// approve gets leave for a change that needs it, and reports whether that took a wait for a person.
// again says that an earlier answer was given for a finding that has changed since.
func (w *work) approve(ctx context.Context, report step.Report, again bool) (asked bool, stop *halt) {
	r := w.engine
	_, confirms := w.options.Confirmation()
	flag, given := "--yes", r.Answers.Yes
	if report.Risk == step.DataLoss {
		flag, given = "--approve "+step.Quote(w.approval(report)), slices.Contains(r.Answers.Approve, w.approval(report))
		// A flag that follows a pause answers for what was shown then.
		if given && r.history.DiffersFromPause(w.key) {
			given, again = false, true
		}
	} else if report.Risk == step.NoRisk && !confirms {
		flag, given = "", true
	}
	if given && !r.Answers.Step {
		if flag != "" {
			w.recordAnswer(prompt.Yes, flag)
		}
		return false, nil
	}

	r.asking.Lock()
	defer r.asking.Unlock()
	answer, how := *w.batch.consent, journal.HowEarlierPrompt
	if answer == "" || answer == prompt.All && (again || report.Risk == step.DataLoss) {
		var err error
		how = journal.HowPrompt
		if answer, err = r.World.Ask(ctx, w.key, w.question(report, again, given)); errors.Is(err, prompt.ErrNobody) {
			return true, w.pause(report, flag, given, again)
		} else if err != nil {
			return true, interrupted()
		}
	}
	w.recordAnswer(answer, how)
	switch answer {
	case answerSkip:
		return true, &halt{status: journal.Skipped, cause: journal.CauseDeclined, summary: "skipped by the operator"}
	case answerStop:
		*w.batch.consent = answer
		return true, &halt{status: journal.Paused, summary: "stopped by the operator"}
	case prompt.No:
		*w.batch.consent = answer
		summary := "the operator said no" + map[string]string{journal.HowEarlierPrompt: " on another host"}[how]
		if !r.history.Attempt(w.key).Wrote() {
			summary += "; nothing was changed"
		}
		return true, &halt{status: journal.Failed, cause: journal.CauseDeclined, summary: summary}
	case prompt.All:
		*w.batch.consent = answer
	}
	return true, nil
}

// approval returns what --approve takes for a change that loses data.
func (w *work) approval(report step.Report) string {
	return w.kind.Name + ":" + cmp.Or(report.Target, w.key.Host)
}

func (w *work) recordAnswer(answer, how string) {
	w.engine.record(w.lane, &journal.Answer{Question: journal.AskApproval, Answer: answer, By: w.engine.World.Operator, How: how})
}

func (w *work) pause(report step.Report, flag string, given, again bool) *halt {
	if given {
		flag = "" // only --step wanted to ask
	}
	reason := strings.TrimSpace("this needs approval, and there is no terminal to ask at. " + w.stakes(report))
	if again {
		reason = "what was approved has changed in the meantime, so " + reason
	}
	return &halt{status: journal.Paused, flag: flag, problems: []journal.Problem{{Reason: journal.Text(reason)}}}
}

// stakes says why a change is asked about.
func (w *work) stakes(report step.Report) string {
	own, _ := w.options.Confirmation()
	risk := map[step.Risk]string{step.Outage: "Risk: an outage.", step.DataLoss: "Risk: DATA LOSS."}[report.Risk]
	return strings.TrimSpace(risk + " " + own)
}

func (w *work) question(report step.Report, again, given bool) prompt.Question {
	var text strings.Builder
	if again {
		text.WriteString("What was approved has changed in the meantime.\n")
	}
	fmt.Fprintf(&text, "%s (%s) will:\n", w.key, w.kind.Name)
	for _, change := range report.Changes {
		fmt.Fprintf(&text, "  %s\n", strings.ReplaceAll(change.Summary, "\n", "\n    "))
		for line := range strings.Lines(change.Diff) {
			fmt.Fprintf(&text, "    %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	for _, warning := range report.Warnings {
		fmt.Fprintf(&text, "Warning: %s\n", warning)
	}
	text.WriteString(cmp.Or(w.stakes(report), "Risk: none known."))

	q := prompt.Question{Context: text.String(), Text: "Go ahead?", Choices: []string{prompt.Yes, prompt.No}}
	switch {
	case w.engine.Answers.Step && (given || report.Risk != step.DataLoss):
		q.Choices = []string{answerRun, answerSkip, answerStop}
	case report.Risk == step.DataLoss:
		q.Text, q.Choices, q.Spelled = "To go ahead, type its name.", []string{w.approval(report), prompt.No}, true
	case len(w.batch.hosts) > 1:
		q.Text, q.Choices = "Go ahead here, or on all hosts of this step?", []string{prompt.Yes, prompt.No, prompt.All}
	}
	return q
}
