package terraform

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/tfconfig"
)

// place is where a guest is.
type place struct {
	Node  string            `json:"node"`
	Disks map[string]string `json:"disks,omitempty"` // storage by key
}

func placeOf(guest tf.Guest) place { return place{guest.Node, guest.Storage()} }

// shift is a change of place. Both ends have just the disks that move.
type shift struct {
	From place `json:"from"`
	To   place `json:"to"`
}

// between returns how a guest at from must shift to be at to, or nil if it need not.
func between(from, to place) *shift {
	s := &shift{place{from.Node, map[string]string{}}, place{to.Node, map[string]string{}}}
	for key, storage := range to.Disks {
		if old, known := from.Disks[key]; known && old != storage {
			s.From.Disks[key], s.To.Disks[key] = old, storage
		}
	}
	if from.Node == to.Node && len(s.To.Disks) == 0 {
		return nil
	}
	return s
}

// covers reports whether a guest is at either end of the shift.
func (s shift) covers(now place) bool {
	return between(now, s.From) == nil || between(now, s.To) == nil
}

func (s shift) String() string {
	var parts []string
	if s.From.Node != s.To.Node {
		parts = append(parts, fmt.Sprintf("node %s → %s", s.From.Node, s.To.Node))
	}
	for _, key := range slices.Sorted(maps.Keys(s.To.Disks)) {
		parts = append(parts, fmt.Sprintf("%s %s → %s", key, s.From.Disks[key], s.To.Disks[key]))
	}
	return strings.Join(parts, ", ")
}

type placementPlan struct {
	Address tf.Address        `json:"address"`
	VMID    int               `json:"vmid"`
	Splices []tfconfig.Splice `json:"splices,omitempty"`
	Config  *shift            `json:"config,omitempty"`
	State   *shift            `json:"state,omitempty"`
}

// situation is a guest as the state and the configuration have it.
type situation struct {
	root   tf.Root
	stored tf.Guest

	config     *tfconfig.Config // nil if it is to be left alone
	inConfig   bool
	configured tf.Guest
	resource   tfconfig.Resource
}

func survey(ctx context.Context, r step.Reader, args tf.Args, vmid int, withConfig bool) (s situation, err error) {
	if s.root, err = args.Open(ctx, r); err != nil {
		return s, err
	}
	state, err := s.root.Pull(ctx)
	if err != nil {
		return s, err
	}
	var managed bool
	if s.stored, managed, err = state.Guest(vmid); err != nil {
		return s, err
	} else if !managed {
		return s, &step.Problem{
			Reason: fmt.Sprintf("the state of %s has no guest with the VMID %d", s.root, vmid),
			Fix:    "Check the VMID, the folder and the workspace.",
		}
	}
	if withConfig {
		if s.config, err = s.root.Config(ctx); err == nil {
			s.configured, s.resource, s.inConfig = tf.Configured(s.config, s.stored)
		}
	}
	return s, err
}

// reach returns what it takes for the guest to be at inConfig in the configuration, unless that is
// left alone, and at inState in the state.
func (s situation) reach(ctx context.Context, inConfig *place, inState place) (placementFinding, error) {
	var found placementFinding
	address := s.stored.Address
	found.Outputs.Address, found.Summary = address.String(), fmt.Sprintf("%s is on %s", address, s.stored.Node)
	found.Plan = placementPlan{Address: address, VMID: s.stored.VMID, State: between(placeOf(s.stored), inState)}
	if s.config != nil && inConfig != nil {
		if err := s.rewrite(ctx, &found, *inConfig); err != nil {
			return found, err
		}
	}
	if found.Plan.State != nil {
		found.Change("record in the state of %s, for %s: %s", s.root, address, found.Plan.State)
	}
	if s.stored.Tainted {
		found.Warn("%s is tainted, so the next apply replaces it wherever it is", address)
	}
	return found, nil
}

// rewrite adds the edits of the configuration, or why there can be none.
func (s situation) rewrite(ctx context.Context, found *placementFinding, to place) error {
	if !s.inConfig {
		found.Refuse(fmt.Sprintf("%s is in the state, but belay does not find it in the configuration of %s", s.stored.Address, s.root),
			"Give var_files if it depends on them, run init if its module is missing, and apply any moved blocks. "+
				"Or change the configuration yourself, and set config_done = true.")
		return nil
	}
	wants := s.wants(found, to)
	if len(wants) == 0 {
		return nil
	}
	others, err := s.root.OtherWorkspaces(ctx)
	if err != nil {
		return err
	}
	splices, problems := s.config.Rewrite(s.resource.Address, wants, others)
	ignored := func(want tfconfig.Want) bool {
		argument, _, _ := strings.Cut(want.Path, "[")
		return slices.Contains(s.resource.Ignored, "all") || slices.Contains(s.resource.Ignored, argument)
	}
	if problems != nil && !slices.ContainsFunc(wants, func(want tfconfig.Want) bool { return !ignored(want) }) {
		found.Warn("the configuration stays, as ignore_changes covers it, and a rebuild would land where it says: %s", problems[0].Reason)
		return nil
	}
	if found.Refusals = append(found.Refusals, problems...); problems != nil {
		return nil
	}
	found.Plan.Splices, found.Plan.Config = splices, between(placeOf(s.configured), to)
	for _, splice := range splices {
		found.Changes = append(found.Changes, step.Change{Summary: "edit " + splice.Place, Diff: splice.Diff})
	}
	for _, file := range found.Plan.files() {
		found.Warn("commit %s afterwards: an apply from a copy without the change would move or replace the guest", file)
		result, err := s.root.Reader.Query(ctx, step.Sh(`test -w "$1" && test -w "$2"`, file, path.Dir(file)))
		if err != nil {
			return err
		} else if result.ExitCode != 0 {
			found.Refuse(file+" or its folder cannot be written", "Run this as somebody who may.")
		}
	}
	return nil
}

// wants returns the arguments that must change.
func (s situation) wants(found *placementFinding, to place) []tfconfig.Want {
	var wants []tfconfig.Want
	switch nodes := s.configured.Nodes; {
	case nodes != nil && !slices.Contains(nodes, to.Node):
		found.Refuse(fmt.Sprintf("target_nodes of %s does not list %s", s.stored.Address, to.Node),
			fmt.Sprintf("At %s, add %q to target_nodes. Then run this again.", s.resource.Place, to.Node))
	case nodes == nil && s.configured.Node != to.Node:
		wants = append(wants, tfconfig.Want{Path: s.stored.NodeAttribute(), Value: to.Node})
	}
	written := tfconfig.Flatten(s.resource.Arguments)
	for _, key := range slices.Sorted(maps.Keys(to.Disks)) {
		storage := to.Disks[key]
		stored, inState := s.stored.Disks[key]
		moved := inState && stored.Storage != storage
		disk, inConfig := s.configured.Disks[key]
		_, spelled := tfconfig.Text(written[disk.Path.InConfig()])
		switch {
		case !inConfig && moved:
			found.Warn("belay finds no storage for %s in the configuration of %s, so only the state learns of its move", key, s.stored.Address)
		case inConfig && disk.Storage != storage && (moved || spelled):
			wants = append(wants, tfconfig.Want{Path: disk.Path.InConfig(), Value: storage})
		}
	}
	return wants
}

func (p placementPlan) files() []string {
	var files []string
	for _, splice := range p.Splices {
		files = append(files, splice.Path)
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// apply changes the configuration first, since that is what keeps an apply from doing harm.
func (p placementPlan) apply(ctx context.Context, w step.Writer, args tf.Args) (placementOutputs, error) {
	outputs := placementOutputs{Address: p.Address.String(), Files: p.files()}
	root, err := args.Open(ctx, w)
	if err != nil {
		return outputs, err
	}
	for _, file := range outputs.Files {
		if err := p.edit(ctx, root.Writer(w), file); err != nil {
			return outputs, err
		}
	}
	if p.State == nil {
		return outputs, nil
	}
	outputs.Backup, err = root.Edit(ctx, w, p.Address, func(instance *tf.Instance) error {
		guest, _ := tf.AsGuest(*instance)
		if guest.VMID != p.VMID {
			return fmt.Errorf("%s has become the guest %d since it was inspected", p.Address, guest.VMID)
		}
		return guest.Place(&instance.Attributes, p.State.To.Node, p.State.To.Disks)
	})
	return outputs, err
}

// copyScript copies the file $1 into the folder $2, under a name that no other copy has.
const copyScript = `umask 077
n=1
while [ -e "$2/$n-${1##*/}" ]; do n=$((n + 1)); done
cat -- "$1" >"$2/$n-${1##*/}" && printf '%s is backed up in %s\n' "$1" "$2/$n-${1##*/}"`

func (p placementPlan) edit(ctx context.Context, w step.Writer, file string) error {
	keep, err := w.Keep(ctx)
	if err != nil {
		return err
	}
	backup := step.Sh(copyScript, file, keep)
	backup.Show = true
	if _, err := must.Ensure(ctx, w, "back up "+file, backup); err != nil {
		return err
	}
	over, err := w.Stat(ctx, step.FileRef{Path: file, Secret: true})
	if err != nil {
		return err
	}
	now, err := tfconfig.OnHost(ctx, w).Read(file)
	if err != nil {
		return err
	}
	text, ok := tfconfig.Apply(now.Text, slices.DeleteFunc(slices.Clone(p.Splices), func(s tfconfig.Splice) bool { return s.Path != file }))
	if !ok {
		return &step.Problem{Reason: file + " has changed since it was inspected", Fix: "Resume the run, and the step looks again."}
	}
	return w.WriteFile(ctx, "edit "+file, step.FileWrite{Path: file, Content: text, Over: &over, Secret: true})
}
