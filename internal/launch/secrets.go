package launch

import (
	"errors"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/secret"
)

// A secret is taken again from where it came, and never from the record. It goes back into an event
// only where the event says that it was cut out, and only if it is the value that the run had.

// restorer puts secrets back into a run's events.
type restorer func(journal.Event) journal.Event

func (f *fingerprints) restorer(secrets *secret.Set) restorer {
	refused := map[string]bool{} // as each comparison is slow
	return func(e journal.Event) journal.Event {
		return e.Restore(func(name string) (string, bool) {
			value, known := secrets.Named(name)
			if !known || refused[name] {
				return "", false
			}
			stored, same := f.compare(name, value)
			refused[name] = !same
			return value, same && e.Seq >= stored.Since
		})
	}
}

// restoreForReplay takes the secrets as they are given, or their stand-ins.
func (e Env) restoreForReplay(event journal.Event) journal.Event {
	return event.GuessCuts().Restore(e.Secrets.Named)
}

// knowSudoPassword names that secret, as it may well be a word in a path or a file.
func (e Env) knowSudoPassword() {
	e.Secrets.AddNamed("env."+remote.SudoPasswordVariable, os.Getenv(remote.SudoPasswordVariable))
}

func variablePrint(name string) string { return "variable " + name }

func inputPrint(input journal.Input) string { return input.Function + " " + string(input.Argument) }

// keepVariables stores the fingerprints of the secret variables.
func (p *process) keepVariables() error {
	var err error
	for name, value := range p.bound.Values {
		if p.prepared.world.HoldsSecret(value) {
			err = errors.Join(err, p.prints.keep(variablePrint(name), config.Plain(value), chosenRounds, 1))
		}
	}
	return err
}

// keepCuts stores the fingerprints of what was taken out of an event. One that cannot be stored is
// not put back, which is safe.
func (p *process) keepCuts(e journal.Event) {
	for _, cut := range e.Cuts {
		if value, ok := p.env.Secrets.Named(cut.Secret); ok {
			_ = p.prints.keep(cut.Secret, value, chosenRounds, e.Seq)
		}
	}
	if input, ok := e.Body.(*journal.Input); ok && e.Masked {
		if now, err := p.prepared.world.Inputs.Read(*input); err == nil {
			_ = p.prints.keep(inputPrint(*input), now, chosenRounds, e.Seq)
		}
	}
}

// secretOutputs implements [engine.SecretOutputs].
type secretOutputs struct {
	prints  *fingerprints
	renewed []string
}

func (s secretOutputs) Keep(key journal.Key, outputs []byte) error {
	return s.prints.keep("step "+key.String(), string(outputs), printedRounds, 0)
}

func (s secretOutputs) Same(key journal.Key, outputs []byte) bool {
	if slices.Contains(s.renewed, key.Step) {
		return s.Keep(key, outputs) == nil
	}
	return !s.prints.differs("step "+key.String(), string(outputs))
}

// sameSecrets refuses a secret that is not what the run had, unless the operator says that it is new.
func sameSecrets(p *prepared, r *recorded, prints *fingerprints, renewed []string) error {
	var diags hcl.Diagnostics
	compare := func(name, printName, value string) {
		stored, same := prints.compare(printName, value)
		switch differs := stored.Sum != "" && !same; {
		case stored.Since > 0 && same, differs && slices.Contains(renewed, name):
			p.world.Secrets.Lose()
			p.notices = append(p.notices, "the earlier value of "+name+" cannot be masked, so what commands print is hidden")
		case differs:
			diags = append(diags, flagMistake("secret", "%s is not the value that the run had. Give that value, "+
				"or if the secret has changed, add --new-secret %s.", name, step.Quote(name)))
		}
	}
	for _, v := range p.runbook.Variables {
		compare(v.Name, variablePrint(v.Name), config.Plain(p.bound.Values[v.Name]))
		if _, known := prints.byName[variablePrint(v.Name)]; !known && r.hadSecret(v.Name) {
			p.notices = append(p.notices, "the run has no fingerprint of "+v.Name+", so belay cannot tell whether this is the value that it had")
		}
	}
	for _, event := range r.inputs {
		if input := *event.Body.(*journal.Input); event.Masked {
			if now, err := p.world.Inputs.Read(input); err == nil { // otherwise its use fails
				compare(string(input.Argument), inputPrint(input), now)
			}
		}
	}
	return Mistakes(p.world.Loader, diags)
}
