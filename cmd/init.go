package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/cmd/internal/draft"
	"github.com/belay-run/belay/internal/atomicfile"
	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/view"
)

func (a *app) initCommand() *cobra.Command {
	flags := runFlags{survey: true}
	var req draft.Request
	var output string
	var lookInside bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a first inventory, from what one Proxmox node knows",
		Long: `Write a commented inventory of a Proxmox cluster: its nodes, its guests with their
addresses, and the RKE2 clusters among them. What cannot be learnt is marked
UNKNOWN. Without --proxmox it writes a starter for you to fill in.

It changes nothing on any host, and never overwrites a file. Before it contacts
a guest it asks; away from a terminal, only --look-inside lets it.`,
		Example: `  belay init --proxmox pve1 --terraform ~/infra
  belay init --proxmox root@192.0.2.11 --look-inside --user ops`,
		Args: func(c *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(c, errors.New("init takes no argument; name a node with --proxmox HOST"))
			}
			for _, name := range []string{"terraform", "look-inside", "user", "jump"} {
				if c.Flags().Changed(name) && !c.Flags().Changed("proxmox") {
					return usageError(c, fmt.Errorf("--%s needs --proxmox HOST", name))
				}
			}
			return nil
		},
		RunE: func(c *cobra.Command, _ []string) error {
			if err := vacant(output); err != nil {
				return err
			} else if !c.Flags().Changed("proxmox") {
				return a.writeInventory(output, nil, "")
			} else if req.Terraform, err = rootModules(req.Terraform); err != nil {
				return err
			}
			if c.Flags().Changed("look-inside") {
				req.LookInside = &lookInside
			}
			var found *draft.Draft
			_, err := a.drive(c.Context(), &flags, func(ctx context.Context, env launch.Env) (_ launch.Result, err error) {
				req.Control = flags.control
				found, err = draft.Discover(ctx, env, req)
				return launch.Result{}, err
			})
			if errors.Is(err, draft.ErrNoAnswer) {
				a.complain(fmt.Errorf("%w, so no file was written; any other node will do too", err))
				return exitFailed
			} else if err != nil {
				return err
			}
			return a.writeInventory(output, found, flags.ssh.SSHConfig)
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.StringVar(&req.Proxmox, "proxmox", "", "any one node, as `[USER@]HOST[:PORT]`; the user is root by default")
	set.StringArrayVar(&req.Terraform, "terraform", nil, "the root module in this `FOLDER` made the guests; may be repeated")
	set.BoolVar(&lookInside, "look-inside", false, "read RKE2's files in the VMs without asking, or with =false do not")
	set.StringVar(&req.User, "user", "", "the login `NAME` on guests (default: each one's cloud-init user)")
	set.BoolVar(&req.Jump, "jump", false, "reach all other hosts through that node")
	set.StringVarP(&output, "output", "o", config.DefaultInventory, "the `FILE` to write")
	flags.addConnection(set)
	return command
}

// vacant fails unless a new file can be made at a path, so that no work is done in vain.
func vacant(path string) error {
	if path == "" || path == "-" {
		return errors.New("-o needs the name of a file")
	} else if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and init never overwrites a file; move it away, or name another with -o", path)
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return atomicfile.Try(path)
}

// rootModules returns each folder once, as an absolute path.
func rootModules(dirs []string) ([]string, error) {
	var roots []string
	for _, dir := range dirs {
		root, err := filepath.Abs(dir)
		if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
			return nil, fmt.Errorf("--terraform %q is no folder on this machine", dir)
		} else if !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// writeInventory writes a draft, or with none the starter, and says what to type next.
func (a *app) writeInventory(path string, found *draft.Draft, sshConfig string) error {
	text, summary := draft.Starter, new(draft.Draft).Summary()
	if found != nil {
		text, summary = found.Text(), found.Summary()
	}
	err := writeWhole(path, false, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	if err != nil {
		return cmp.Or(vacant(path), err) // which does not offer to replace it
	}
	flags := siteFlags(path, sshConfig)
	if path == config.DefaultInventory {
		flags = siteFlags("", sshConfig)
	}
	next := []string{"belay hosts" + flags, "belay triage" + flags}
	if a.json {
		printJSON(a, struct {
			Type string `json:"type"`
			File string `json:"file"`
			draft.Summary
			Next []string `json:"next"`
		}{"inventory", path, summary, next})
		return nil
	}
	style := styleOf(a.stdout)
	if found == nil {
		fmt.Fprint(a.stdout, style.Wrap("", "Wrote a starter to "+path+". Put your hosts in it, or see `belay init --help` to have them found."))
	} else {
		fmt.Fprint(a.stdout, "\n"+describeDraft(style, path, summary, found.Unasked))
	}
	fmt.Fprintf(a.stdout, "\n%s see whether each host can be reached, and then what is wrong.\n", style.Paint(view.Bold, "Next:"))
	fmt.Fprint(a.stdout, view.Style{}.Wrap("  ", strings.Join(next, "\n")))
	return nil
}

func describeDraft(style view.Style, path string, s draft.Summary, unasked bool) string {
	const most = 10
	text := style.Wrap("", fmt.Sprintf("Wrote %s. Hosts: %d, and %d more left out as comments. RKE2 clusters found: %s.",
		path, s.Hosts, s.LeftOut, cmp.Or(strings.Join(s.Clusters, ", "), "none")))
	if unasked {
		return text + style.Wrap("", fmt.Sprintf("No guest was contacted, so no RKE2 node is known as one. "+
			"Fill in what is marked %s, or remove the file and run init again with --look-inside.", draft.Mark))
	}
	for _, what := range s.Unknown[:min(len(s.Unknown), most)] {
		text += style.Wrap(style.Paint(view.Yellow, draft.Mark)+"  ", what)
	}
	if len(s.Unknown) > most {
		text += fmt.Sprintf("The file marks %d more.\n", len(s.Unknown)-most)
	}
	return text
}
