package tfconfig

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Files is where a configuration is read from. For a file that is not there, Read returns an error
// that is [fs.ErrNotExist].
type Files interface {
	List(dir string) ([]string, error)
	Read(path string) (File, error)
}

// File is a file's content, and its path with symbolic links resolved.
type File struct {
	Path string
	Text []byte
}

// OnHost returns the files of a host. They are read off the record, since any may hold a password.
func OnHost(ctx context.Context, r step.Reader) Files { return hostFiles{ctx, r} }

type hostFiles struct {
	ctx context.Context
	r   step.Reader
}

const listScript = `cd -- "$1" || exit
for name in * .[!.]*; do [ ! -f "$name" ] || printf '%s/' "$name"; done`

func (h hostFiles) List(dir string) ([]string, error) {
	result, err := h.r.Query(h.ctx, step.Sh(listScript, dir))
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(string(result.Stdout), func(r rune) bool { return r == '/' }), result.Err("listing " + dir)
}

func (h hostFiles) Read(path string) (File, error) {
	file, err := h.r.ReadFile(h.ctx, step.FileRef{Path: path, Secret: true, Large: true})
	switch {
	case err != nil:
		return File{}, err
	case file.Type == step.Absent:
		return File{}, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	case file.Type != step.Regular || file.Link != "" && file.Target == "":
		return File{}, fmt.Errorf("%s is not a file", path)
	case file.Link != "":
		path = file.Target
	}
	return File{Path: path, Text: file.Content}, nil
}
