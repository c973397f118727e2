package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/engine"
	"github.com/belay-run/belay/internal/journal"
)

// steering returns the flags that decide what the engine does, for the record.
func (c Control) steering() *journal.Steering {
	s := &journal.Steering{Yes: c.Yes, Step: c.Step, Rules: engine.Rules}
	for _, approval := range c.Approve {
		s.Approve = append(s.Approve, journal.Text(approval))
	}
	for _, where := range slices.Sorted(maps.Keys(c.Outcomes)) {
		s.Outcomes = append(s.Outcomes, where+"="+c.Outcomes[where])
	}
	if c.LockWait > 0 {
		s.WaitLock = c.LockWait.String()
	}
	return s
}

// steered undoes [Control.steering].
func steered(s journal.Steering) (answers engine.Answers, lockWait time.Duration, err error) {
	answers = engine.Answers{Yes: s.Yes, Step: s.Step, Outcomes: map[string]string{}}
	for _, approval := range s.Approve {
		answers.Approve = append(answers.Approve, string(approval))
	}
	for _, text := range s.Outcomes {
		where, outcome, _ := strings.Cut(text, "=")
		answers.Outcomes[where] = outcome
	}
	if s.WaitLock != "" {
		if lockWait, err = time.ParseDuration(s.WaitLock); err != nil {
			err = fmt.Errorf("the recorded --wait-lock cannot be read: %w", err)
		}
	}
	return answers, lockWait, err
}
