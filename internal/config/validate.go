package config

import (
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Validate finds every mistake in a runbook that can be found without running it.
//
// Each block is judged twice. First with all variables, hosts and items unknown, which finds
// what is wrong whatever they are. Then, unless the block is sure to be skipped, with what is
// known of them, which finds a host that lacks a variable or a value that a kind cannot take.
func (w *World) Validate(rb *Runbook, vars map[string]cty.Value) hcl.Diagnostics {
	v := &validator{world: w, shaped: map[*Runbook]bool{}, settled: map[*Call]bool{}}
	v.shape(rb)
	scope := w.NewScope(rb, vars)
	scope.offline = true
	v.runbook(scope, nil)
	if v.diags = append(v.diags, w.past...); len(v.diags) == 0 {
		return v.selection.mistake(w, rb)
	}
	return Tidy(v.diags)
}

// maxMistakes stops a walk that would say the same of a thousand hosts.
const maxMistakes = 2000

type validator struct {
	world  *World
	diags  hcl.Diagnostics
	shaped map[*Runbook]bool
	// settled holds the calls of the block at hand that no other host or item can find fault with.
	settled map[*Call]bool
	// abstract is set during the first judgement.
	abstract  bool
	selection selection
	entered   int
}

// note keeps the mistakes of an evaluation, and reports whether it gave a value.
func (v *validator) note(err error) bool {
	v.diags = append(v.diags, Diagnostics(err)...)
	return err == nil
}

// shape is the first judgement of a runbook.
func (v *validator) shape(rb *Runbook) {
	if v.shaped[rb] {
		return
	}
	v.shaped[rb] = true
	vars := map[string]cty.Value{}
	for _, variable := range rb.Variables {
		vars[variable.Name] = cty.UnknownVal(variable.Type.WithoutOptionalAttributesDeep())
		if !variable.Required() {
			source, _, diags := (&World{Loader: v.world.Loader}).choose(rb, variable, nil)
			if v.diags = append(v.diags, diags...); diags == nil {
				_, diags = v.world.accept(variable, source)
				v.diags = append(v.diags, diags...)
			}
		}
	}
	scope := v.world.NewScope(rb, vars)
	scope.offline = true

	was := v.abstract
	v.abstract = true
	v.runbook(scope, nil)
	v.abstract = was

	anywhere := scope.atEnd()
	anywhere.host, anywhere.each, anywhere.self = unknownHost, cty.DynamicVal, cty.DynamicVal
	e := &evaluation{Scope: anywhere} // one for all, or a chain of them would be walked from each link
	for _, name := range sortedKeys(rb.locals) {
		_, diags := e.local(name, rb.locals[name].NameRange)
		v.diags = append(v.diags, diags...)
	}
}

// runbook judges a runbook whose blocks inherit the given subjects, which may be none.
func (v *validator) runbook(s *Scope, inherited []*Scope) {
	for _, guard := range s.runbook.Guards {
		v.block(s, guard, nil)
	}
	for _, block := range s.runbook.Blocks {
		v.block(s, block, inherited)
	}
	_, err := s.Outputs()
	v.note(err)
}

// block judges a block. inherited holds a scope for each subject of the group around it.
func (v *validator) block(s *Scope, block Block, inherited []*Scope) {
	h := block.Header()
	if len(v.diags) > maxMistakes || v.world.past != nil {
		return
	}
	s = s.At(h)
	if s.WhenIsFixed(h) && !v.runs(s, h) {
		return
	}
	_, err := s.Flow(h)
	v.note(err)

	var lanes []*Scope
	if s.ItemsDependOnHost(h) {
		for _, withHost := range v.subjects(s, block, inherited) {
			lanes = append(lanes, v.items(withHost, h)...)
		}
	} else {
		for _, withItem := range v.items(s, h) {
			lanes = append(lanes, v.subjects(withItem, block, inherited)...)
		}
	}
	if !v.abstract {
		v.selection.count(block, len(lanes))
	}
	var live []*Scope
	for _, lane := range lanes {
		if runs, err := lane.When(h); !v.note(err) {
			live = append(live, lane.withUnknownHost()) // it may be skipped just where it would not fit
		} else if runs || v.abstract {
			live = append(live, lane)
		}
	}
	live = v.usable(s, block, live, inherited != nil)
	if group, ok := block.(*Group); ok && len(live) > 0 {
		for _, inner := range group.Blocks {
			v.block(s, inner, live)
		}
	}
	if _, includes := block.(*Include); !includes && h.uses&(usesHost|usesEach) == 0 {
		live = live[:min(len(live), 1)]
	}
	clear(v.settled)
	for _, lane := range live {
		v.lane(lane, block, h.HasSubject() || inherited != nil)
	}
	if inherited == nil && !v.abstract {
		v.foresee(s, block)
	}
}

// foresee records the hosts on which a block will have results, where that is certain, so that
// a reference that cannot tell which of them it means is found now.
func (v *validator) foresee(s *Scope, block Block) {
	h := block.Header()
	if _, isGroup := block.(*Group); isGroup || !h.HasSubject() || h.Repeats() {
		return
	}
	if subjects, err := s.Subjects(h); err == nil && !subjects.Any {
		for _, host := range v.world.Narrow(subjects) {
			s.Record(block, Result{Host: host})
		}
	}
}

// runs reports whether the block may run. For the first judgement every block may.
func (v *validator) runs(s *Scope, h *Head) bool {
	runs, err := s.When(h)
	return !v.note(err) || runs || v.abstract
}

func (s Scope) withUnknownHost() *Scope {
	s.hostName, s.host = "", unknownHost
	return &s
}

func (v *validator) items(s *Scope, h *Head) []*Scope {
	if !h.Repeats() {
		return []*Scope{s}
	}
	items, err := s.Items(h)
	if !v.note(err) || v.abstract {
		unknown := *s
		unknown.each = cty.ObjectVal(map[string]cty.Value{"key": cty.UnknownVal(cty.String), "value": cty.DynamicVal})
		return []*Scope{&unknown}
	}
	scopes := make([]*Scope, len(items))
	for i, item := range items {
		scopes[i] = s.WithItem(item)
	}
	return scopes
}

// subjects returns a scope for each host that the block may run on.
func (v *validator) subjects(s *Scope, block Block, inherited []*Scope) []*Scope {
	h := block.Header()
	outer := []*Scope{s}
	if inherited != nil {
		outer = nil
		for _, subject := range inherited {
			scope := *s
			scope.hostName, scope.host = subject.hostName, subject.host
			outer = append(outer, &scope)
		}
		if !h.HasSubject() {
			return outer
		} else if !s.SubjectsDependOnHost(h) {
			outer = outer[:1]
		}
	}
	var scopes []*Scope
	for _, scope := range outer {
		subjects, err := v.named(scope, block)
		if !v.abstract {
			v.selection.add(v.world, block, subjects, err == nil)
		}
		if !v.note(err) || v.abstract {
			scopes = append(scopes, s.withUnknownHost())
			continue
		}
		for _, name := range v.world.Narrow(subjects) {
			scopes = append(scopes, s.WithHost(name))
		}
	}
	return scopes
}

func (v *validator) named(s *Scope, block Block) (Subjects, error) {
	if block.Header().HasSubject() {
		subjects, err := s.Subjects(block.Header())
		if err == nil && !isGuard(block) {
			subjects.Hosts, err = v.candidates(s, block.Header(), subjects.Hosts)
		}
		return subjects, err
	}
	subjects, err := s.DefaultSubjects(block, "")
	if err != nil && (v.abstract || isGuard(block)) {
		return subjects, ErrNotKnownYet // the subject of the step at hand may decide
	}
	return subjects, err
}

// candidates is [Scope.Candidates], as far as the cluster that the block will work on is known.
func (v *validator) candidates(s *Scope, h *Head, hosts []string) ([]string, error) {
	if !v.world.Starting || v.abstract || s.hostName == "" && s.host.Type() != cty.NilType {
		return hosts, nil
	}
	return s.Candidates(h, hosts, v.world.Inventory.ClusterOf(s.hostName))
}

// lane judges what a block does on one host.
func (v *validator) lane(s *Scope, block Block, hasSubject bool) {
	_, err := s.Options(block.Header())
	v.note(err)
	switch block := block.(type) {
	case *Step:
		v.call(s, &block.Call)
		v.checks(s, block.Checks)
	case *Check:
		v.call(s, &block.Call)
		v.verdict(s, block)
	case *Include:
		v.checks(s, block.Checks)
		v.include(s, block, hasSubject)
	}
}

func (v *validator) call(s *Scope, call *Call) {
	if !call.unknown && !v.settled[call] {
		_, err := s.Task(call)
		v.note(err)
		v.settled[call] = !s.runbook.mistakesVary(call)
	}
}

func (v *validator) verdict(s *Scope, check *Check) {
	if check.condition == nil && len(check.advice) == 0 {
		return
	}
	withSelf := *s
	withSelf.self = cty.DynamicVal
	if outputs, ok := UnknownOutputs(check); ok {
		withSelf.self = cty.ObjectVal(outputs)
	}
	_, err := withSelf.Judge(check)
	v.note(err)
	_, err = withSelf.Advice(check)
	v.note(err)
}

// checks judges the checks around a step, in which host stays the step's subject.
func (v *validator) checks(s *Scope, checks Checks) {
	for _, list := range [][]*Check{checks.Before, checks.After} {
		for _, check := range list {
			if s := s.At(&check.Head); v.runs(s, &check.Head) {
				if check.HasSubject() {
					_, err := v.named(s, check)
					v.note(err)
				}
				v.lane(s, check, true)
			}
		}
	}
}

func (v *validator) include(s *Scope, include *Include, hasSubject bool) {
	if include.Runbook == nil {
		return
	}
	if v.entered++; v.entered > maxEntered {
		v.world.past = mistake(include.Range, "Too many included runbooks", "The limit is %d, counted for each host and item.", maxEntered)
		v.note(v.world.past)
		return
	}
	v.shape(include.Runbook)
	inner, err := s.Enter(include)
	if v.note(err); v.abstract || inner == nil || errors.Is(err, ErrNotKnownYet) {
		if !v.abstract {
			v.selection.used, v.selection.busy = true, true // its blocks may have hosts
		}
		return
	}
	var inherited []*Scope
	if hasSubject {
		inherited = []*Scope{s}
	}
	v.runbook(inner, inherited)
}
