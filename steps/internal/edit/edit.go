// Package edit holds a change to one file as part of a plan: it can be shown, applied after an
// interruption, and taken back, and it never overwrites what somebody else has changed.
package edit

import (
	"context"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/must"
)

// Edit takes a path from one state to another. It survives JSON.
//
// From and To go into the journal whole. For a file that may hold a secret, use [Private].
type Edit struct {
	Path string `json:"path"`
	From State  `json:"from,omitzero"`
	To   State  `json:"to,omitzero"`

	// Folder says that the file's folder comes and goes with it: it is made before the file
	// is created, and removed after the file if it is then empty.
	Folder bool `json:"folder,omitempty"`

	// Aside is where the regular file waits, whole and unread, in an edit made by [Displace].
	Aside string `json:"aside,omitempty"`

	// Patch takes the place of From and To in an edit made by [Private].
	Patch *Patch `json:"patch,omitempty"`
}

// Private returns the edit of a regular file whose other lines may be secret. It holds and
// shows the changed lines only, and reads and writes the file off the record.
func Private(path string, before, after []byte) Edit {
	return Edit{Path: path, Patch: newPatch(before, after)}
}

// Reverse returns the edit that takes e back.
func (e Edit) Reverse() Edit {
	e.From, e.To = e.To, e.From
	if e.Patch != nil {
		e.Patch = e.Patch.reverse()
	}
	return e
}

// Change describes the edit, with a diff where its content is text.
func (e Edit) Change(summary string) step.Change {
	if e.Patch != nil {
		return step.Change{Summary: summary, Diff: e.Patch.diff(e.Path)}
	}
	if e.Aside != "" || !isText(e.From.Content) || !isText(e.To.Content) {
		return step.Change{Summary: summary}
	}
	label := func(s State) string {
		if !s.Regular {
			return "/dev/null"
		}
		return e.Path
	}
	diff := udiff.Unified(label(e.From), label(e.To), string(e.From.Content), string(e.To.Content))
	return step.Change{Summary: summary, Diff: diff}
}

func isText(content []byte) bool { return utf8.Valid(content) && !slices.Contains(content, 0) }

// progress is how a file stands to an edit.
type progress int

const (
	pending progress = iota
	done
	diverged
)

// look also returns the file as it is, with the content that it is to have.
func (e Edit) look(ctx context.Context, r step.Reader) (progress, step.File, error) {
	// Whatever somebody else has put there since may be secret.
	ref := step.FileRef{Path: e.Path, Secret: true}
	if e.Aside != "" {
		state, err := e.lookAside(ctx, r)
		return state, step.File{}, err
	} else if e.Patch == nil {
		now, err := r.Stat(ctx, ref)
		file := step.File{FileInfo: now, Content: e.To.Content}
		switch {
		case err != nil:
		case e.To.matches(now):
			return done, file, nil
		case e.From.matches(now):
			return pending, file, nil
		}
		return diverged, file, err
	}
	file, err := r.ReadFile(ctx, ref)
	if err != nil || file.Type != step.Regular || file.Link != "" {
		return diverged, file, err
	}
	if _, ok := e.Patch.reverse().apply(file.Content); ok {
		return done, file, nil
	}
	if content, ok := e.Patch.apply(file.Content); ok {
		file.Content = content
		return pending, file, nil
	}
	return diverged, file, nil
}

// Apply makes the edit, as a write called name. It may be entered again at any point. It fails
// with a [*step.Problem] if the file is in neither of the edit's two states.
func (e Edit) Apply(ctx context.Context, w step.Writer, name string) error {
	state, file, err := e.look(ctx, w)
	if err != nil {
		return err
	}
	if state == diverged {
		return fault.Changed(e.Path)
	}
	// The write is asked for even when it looks done, so that a recorded one is picked up.
	return e.write(ctx, w, name, file.Content, &file.FileInfo)
}

func (e Edit) write(ctx context.Context, w step.Writer, name string, content []byte, over *step.FileInfo) error {
	run := func(name string, c step.Command) error {
		_, err := must.Ensure(ctx, w, name, c)
		return err
	}
	folder := path.Dir(e.Path)
	switch {
	case e.Aside != "":
		return run(name, e.moveAside())
	case e.Patch != nil:
		return w.WriteFile(ctx, name, step.FileWrite{Path: e.Path, Content: content, Over: over, Secret: true})
	case e.To.Absent() && e.Folder:
		return run(name, step.Sh(`rm -f -- "$1" && { rmdir -- "$2" 2>/dev/null || true; }`, e.Path, folder))
	case e.To.Absent():
		return run(name, step.Exec("rm", "-f", "--", e.Path))
	case e.Folder:
		if err := run("make a folder to "+name, step.Exec("mkdir", "-p", "-m", "755", "--", folder)); err != nil {
			return err
		}
	}
	if e.To.Link != "" {
		return run(name, step.Exec("ln", "-sfn", "--", e.To.Link, e.Path))
	}
	return w.WriteFile(ctx, name, step.FileWrite{
		Path: e.Path, Content: content, Mode: e.To.Mode, Owner: e.To.Owner, Group: e.To.Group, Over: over,
	})
}
