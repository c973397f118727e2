package cmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/view"
)

// description is all that there is to say of a kind or a runbook.
type description struct {
	entry
	Details   string              `json:"details,omitempty"`
	Arguments []config.Argument   `json:"arguments,omitempty"`
	Variables []config.Argument   `json:"variables,omitempty"`
	Blocks    []block             `json:"blocks,omitempty"`
	Outputs   []config.KindOutput `json:"outputs,omitempty"`
	Undoes    bool                `json:"undoes,omitempty"`
	Example   string              `json:"example,omitempty"`
}

// block is a step or a check of a runbook, under the name that --skip and --waive take.
type block struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

func (a *app) describeCommand() *cobra.Command {
	var source bool
	command := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a runbook's variables and steps, or a kind's arguments",
		Example: "  belay describe file\n  belay describe fix-dns --source >my-dns.hcl",
		Args:    arguments(1, 1, "say which runbook or kind; `belay list` lists them"),
		RunE: func(_ *cobra.Command, args []string) error {
			if i := slices.IndexFunc(a.kinds, func(k step.Kind) bool { return k.Name == args[0] }); i >= 0 && !source {
				a.printDescription(describeKind(a.kinds[i]))
				return nil
			}
			loader := a.env().Loader()
			runbook, diags := loader.Runbook(args[0])
			switch {
			case len(loader.Paths()) == 0 && !strings.ContainsAny(args[0], "./") && !source:
				return a.unknownName(args[0], loader.BuiltinNames())
			case diags.HasErrors():
				return launch.Mistakes(loader, diags)
			case source:
				fmt.Fprint(a.stdout, view.Harmless(a.secrets.Mask(string(loader.Text(runbook.Path)))))
			default:
				a.printDescription(describeRunbook(loader, runbook))
			}
			return nil
		},
	}
	command.Flags().BoolVar(&source, "source", false, "print the runbook's text, to read or to copy")
	return command
}

func (a *app) unknownName(name string, names []string) error {
	for _, kind := range a.kinds {
		names = append(names, kind.Name)
	}
	return fmt.Errorf("there is no kind or runbook %q. %s", name, strings.TrimSpace(config.Suggest(name, names)+" `belay list` lists them"))
}

func describeKind(kind step.Kind) description {
	return description{
		entry: kindEntry(kind), Details: kind.Details, Example: kind.Example,
		Arguments: config.Arguments(kind), Outputs: config.Outputs(kind), Undoes: kind.Bind(kind.NewArgs()).Undo != nil,
	}
}

func describeRunbook(loader *config.Loader, runbook *config.Runbook) description {
	d := description{entry: entry{"runbook", runbook.Name, runbook.Description}}
	for _, v := range runbook.Variables {
		variable := config.Argument{Name: v.Name, Type: config.TypeString(v.Type), Doc: v.Description, Required: v.Required(), Default: loader.DefaultText(v)}
		if v.Sensitive {
			variable.Type += ", sensitive"
		}
		d.Variables = append(d.Variables, variable)
	}
	for address, b := range runbook.Walk() {
		d.Blocks = append(d.Blocks, block{address, config.KindName(b)})
	}
	for _, output := range runbook.Outputs {
		d.Outputs = append(d.Outputs, config.KindOutput{Name: output.Name, Doc: output.Description})
	}
	return d
}

func (a *app) printDescription(d description) {
	if a.json {
		printJSON(a, d)
		return
	}
	p := page{style: proseStyle(a.stdout)}
	p.text.WriteString(p.style.Wrap(p.style.Paint(view.Bold, view.Harmless(d.Name))+"  ", d.Summary))
	if d.Details != "" {
		p.text.WriteString("\n" + p.style.Wrap("", d.Details))
	}
	if d.Undoes {
		p.text.WriteString("\nbelay rollback can undo it.\n")
	}
	for _, arg := range d.Arguments {
		p.item("Arguments", arg.Name, traits(arg), arg.Doc)
	}
	for _, variable := range d.Variables {
		p.item("Variables", variable.Name, traits(variable), variable.Doc)
	}
	for _, b := range d.Blocks {
		p.item("Steps and checks", b.Name, b.Kind, "")
	}
	for _, output := range d.Outputs {
		p.item("Outputs", output.Name, output.Type, output.Doc)
	}
	if d.Example != "" {
		p.heading("Example")
		p.text.WriteString(view.Style{}.Wrap("  ", d.Example))
	}
	fmt.Fprint(a.stdout, p.text.String())
}

// page lays out lists under headings, and leaves out a heading with nothing under it.
type page struct {
	style   view.Style
	text    strings.Builder
	section string
}

func (p *page) heading(section string) {
	if p.section != section {
		p.section = section
		p.text.WriteString("\n" + p.style.Paint(view.Bold, section) + "\n")
	}
}

func (p *page) item(section, name, traits, doc string) {
	p.heading(section)
	if traits != "" {
		traits = "(" + traits + ")"
	}
	p.text.WriteString(p.style.Wrap("  "+p.style.Paint(view.Cyan, view.Harmless(name))+" ", traits))
	if doc != "" {
		p.text.WriteString(p.style.Wrap("      ", doc))
	}
}

// traits returns an argument's type, and whether it is required or what it defaults to.
func traits(arg config.Argument) string {
	text := arg.Type
	if len(arg.OneOf) > 0 {
		text = strings.Join(arg.OneOf, " or ")
	}
	if arg.Required {
		text += ", required"
	} else if arg.Default != "" && arg.Default != "null" {
		text += ", default " + arg.Default
	}
	return text
}
