package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

// flaw says why an output that exists cannot be used. It marks an unknown value until a scope
// takes it in. Were the output only left out, try and can would make an answer of that.
type flaw string

const (
	flawLost flaw = "is not on the record, as it held a secret or was lost with its host. Only a resume with an edited runbook can give the value another way."
	flawCut  flaw = "was cut, as it is longer than 1 MiB or its end was lost. Filter it on the host, or take it whole with the kind fetch."
	flawUTF8 flaw = "is not UTF-8 text. Pass it through base64 or iconv on the host."
	// flawNFC marks a known value, which is good enough for a condition.
	flawNFC flaw = "has Unicode that is not in composed form (NFC), and would not be passed on as it is. Pass it through base64 on the host."
)

func (f flaw) in(output KindOutput) cty.Value { return cty.UnknownVal(output.valueType).Mark(f) }

// DecodeOutputs turns what a kind returned into values, for [Scope.Record] or [Scope.WithSelf]. With
// withheld, data comes from a journal that took secrets out of it.
func (w *World) DecodeOutputs(kind step.Kind, data json.RawMessage, withheld bool) map[string]cty.Value {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return nil
	}
	var flaws map[string]step.Flaw
	if list := fields[step.FlawsKey]; list != nil && json.Unmarshal(list, &flaws) != nil {
		return nil
	}
	values := map[string]cty.Value{}
	for _, output := range Outputs(kind) {
		field := fields[output.Name]
		switch {
		case flaws[output.Name] == step.NotUTF8:
			values[output.Name] = flawUTF8.in(output)
		case flaws[output.Name] != "":
			values[output.Name] = flawCut.in(output)
		case withheld && strings.Contains(string(field), secret.MaskStart):
			values[output.Name] = flawLost.in(output)
		default:
			value, err := FromJSON(field)
			if err != nil || value.IsNull() {
				value = zeroOf(output.valueType)
			}
			values[output.Name] = w.markSecrets(value)
			if text := ""; output.captured && json.Unmarshal(field, &text) == nil && cty.NormalizeString(text) != text {
				values[output.Name] = values[output.Name].Mark(flawNFC)
			}
		}
	}
	return values
}

// flawed is an output with a flaw.
type flawed struct {
	host, item, name string
	flaw             flaw
}

// admit returns a result whose flawed outputs bear no mark of that, and those outputs. A step that
// has succeeded and has no outputs has lost them.
func admit(block Block, r Result) (Result, []flawed) {
	if _, isStep := block.(*Step); isStep && r.Outputs == nil && (r.Status == journal.OK || r.Status == journal.Changed) {
		r.Outputs = map[string]cty.Value{}
		for _, output := range Outputs(KindOf(block)) {
			r.Outputs[output.Name] = flawLost.in(output)
		}
	}
	var found []flawed
	for name, value := range r.Outputs {
		for mark := range value.Marks() {
			if f, ok := mark.(flaw); ok {
				found = append(found, flawed{r.Host, r.Item, name, f})
			}
		}
	}
	if found != nil {
		r.Outputs = maps.Clone(r.Outputs)
	}
	for _, u := range found {
		value, marks := r.Outputs[u.name].Unmark()
		delete(marks, u.flaw)
		r.Outputs[u.name] = value.WithMarks(marks)
	}
	slices.SortFunc(found, func(a, b flawed) int { return strings.Compare(b.name, a.name) }) // stdout before stderr
	return r, found
}

// seenBy returns the results as a scope may use them. Every string of a runbook is in NFC, so an
// output that had to be composed is unknown, except to a condition.
func (e *entry) seenBy(s *Scope) *entry {
	if s.judging || e.unusable == nil {
		return e
	}
	e.strictOnce.Do(func() {
		altered := map[journal.Key][]string{}
		for _, u := range e.unusable {
			if key := (journal.Key{Host: u.host, Item: u.item}); u.flaw == flawNFC {
				altered[key] = append(altered[key], u.name)
			}
		}
		e.strict = &entry{results: slices.Clone(e.results), undecided: e.undecided}
		for i, r := range e.results {
			for _, name := range altered[journal.Key{Host: r.Host, Item: r.Item}] {
				r.Outputs = maps.Clone(r.Outputs)
				r.Outputs[name] = cty.UnknownVal(cty.String)
			}
			e.strict.results[i] = r
		}
	})
	return e.strict
}

// suspect is a reference to results that have flaws.
type suspect struct {
	traversal hcl.Traversal
	outputs   []flawed
}

// whyUnknown blames a value that is not known on the flaw that it refers to most closely. In a
// plan that also refers to what is yet to happen, that may be the cause, and nothing is blamed.
func (e *evaluation) whyUnknown() hcl.Diagnostics {
	if e.pending {
		return nil
	}
	var diags hcl.Diagnostics
	best := -1
	for _, s := range e.suspects {
		var names []string
		for i := range s.traversal {
			names = append(names, stepName(s.traversal, i))
		}
		for _, u := range s.outputs {
			score := 0
			for weight, fits := range []bool{u.host == e.hostName, slices.Contains(names, u.item), slices.Contains(names, u.host), slices.Contains(names, u.name)} {
				if fits {
					score += 1 << weight
				}
			}
			if score > best {
				best, diags = score, mistake(s.traversal.SourceRange(), "Unusable output", "The %s of %s %s", u.name, owner(s.traversal, u), u.flaw)
			}
		}
	}
	return diags
}

func owner(traversal hcl.Traversal, u flawed) string {
	if traversal.RootName() == rootSelf {
		return "the check"
	}
	return journal.Key{Step: traversal.RootName() + "." + stepName(traversal, 1), Item: u.item, Host: u.host}.String()
}
