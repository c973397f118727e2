package edit

import (
	"context"
	"path"
	"slices"

	"github.com/belay-run/belay/engine/step"
)

// Undo takes back edits, last first. It is a [step.Applier], for [step.NewTask] or for a larger
// undoing to call. Its plan is the reversed edits that remain to be made.
type Undo []Edit

// Inspect passes over files that are as they were, and refuses those changed since.
func (u Undo) Inspect(ctx context.Context, r step.Reader) (step.Finding[[]Edit, step.None], error) {
	var found step.Finding[[]Edit, step.None]
	var paths []string
	for _, made := range slices.Backward(u) {
		back := made.Reverse()
		state, _, err := back.look(ctx, r)
		if err == nil && state == done && back.Folder && back.To.Absent() {
			state, err = folderProgress(ctx, r, path.Dir(back.Path))
		}
		if err != nil {
			return found, err
		}
		switch state {
		case pending:
			found.Plan = append(found.Plan, back)
			found.Changes = append(found.Changes, back.Change(undoName(back)))
			paths = append(paths, back.Path)
		case diverged:
			found.Refuse(back.Path+" has changed since belay wrote it",
				"Put it back by hand, keeping what is still wanted; belay show prints what the run changed.")
		case done:
		}
	}
	pinned, err := Immutable(ctx, r, paths...)
	found.Refusals = append(found.Refusals, pinned...)
	return found, err
}

// folderProgress finds the empty folder that an edit leaves if it is cut short before its file.
func folderProgress(ctx context.Context, r step.Reader, folder string) (progress, error) {
	listing, err := r.Query(ctx, step.Exec("ls", "-A", "--", folder))
	if err == nil && listing.ExitCode == 0 && len(listing.Stdout) == 0 {
		return pending, nil
	}
	return done, err
}

// Apply makes the edits of plan. Its writes are called "restore PATH" and "take away PATH".
func (Undo) Apply(ctx context.Context, w step.Writer, plan []Edit) (step.None, error) {
	for _, back := range plan {
		if err := back.Apply(ctx, w, undoName(back)); err != nil {
			return step.None{}, err
		}
	}
	return step.None{}, nil
}

func undoName(back Edit) string {
	if back.Patch == nil && back.To.Absent() {
		return "take away " + back.Path
	}
	return "restore " + back.Path
}
