// Package valid gathers what a kind's Validate method finds, and has the rules for the arguments
// that several kinds take.
package valid

import (
	"fmt"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Mistakes can be returned from [step.Validator] as it is.
type Mistakes []step.Mistake

// Add notes a mistake in arg. The text is a sentence that says what to write.
func (m *Mistakes) Add(arg, format string, args ...any) {
	*m = append(*m, step.Mistake{Arg: arg, Reason: fmt.Sprintf(format, args...)})
}

// VMID requires an id that Proxmox gives to guests.
func (m *Mistakes) VMID(arg string, id int) {
	if id < 100 || id > 999_999_999 {
		m.Add(arg, "Give a guest's id, which is a number from 100 to 999999999.")
	}
}

// Wait requires a time in which a machine could do something.
func (m *Mistakes) Wait(arg string, wait time.Duration) {
	if wait < time.Second {
		m.Add(arg, `Give a time of a second or more, such as "5m".`)
	}
}
