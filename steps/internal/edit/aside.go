package edit

import (
	"cmp"
	"context"

	"github.com/belay-run/belay/engine/step"
)

// Displace returns the edit that puts a symbolic link in the place of a regular file, which is
// moved to aside.
func Displace(path, link, aside string) Edit {
	return Edit{Path: path, From: State{Regular: true}, To: State{Link: link}, Aside: aside}
}

func (e Edit) lookAside(ctx context.Context, r step.Reader) (progress, error) {
	here, err := r.Stat(ctx, step.FileRef{Path: e.Path, Secret: true})
	if err != nil {
		return diverged, err
	}
	there, err := r.Stat(ctx, step.FileRef{Path: e.Aside, Secret: true})
	isFile := func(info step.FileInfo) bool { return info.Type == step.Regular && info.Link == "" }
	home := isFile(here) && State{}.matches(there)
	away := isFile(there) && here.Link == cmp.Or(e.From.Link, e.To.Link)
	switch {
	case e.To.Regular && home, e.From.Regular && away:
		return done, err
	case home, away, isFile(there) && State{}.matches(here):
		return pending, err
	}
	return diverged, err
}

// moveAside returns the command that makes the edit, from wherever it was cut short.
func (e Edit) moveAside() step.Command {
	if e.To.Regular {
		return step.Sh(`[ ! -e "$2" ] || mv -f -- "$2" "$1"`, e.Path, e.Aside)
	}
	return step.Sh(`{ [ -e "$2" ] || mv -- "$1" "$2"; } && ln -sfn -- "$3" "$1"`, e.Path, e.Aside, e.To.Link)
}
