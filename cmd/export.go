package cmd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/export"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

func (a *app) exportCommand() *cobra.Command {
	var output string
	var force bool
	command := &cobra.Command{
		Use:   "export [RUN]",
		Short: "Pack a run into one file, for another machine",
		Long: `Pack a run, by default the latest, into one file that show, replay, report and
"run --from" open anywhere. It holds the journal, the notes and the runbook, and
no secret and no backup. It does hold the inventory's addresses and all that the
commands printed.`,
		Example: `  belay export k7qd -o incident.tar.gz
  belay show incident.tar.gz`,
		Args: arguments(0, 1, ""),
		RunE: func(_ *cobra.Command, args []string) error {
			store, id, err := a.storedRun(args)
			if err != nil {
				return err
			}
			return a.export(store, id, cmp.Or(output, "belay-"+id+".tar.gz"), force)
		},
	}
	command.Flags().SortFlags = false
	command.Flags().StringVarP(&output, "output", "o", "", "the `FILE` to write, or - for standard output (default belay-ID.tar.gz)")
	addForce(command.Flags(), &force)
	return command
}

// exported is what export prints with --json.
type exported struct {
	ID   string `json:"id"`
	File string `json:"file"`
}

func (a *app) export(store journal.Store, id, output string, force bool) error {
	cautions, err := exportCautions(store.Record(id))
	if err != nil {
		return err
	}
	pack := func(w io.Writer) error { return export.Write(w, store, id, version()) }
	switch {
	case output != "-":
		err = writeWhole(output, force, pack)
	case isTerminal(a.stdout):
		err = errors.New("an export is not for a terminal; name a file with -o, or use a pipe")
	default:
		err = pack(a.stdout)
	}
	if err != nil {
		return fmt.Errorf("run %s was not exported: %w", id, err)
	}
	if output != "-" {
		tell(a, exported{id, output}, fmt.Sprintf("Exported %s to %s.", nameRun(store.Summary(id)), output))
	}
	fmt.Fprint(a.stderr, proseStyle(a.stderr).Wrap("", strings.Join(cautions, "\n")))
	return nil
}

// exportCautions returns what to know before passing a run on: belay can only keep out the
// secrets that it was told of.
func exportCautions(record journal.Record) ([]string, error) {
	values := map[string]bool{}
	extent, err := record.Read(func(e journal.Event) {
		switch body := e.Body.(type) {
		case *journal.Input:
			if !body.Unset && !isMask(string(body.Value)) {
				values[fmt.Sprintf("%s(%q)", body.Function, body.Argument)] = true
			}
		case *journal.Setup:
			var site inventory.Inventory
			_ = json.Unmarshal(body.Inventory, &site) // what cannot be decoded goes unnamed
			for _, host := range site.Hosts {
				for name, value := range host.Vars {
					if value.Type() != cty.String || value.IsNull() || !isMask(value.AsString()) {
						values["host.vars."+name] = true
					}
				}
			}
		}
	})
	cautions := []string{"Secrets are masked, and backups are left out. It does hold addresses, user names, paths, and what the commands printed."}
	if len(values) > 0 {
		cautions = append(cautions, "It also holds the values of "+strings.Join(slices.Sorted(maps.Keys(values)), ", ")+".")
	}
	if record.Summary().Status == journal.RunRunning {
		cautions = append(cautions, "The run is still going, so this is its record so far.")
	}
	if len(extent.Damage) > 0 {
		cautions = append(cautions, fmt.Sprintf("The journal goes as it is: %v.", extent.Damage[0]))
	}
	return cautions, err
}

// isMask reports whether text is one mask and nothing else.
func isMask(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, secret.MaskStart) && strings.IndexByte(text, ']') == len(text)-1
}
