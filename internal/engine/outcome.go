package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// settleLost decides what became of a write whose end was not seen. The kind looks first. Where
// it cannot tell, the operator says. It is never guessed.
func (w *work) settleLost(ctx context.Context, intent *journal.Intent, cause error) *halt {
	r := w.engine
	unsettled := r.failure(cause)
	writes := r.history.Attempt(w.key).Writes
	// A kind may be satisfied before its last write, so that it is says nothing of a later one.
	first := len(writes) == 1
	maps.DeleteFunc(writes, func(_ journal.Text, write journal.Write) bool { return !write.Pending() })
	if len(writes) == 0 {
		return unsettled
	}
	name := string(slices.Sorted(maps.Keys(writes))[0])

	if first && !intent.OneOff {
		found, stop := w.inspect(ctx, journal.PhaseVerify)
		if stop == nil && found.Satisfied() {
			r.record(w.lane, &journal.Answer{Question: journal.AskOutcome, About: name, Answer: journal.OutcomeDone, By: "belay", How: "inspection"})
			return nil
		}
	}
	text := fmt.Sprintf("%s: the outcome of %q is unknown.\n%v\nLook at the host before you answer.", w.key, name, cause)
	answer, stop := w.askOutcome(r.patience(ctx, w.batch.frame), w.givenOutcome(), text, unsettled)
	if stop == nil {
		answer.About = name
		r.record(w.lane, answer)
	}
	return stop
}

// settleUnmatched asks about a step whose recorded writes the kind does not know, once none of them
// is running. It reports whether the whole step is done; otherwise those writes are forgotten.
func (w *work) settleUnmatched(ctx context.Context, unmatched *door.UnmatchedError) (done bool, stop *halt) {
	r := w.engine
	ctx = r.patience(ctx, w.batch.frame)
	if err := r.World.Open(w.lane.In("await"), w.door(w.key.Host)).Await(ctx, r.history.Attempt(w.key)); err != nil {
		return false, r.failure(err)
	}
	text := fmt.Sprintf("%s: %v.\nLook at the host before you answer.", w.key, unmatched)
	answer, stop := w.askOutcome(ctx, w.givenOutcome(), text, r.failure(unmatched))
	if stop != nil {
		return false, stop
	}
	for _, name := range unmatched.Writes {
		each := *answer
		each.About = string(name)
		r.record(w.lane, &each)
	}
	return answer.Answer == journal.OutcomeDone, nil
}

// askOutcome returns done or redo: what was given, or else what the operator says. With no answer, the
// step pauses as unanswered says.
func (w *work) askOutcome(ctx context.Context, given, text string, unanswered *halt) (*journal.Answer, *halt) {
	r := w.engine
	answer := &journal.Answer{Question: journal.AskOutcome, Answer: given, By: r.World.Operator, How: "--outcome"}
	if given != "" {
		return answer, nil
	}
	var err error
	answer.How = journal.HowPrompt
	r.asking.Lock()
	defer r.asking.Unlock()
	answer.Answer, err = r.World.Ask(ctx, w.key, prompt.Question{
		Context: text, Text: "Is it done, or shall it be run again?", Choices: []string{journal.OutcomeDone, journal.OutcomeRedo, answerStop},
	})
	if errors.Is(err, prompt.ErrNobody) || answer.Answer == answerStop {
		unanswered.status = journal.Paused
		return nil, unanswered
	} else if err != nil {
		return nil, interrupted()
	}
	return answer, nil
}

// givenOutcome returns what --outcome says of a write that an earlier process lost. It answers once,
// and only on entering that attempt again.
func (w *work) givenOutcome() string {
	if !w.resumed {
		return ""
	}
	w.resumed = false
	return w.flaggedOutcome()
}

func (w *work) flaggedOutcome() string {
	outcomes := w.engine.Answers.Outcomes
	return cmp.Or(outcomes[exact(w.key)+"@"+w.key.Host], outcomes[w.address+"@"+w.key.Host], outcomes[exact(w.key)], outcomes[w.address])
}
