package tf

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Effect is what an update in place does to a machine.
type Effect string

// The effects.
const (
	Wipe       Effect = "wipe"
	Convert    Effect = "convert" // to a template
	Move       Effect = "move"
	Stop       Effect = "stop"
	Reboot     Effect = "reboot"
	Disconnect Effect = "disconnect"
	Unlisted   Effect = "unlisted" // a change to a guest that no rule covers

	harmless Effect = "harmless"
)

// Rule says that changing some attributes, or anything in them, has an effect.
type Rule struct {
	effect   Effect
	patterns []Path    // whose parts are those of [path.Match]
	when     condition // nil for always
}

// TypeRule is a rule for the resource types that match a pattern.
type TypeRule struct {
	resourceType string
	Rule
}

// ParseRule reads a rule for a pattern such as "type.block.*.attribute".
func ParseRule(pattern, effect string) (TypeRule, error) {
	resourceType, attribute, _ := strings.Cut(pattern, ".")
	if _, err := path.Match(pattern, ""); err != nil || slices.Contains(strings.Split(attribute, "."), "") || resourceType == "" || strings.ContainsAny(pattern, " [") {
		return TypeRule{}, fmt.Errorf(`%q is no pattern such as "type.attribute" or "type.block.*.attribute"`, pattern)
	} else if !slices.Contains([]Effect{Wipe, Reboot, Move, Stop}, Effect(effect)) {
		return TypeRule{}, fmt.Errorf("%q is none of the effects wipe, reboot, move and stop", effect)
	}
	return TypeRule{resourceType, rule(Effect(effect), nil, attribute)}, nil
}

// rule takes patterns that are separated by spaces.
func rule(effect Effect, when condition, patterns ...string) Rule {
	r := Rule{effect: effect, when: when}
	for pattern := range strings.FieldsSeq(strings.Join(patterns, " ")) {
		r.patterns = append(r.patterns, strings.Split(pattern, "."))
	}
	return r
}

// match returns the part of a trail that the rule is about, or nil. A value that is not known yet
// may hold whatever a harmful rule names inside it: that is a match, but does not settle the trail.
func (r Rule) match(t trail) (about trail, settles bool) {
	end := t.end()
	for _, pattern := range r.patterns {
		switch depth := min(len(pattern), len(end.path)); {
		case !slices.EqualFunc(pattern[:depth], end.path[:depth], matches):
		case depth == len(pattern) && (r.when == nil || r.when(t[depth], t[0])):
			return t[:depth+1], true
		case depth < len(pattern) && end.unknown.set() && r.effect != harmless:
			about = t
		}
	}
	return about, false
}

func matches(pattern, key string) bool {
	ok, _ := path.Match(pattern, key)
	return ok || pattern == "*" // which to Match stops at a slash
}

// Harm is an effect of an update, with the changes that cause it. It holds no sensitive value.
type Harm struct {
	Effect Effect
	Causes []string
}

// Harms returns what an update in place does to its machine, by the known rules and some more.
func (c Change) Harms(more []TypeRule) []Harm {
	known := effects[c.Address.Type]
	more = slices.DeleteFunc(slices.Clone(more), func(r TypeRule) bool { return !matches(r.resourceType, c.Address.Type) })
	kind, isGuest := guestTypes[c.Address.Type]
	if c.Action != Update || !isGuest && len(known.rules)+len(more) == 0 {
		return nil
	}
	causes := map[Effect][]string{}
	note := func(effect Effect, about trail) {
		if about == nil || effect == harmless {
			return
		} else if cause := c.cause(about); !slices.Contains(causes[effect], cause) {
			causes[effect] = append(causes[effect], cause)
		}
	}
	whole := c.whole()
	mayReboot := known.rebootSwitch == "" || whole.after.at(known.rebootSwitch).text() != "false"
	for _, changed := range (trail{whole}).changes(kind.family) {
		listed := !isGuest
		for _, r := range more {
			about, settles := r.match(changed)
			note(r.effect, about)
			listed = listed || settles
		}
		for _, r := range known.rules {
			about, settles := r.match(changed)
			if r.effect != Reboot || mayReboot {
				note(r.effect, about)
			}
			if settles {
				listed = true
				break
			}
		}
		if !listed {
			note(Unlisted, changed)
		}
	}
	var harms []Harm
	for _, effect := range []Effect{Wipe, Convert, Move, Stop, Reboot, Disconnect, Unlisted} {
		if len(causes[effect]) > 0 {
			harms = append(harms, Harm{effect, causes[effect]})
		}
	}
	return harms
}

// cause describes the end of a trail, or as much of the way as is no secret: keys can be one too.
func (c Change) cause(t trail) string {
	for i, s := range t[:len(t)-1] {
		if s.sensitive() || i > 0 && c.secrets.in(t[i+1].path[i]) {
			return c.describe(s)
		}
	}
	if end := t.end(); end.device != "" && dropped(end, t[0]) && !end.sensitive() && !c.secrets.in(end.device) {
		return "its disks, from which " + end.device + " is dropped"
	}
	return c.describe(t.end())
}
