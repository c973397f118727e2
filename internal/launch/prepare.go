package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/prompt"
)

// prepared is a runbook with all that it needs, found free of mistakes.
type prepared struct {
	world   *config.World
	runbook *config.Runbook
	bound   config.Bound
	limit   []string
	// workDir is where commands on local run: the folder in which the run began.
	workDir string
	// notices are for the operator, once the run has a journal.
	notices []string
	// inherited are the inputs that were taken from a record.
	inherited []journal.Input
}

func (p *prepared) inherit(input journal.Input) {
	p.world.Inputs.Preset(input)
	p.inherited = append(p.inherited, input)
}

// Validate finds the mistakes in a runbook without running it. Variables that have no value, and
// with no inventory all hosts, are taken to be unknown.
func (e Env) Validate(sources Sources) error {
	world := &config.World{Loader: e.Loader()}
	given, rb, diags := read(world, sources)
	if world.Inventory != nil && world.Inventory.Path == "" {
		world.Inventory = nil
	}
	if rb != nil {
		diags = append(diags, world.AdmitHostVars()...)
		bound, more := world.Bind(rb, given)
		diags = slices.Concat(diags, more, world.Validate(rb, bound.Values))
	}
	return Mistakes(world.Loader, diags)
}

// read loads the operator's files, and goes on after mistakes to find them all.
func read(world *config.World, sources Sources) (map[string]config.Given, *config.Runbook, hcl.Diagnostics) {
	var diags hcl.Diagnostics
	world.Inventory, diags = world.Loader.Inventory(sources.Inventory)
	given, more := world.Given(sources.VarFiles, sources.Vars)
	rb, yetMore := world.Runbook(sources.Runbook)
	return given, rb, slices.Concat(diags, more, yetMore)
}

// prepare binds the variables and validates. It asks for missing values only once all else is
// right, so that nobody types a password to be told of a typing mistake.
func (e Env) prepare(ctx context.Context, p *prepared, given map[string]config.Given, diags hcl.Diagnostics) error {
	world := p.world
	if p.runbook == nil {
		return Mistakes(world.Loader, diags)
	}
	diags = slices.Concat(diags, p.narrow(), world.AdmitHostVars())
	for {
		var more hcl.Diagnostics
		p.bound, more = world.Bind(p.runbook, given)
		diags = slices.Concat(diags, more, world.Validate(p.runbook, p.bound.Values))
		if len(p.bound.Missing) == 0 {
			return Mistakes(world.Loader, diags)
		}
		_, nobody := e.Person.(prompt.Nobody)
		for _, v := range p.bound.Missing {
			if nobody {
				diags = append(diags, v.MissingError()...)
			} else if !diags.HasErrors() {
				text, err := e.Person.Ask(ctx, questionFor(v))
				if errors.Is(err, prompt.ErrNobody) {
					diags = append(diags, v.MissingError()...)
				} else if err != nil {
					return err
				}
				given[v.Name] = config.Given{From: config.FromPrompt, Typed: text}
			}
		}
		if diags.HasErrors() {
			return Mistakes(world.Loader, diags)
		}
	}
}

func questionFor(v *config.Variable) prompt.Question {
	text := v.Name + ":"
	if v.Type != cty.String && v.Type != cty.DynamicPseudoType {
		text = fmt.Sprintf("%s (%s):", v.Name, config.TypeString(v.Type))
	}
	return prompt.Question{Context: v.Description, Text: text, Hidden: v.Sensitive}
}
