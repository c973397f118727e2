package config

import (
	"fmt"
	"reflect"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
)

// Flow is what a block says about its place in the run. It is the same for all its hosts.
type Flow struct {
	Batch     *int   `arg:"batch"`
	Always    bool   `arg:"always"`
	OnFailure string `arg:"on_failure" oneof:"stop continue"`
}

// Validate implements [step.Validator].
func (f Flow) Validate() []step.Mistake {
	if f.Batch != nil && *f.Batch < 1 {
		return []step.Mistake{{Arg: "batch", Reason: "A batch holds at least 1 host. Leave batch out for all at once."}}
	}
	return nil
}

// BatchSize returns how many of so many hosts are worked on at a time.
func (f Flow) BatchSize(hosts int) int {
	if f.Batch == nil {
		return max(hosts, 1)
	}
	return *f.Batch
}

// Continues reports whether the run goes on without a host on which the block failed.
func (f Flow) Continues() bool { return f.OnFailure == "continue" }

// Options are what a step or a check says about its work on one host.
type Options struct {
	Description string        `arg:"description"`
	Via         string        `arg:"via"`
	Sudo        *bool         `arg:"sudo"`
	Timeout     time.Duration `arg:"timeout"`

	// Of steps only. Confirm is "true", "false" or a question.
	Retries int    `arg:"retries"`
	Confirm string `arg:"confirm"`

	// Of groups only: what is unsafe from the group's first change until its end.
	Danger string `arg:"danger"`

	// Of checks only.
	Wait     time.Duration `arg:"wait"`
	Expect   string        `arg:"expect" oneof:"satisfied possible"`
	Severity string        `arg:"severity" oneof:"info warning error"`
}

// Validate implements [step.Validator].
func (o Options) Validate() []step.Mistake {
	if o.Retries < 0 || o.Retries > maxRetries {
		return []step.Mistake{{Arg: "retries", Reason: fmt.Sprintf("Give a number from 0 to %d.", maxRetries)}}
	}
	return nil
}

// Confirmation reports whether the step asks first, and with what words of its own.
func (o Options) Confirmation() (question string, asks bool) {
	switch o.Confirm {
	case "", "false":
		return "", false
	case "true":
		return "", true
	}
	return o.Confirm, true
}

// ExpectsPossible reports whether a check holds as long as its kind would not refuse.
func (o Options) ExpectsPossible() bool { return o.Expect == "possible" }

// Advice is what a check tells the operator when it does not hold.
type Advice struct {
	Message string `arg:"message"`
	Fix     string `arg:"fix"`
}

// Flow evaluates a block's flow.
func (s *Scope) Flow(h *Head) (Flow, error) { return bindAll(s, Flow{}, h.flow, h.Range) }

// Options evaluates a block's options.
func (s *Scope) Options(h *Head) (Options, error) {
	options, err := bindAll(s, Options{Severity: journal.SeverityError}, h.options, h.Range)
	if inv := s.world.Inventory; inv != nil && options.Via != "" {
		if _, known := inv.Host(options.Via); !known {
			return options, append(Diagnostics(err), s.unknownHost(options.Via, h.options["via"].Expr.Range())...)
		}
	}
	return options, err
}

// Advice evaluates a check's message and fix.
func (s *Scope) Advice(c *Check) (Advice, error) { return bindAll(s, Advice{}, c.advice, c.Range) }

func bindAll[T any](s *Scope, settings T, attrs hclsyntax.Attributes, block hcl.Range) (T, error) {
	if len(attrs) == 0 {
		return settings, nil
	}
	err := s.bind(reflect.ValueOf(&settings).Elem(), attrs, block).err()
	return settings, err
}

// When reports whether a block is to run.
func (s *Scope) When(h *Head) (bool, error) { return s.truth(h.when) }

// WhenIsFixed reports whether When has the same answer for every host and item of the block.
func (s *Scope) WhenIsFixed(h *Head) bool {
	return !s.refersTo(h.when, usesHost|usesEach|usesOwnResult)
}

// Verdict is a check's condition, judged.
type Verdict struct {
	Holds          bool
	Expected, Seen string // the condition as written, and the values that it was judged on
}

// Judge evaluates a check's condition. The scope must hold self.
func (s *Scope) Judge(c *Check) (Verdict, error) {
	holds, err := s.truth(c.condition)
	if err != nil || holds {
		return Verdict{Holds: holds}, err
	}
	return Verdict{Expected: s.source(c.condition.Expr.Range()), Seen: s.seen(c.condition.Expr)}, nil
}

// SecretCondition returns a check's condition as it is written if it refers to a secret, and
// otherwise "".
func (s *Scope) SecretCondition(c *Check) string {
	if c.condition == nil {
		return ""
	}
	for _, value := range s.references(c.condition.Expr) {
		if value.ContainsMarked() {
			return s.source(c.condition.Expr.Range())
		}
	}
	return ""
}

// truth evaluates a condition, which is true if it is absent. A null is a mistake, not false.
func (s *Scope) truth(attr *hclsyntax.Attribute) (bool, error) {
	if attr == nil {
		return true, nil
	}
	holds := false
	arg := Argument{Name: attr.Name, Required: true, goType: reflect.TypeFor[bool]()}
	_, _, err := s.argument(arg, attr, reflect.ValueOf(&holds).Elem())
	return holds, err
}

// seen lists the values that expr refers to.
func (s *Scope) seen(expr hclsyntax.Expression) string {
	var text string
	listed := map[string]bool{}
	for at, value := range s.references(expr) {
		if name := s.source(at); !listed[name] {
			listed[name] = true
			text += fmt.Sprintf("\n%s = %s", name, Show(value))
		}
	}
	return text[min(1, len(text)):]
}

// Outputs evaluates the outputs of the scope's runbook.
func (s *Scope) Outputs() (map[string]cty.Value, error) {
	values := map[string]cty.Value{}
	var all hcl.Diagnostics
	for _, output := range s.runbook.Outputs {
		value, diags := s.atEnd().evaluate(output.value)
		if all = append(all, diags...); diags.HasErrors() {
			continue
		}
		if output.Sensitive {
			value = value.Mark(sensitiveMark)
			s.world.conceal(value)
		}
		values[output.Name] = value
	}
	return values, outcome(all, true)
}
