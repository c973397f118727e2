// Package repair builds a plan out of file edits and commands, in the order in which they are
// to be made, together with the report that describes it.
package repair

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/survey"
)

// Action is one edit or one command. Its name is unique in its plan.
type Action struct {
	Name    string        `json:"name"`
	Edit    *edit.Edit    `json:"edit,omitempty"`
	Command *step.Command `json:"command,omitempty"`
}

// CommandFailed is the error of a command that ran to its end and failed. Unlike other errors
// it is on the record, and so comes again when an Apply is entered again.
type CommandFailed struct{ *step.Problem }

func (e CommandFailed) Unwrap() error { return e.Problem }

// Apply carries out the action.
func (a Action) Apply(ctx context.Context, w step.Writer) error {
	if a.Edit != nil {
		return a.Edit.Apply(ctx, w, a.Name)
	}
	result, err := w.Run(ctx, a.Name, *a.Command)
	if err != nil || result.ExitCode == 0 {
		return err
	}
	return CommandFailed{&step.Problem{
		Reason: fmt.Sprintf("could not %s (exit status %d)", a.Name, result.ExitCode),
		Output: result.Output(),
	}}
}

// Run returns the action that runs a command, which must be harmless to run twice.
func Run(name string, c step.Command) Action {
	c.Repeatable = true
	return Action{Name: name, Command: &c}
}

// Actions is a plan.
type Actions []Action

// Apply carries out the actions in turn, up to the first that fails.
func (as Actions) Apply(ctx context.Context, w step.Writer) error {
	for _, a := range as {
		if err := a.Apply(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// Edits returns the edits among the actions, which is what undoes them.
func (as Actions) Edits() edit.Undo {
	var edits edit.Undo
	for _, a := range as {
		if a.Edit != nil {
			edits = append(edits, *a.Edit)
		}
	}
	return edits
}

// Draft is a plan in the making. Its methods add nothing for a file that is already as wanted,
// and report whether they added something.
type Draft struct {
	step.Report
	Actions Actions
	Files   survey.Files
}

// Add appends an action, unless the plan has one of that name or for that file.
func (d *Draft) Add(a Action) bool {
	if slices.ContainsFunc(d.Actions, func(b Action) bool {
		return a.Name == b.Name || a.Edit != nil && b.Edit != nil && a.Edit.Path == b.Edit.Path
	}) {
		return false
	}
	d.Actions = append(d.Actions, a)
	if a.Edit != nil {
		d.Changes = append(d.Changes, a.Edit.Change(a.Name))
	} else {
		d.Change("%s", a.Name)
	}
	return true
}

// Rewrite gives a regular file new content, through any links that lead to it.
func (d *Draft) Rewrite(name string, f survey.File, content []byte) bool {
	if bytes.Equal(f.Content, content) {
		return false
	}
	target := cmp.Or(f.Target, f.Path)
	e := edit.Edit{Path: target, From: edit.File(f.Content), To: edit.File(content)}
	if f.Private {
		e = edit.Private(target, f.Content, content)
	}
	return d.Add(Action{Name: name, Edit: &e})
}

// Put makes path a regular file with the given content. A link there is replaced.
func (d *Draft) Put(name, path string, content []byte) bool {
	if f := d.Files[path]; f.Regular && f.Link == "" {
		return d.Rewrite(name, f, content)
	}
	to, worldReadable := edit.File(content), uint32(0o644)
	to.Mode = &worldReadable
	return d.Replace(name, path, to)
}

// Replace puts something else at path, which the survey must have covered. What is there now
// goes into the plan whole.
func (d *Draft) Replace(name, path string, to edit.State) bool {
	f := d.Files[path]
	from := edit.State{Link: f.Link}
	if f.Regular && f.Link == "" {
		from = edit.File(f.Content)
	}
	if !from.Regular && !to.Regular && from.Link == to.Link {
		return false
	}
	return d.Add(Action{Name: name, Edit: &edit.Edit{Path: path, From: from, To: to}})
}

// Finish learns what a survey leaves out and the edits need: missing folders, the mode and
// owner of files that are to go, and attributes that forbid a write.
func (d *Draft) Finish(ctx context.Context, r step.Reader) error {
	var paths []string
	for _, a := range d.Actions {
		e := a.Edit
		if e == nil {
			continue
		}
		paths = append(paths, e.Path)
		switch {
		case e.Patch == nil && e.From.Absent():
			folder, err := r.Stat(ctx, step.FileRef{Path: path.Dir(e.Path)})
			if err != nil {
				return err
			}
			e.Folder = folder.Type == step.Absent
		case e.From.Regular && !e.To.Regular && e.Aside == "":
			var err error
			if e.From, err = edit.Read(ctx, r, step.FileRef{Path: e.Path}); err != nil {
				return err
			}
		}
	}
	pinned, err := edit.Immutable(ctx, r, paths...)
	d.Refusals = append(d.Refusals, pinned...)
	return err
}
