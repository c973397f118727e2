// Package survey reads many small files of a host in one round trip.
package survey

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// File is something that a survey found.
type File struct {
	Path string
	// Link is what the path says if it is a symbolic link. Target is where the links end,
	// and empty if that cannot be resolved.
	Link, Target string

	Regular bool // the path leads to a regular file
	Content []byte
	Private bool // the content may be secret
}

// Exists reports whether anything is at the path, be it a dangling link.
func (f File) Exists() bool { return f.Regular || f.Link != "" }

// Files is the result of a survey, by path.
type Files map[string]File

// Request lists shell patterns of absolute paths.
type Request struct {
	Public  []string // but a file that not everybody can read counts as private
	Private []string // read off the record, in a round trip of their own
	Names   []string // found and not read
}

// A pattern in a folder that may not be read would match nothing, which must not pass for absence.
const script = `IFS=
for pattern in "$@"; do
	case $pattern in public | private | names) wanted=$pattern; continue ;; esac
	folder=${pattern%/*}
	while [ -n "$folder" ]; do
		if [ -d "$folder" ] && ! { [ -r "$folder" ] && [ -x "$folder" ]; }; then
			echo "$folder: Permission denied" >&2
			exit 1
		fi
		folder=${folder%/*}
	done
	for f in $pattern; do
		[ -e "$f" ] || [ -L "$f" ] || continue
		link= target= type=other
		if [ -L "$f" ]; then link=$(readlink -- "$f") target=$(readlink -f -- "$f"); fi
		if [ -f "$f" ]; then type=file; fi
		if [ $type$wanted = filepublic ]; then case $(stat -L -c %a -- "$f") in *[4-7]) ;; *) type=closed ;; esac; fi
		printf '\000belay\000%s\000%s\000%s\000%s\000' "$f" "$link" "$target" "$type"
		if [ $type = file ] && [ $wanted != names ]; then cat -- "$f" || [ ! -e "$f" ] || exit 1; fi
	done
done`

// Take carries out a request. A file or folder that cannot be read is an error.
func Take(ctx context.Context, r step.Reader, req Request) (Files, error) {
	files := Files{}
	closed, err := files.read(ctx, r, slices.Concat([]string{"public"}, req.Public, []string{"names"}, req.Names), false)
	if err != nil {
		return nil, err
	}
	return files, files.AddPrivate(ctx, r, append(closed, req.Private...)...)
}

// AddPrivate reads further files, off the record.
func (fs Files) AddPrivate(ctx context.Context, r step.Reader, patterns ...string) error {
	if len(patterns) == 0 {
		return nil
	}
	_, err := fs.read(ctx, r, append([]string{"private"}, patterns...), true)
	return err
}

// literally turns a path into a pattern that matches it and next to nothing else.
var literally = strings.NewReplacer("[", "?", `\`, "?", "*", "?")

// read returns patterns for the files that it left unread because they are not public after all.
func (fs Files) read(ctx context.Context, r step.Reader, patterns []string, private bool) (closed []string, err error) {
	command := step.Sh(script, patterns...)
	command.Secret, command.Shared = private, true
	result, err := r.Query(ctx, command)
	if err != nil {
		return nil, err
	}
	if result.ExitCode != 0 {
		return nil, &step.Problem{
			Reason: "cannot read the host's settings",
			Output: string(bytes.TrimSpace(result.Stderr)),
			Fix:    "Some of them are for root alone: log in as root, or set sudo = true.",
		}
	}
	for _, record := range bytes.Split(result.Stdout, []byte("\x00belay\x00"))[1:] {
		fields := bytes.SplitN(record, []byte{0}, 5)
		if len(fields) != 5 {
			return nil, errors.New("the listing of the host's settings is garbled")
		} else if string(fields[3]) == "closed" {
			closed = append(closed, literally.Replace(string(fields[0])))
			continue
		}
		fs[string(fields[0])] = File{
			Path: string(fields[0]), Link: string(fields[1]), Target: string(fields[2]),
			Regular: string(fields[3]) == "file", Content: fields[4], Private: private,
		}
	}
	return closed, nil
}

// Match returns the files that match any of the patterns, sorted by path.
func (fs Files) Match(patterns ...string) []File {
	var found []File
	for _, name := range slices.Sorted(maps.Keys(fs)) {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			ok, _ := path.Match(pattern, name) // a malformed pattern matches only itself, as in sh
			return ok || pattern == name
		}) {
			found = append(found, fs[name])
		}
	}
	return found
}

// Layered returns the files in the order in which systemd, netplan and NetworkManager read
// drop-ins: sorted by name, with a match of an earlier pattern hiding a later one's namesake.
func (fs Files) Layered(patterns ...string) []File {
	byName := map[string]File{}
	for _, pattern := range slices.Backward(patterns) {
		for _, f := range fs.Match(pattern) {
			byName[path.Base(f.Path)] = f
		}
	}
	var found []File
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		found = append(found, byName[name])
	}
	return found
}

// Layers returns the patterns for name in each folder in which packages, programs and people
// put settings, for [Files.Layered].
func Layers(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}
