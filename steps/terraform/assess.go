package terraform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/valid"
)

// harmArgs extends the table of harmful updates.
type harmArgs struct {
	Harmful map[string]string `arg:"harmful" doc:"More updates in place that harm, or what one does that belay does not know: from \"type.attribute\" to wipe, reboot, stop or move. Nested blocks are lists, and * matches any part: \"type.disk.*.size\"."`
}

func (h harmArgs) rules() (rules []tf.TypeRule, found valid.Mistakes) {
	for _, pattern := range slices.Sorted(maps.Keys(h.Harmful)) {
		if rule, err := tf.ParseRule(pattern, h.Harmful[pattern]); err != nil {
			found.Add("harmful", "%v.", err)
		} else {
			rules = append(rules, rule)
		}
	}
	return rules, found
}

// assessment is a change with what it means for a machine.
type assessment struct {
	tf.Change
	risk step.Risk // NoRisk for a change that passes by itself
	verb string    // "replace"
	why  string    // what follows the address; may be empty
}

// String says what the plan would do.
func (a assessment) String() string { return "the plan would " + a.order() }

// order is the change in the imperative.
func (a assessment) order() string { return a.verb + " " + a.Label() + a.why }

var effectPhrases = map[tf.Effect]string{
	tf.Wipe: "wipes the machine or a disk", tf.Move: "moves the machine or a disk", tf.Stop: "stops the machine", tf.Reboot: "can reboot the machine",
	tf.Convert: "stops the machine and makes it a template for good", tf.Disconnect: "can cut the machine off its network",
}

// assess returns the changes of a plan that do something, be it only to the state.
func assess(plan *tf.Plan, rules []tf.TypeRule) []assessment {
	var all []assessment
	known := guestsIn(plan)
	for _, change := range plan.Changes {
		a := assessment{Change: change, verb: string(change.Action)}
		switch change.Action {
		case tf.NoOp:
			if change.Importing {
				a.verb = "import"
			} else if a.verb = "rename an instance in the state to"; !change.Renamed {
				continue
			}
		case tf.Create:
			if a.why = known.clash(change); a.why != "" {
				a.risk = step.Outage
			}
		case tf.Update:
			a.assessUpdate(rules)
		case tf.Delete, tf.Replace:
			if a.risk, a.why = step.DataLoss, change.Why(); a.why != "" {
				a.why = ", because " + a.why
			}
		case tf.Forget:
			a.why = ", and leave the object as it is"
		default:
			a.risk, a.verb = step.DataLoss, fmt.Sprintf("take the unknown action %q on", change.Action)
		}
		all = append(all, a)
	}
	return all
}

func (a *assessment) assessUpdate(rules []tf.TypeRule) {
	a.why = " in place"
	joint := ", which "
	for _, harm := range a.Harms(rules) {
		if causes := strings.Join(harm.Causes, ", "); harm.Effect == tf.Unlisted {
			a.why += joint + "changes " + causes + ": belay does not know what this does"
		} else {
			a.why += joint + effectPhrases[harm.Effect] + " by a change to " + causes
		}
		if joint = "; and "; harm.Effect == tf.Wipe || harm.Effect == tf.Convert || harm.Effect == tf.Unlisted {
			a.risk = step.DataLoss
		} else if a.risk == step.NoRisk {
			a.risk = step.Outage
		}
	}
}

// knownGuests are the guests of which a plan has evidence.
type knownGuests struct {
	existing  map[int]tf.Guest
	lost      map[int]tf.Guest    // dropped by the refresh
	lostUnder map[string]tf.Guest // the same by address
}

func guestsIn(plan *tf.Plan) knownGuests {
	known := knownGuests{map[int]tf.Guest{}, map[int]tf.Guest{}, map[string]tf.Guest{}}
	for _, guest := range plan.Existing {
		known.existing[guest.VMID] = guest
	}
	for _, drift := range plan.Drift {
		if guest, ok := drift.Before(); ok && drift.Action == tf.Delete {
			known.lost[guest.VMID], known.lostUnder[guest.Label()] = guest, guest
		} else if ok {
			known.existing[guest.VMID] = guest
		}
	}
	delete(known.existing, 0)
	delete(known.lost, 0)
	return known
}

// clash says why creating a guest is suspect, if it is. Some providers ask only the node in the
// state, and take a guest that has moved for one that is gone.
func (k knownGuests) clash(create tf.Change) string {
	guest, ok := create.After()
	if !ok {
		return ""
	} else if other, taken := k.existing[guest.VMID]; taken {
		return fmt.Sprintf(" with the VMID %d, which exists as %s", guest.VMID, other.Label())
	}
	lost, was := k.lost[guest.VMID]
	if !was {
		lost, was = k.lostUnder[guest.Label()]
	}
	if !was {
		return ""
	}
	return fmt.Sprintf(" again, although the state has it as guest %d: the provider did not find it, and it may only have moved", lost.VMID)
}

// tally counts the changes of a plan.
type tally struct {
	Create  int `json:"create" doc:"How many instances are created."`
	Update  int `json:"update" doc:"How many are updated in place."`
	Delete  int `json:"delete" doc:"How many are deleted."`
	Replace int `json:"replace" doc:"How many are replaced. They count here alone."`

	others int
}

func tallyOf(plan *tf.Plan) tally {
	var t tally
	for _, change := range plan.Changes {
		switch change.Action {
		case tf.NoOp:
		case tf.Create:
			t.Create++
		case tf.Update:
			t.Update++
		case tf.Delete:
			t.Delete++
		case tf.Replace:
			t.Replace++
		default:
			t.others++
		}
	}
	return t
}

func (t tally) String() string {
	if t == (tally{}) {
		return "no resource changes"
	}
	text := fmt.Sprintf("%d to create, %d to update, %d to delete, %d to replace", t.Create, t.Update, t.Delete, t.Replace)
	if t.others > 0 {
		text += fmt.Sprintf(", %d to forget or otherwise change", t.others)
	}
	return text
}
