package cmd

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/view"
)

// entry is a runbook or a kind, as `list` shows it.
type entry struct {
	Type    string `json:"type"` // runbook, action or check
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the built-in runbooks and the kinds of step",
		Args:  arguments(0, 0, ""),
		RunE: func(*cobra.Command, []string) error {
			entries, err := a.entries()
			if err != nil {
				return err
			} else if a.json {
				for _, e := range entries {
					printJSON(a, e)
				}
				return nil
			}
			a.printEntries(entries, "runbook", "Runbooks")
			a.printEntries(entries, "action", "Kinds that change things (as checks, they only look)")
			a.printEntries(entries, "check", "Kinds that only look")
			fmt.Fprintln(a.stdout, "`belay describe NAME` says more of each.")
			return nil
		},
	}
}

func (a *app) entries() ([]entry, error) {
	var entries []entry
	loader := a.env().Loader()
	for _, name := range loader.BuiltinNames() {
		runbook, diags := loader.Runbook(name)
		if err := launch.Mistakes(loader, diags); err != nil {
			return nil, err
		}
		entries = append(entries, entry{"runbook", name, runbook.Description})
	}
	for _, kind := range slices.SortedFunc(slices.Values(a.kinds), func(a, b step.Kind) int { return cmp.Compare(a.Name, b.Name) }) {
		entries = append(entries, kindEntry(kind))
	}
	return entries, nil
}

func kindEntry(kind step.Kind) entry {
	if kind.Bind(kind.NewArgs()).Apply == nil {
		return entry{"check", kind.Name, kind.Summary}
	}
	return entry{"action", kind.Name, kind.Summary}
}

func (a *app) printEntries(entries []entry, ofType, title string) {
	width := 0
	for _, e := range entries {
		width = max(width, len(e.Name))
	}
	style := proseStyle(a.stdout)
	fmt.Fprintln(a.stdout, style.Paint(view.Bold, title))
	for _, e := range entries {
		if e.Type == ofType {
			fmt.Fprint(a.stdout, style.Wrap(fmt.Sprintf("  %-*s  ", width, e.Name), e.Summary))
		}
	}
	fmt.Fprintln(a.stdout)
}
