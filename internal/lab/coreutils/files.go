package coreutils

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/lab/vfs"
)

var filePrograms = []program{
	{Path: "mkdir", Flags: "p,parents m,mode=", Run: mkdir},
	{Path: "rmdir", Flags: "ignore-fail-on-non-empty", Run: rmdir},
	{Path: "rm", Flags: "f,force r,R,recursive d,dir", Run: rm},
	{Path: "touch", Flags: "c,no-create d,date=", Run: touch},
	{Path: "mktemp", Flags: "d,directory p,tmpdir= t q,quiet u,dry-run", Run: mktemp},
	{Path: "truncate", Flags: "s,size=", Run: allocate},
	{Path: "fallocate", Flags: "s,l,length=", Run: allocate},
	{Path: "readlink", Flags: "f,canonicalize e,canonicalize-existing m,canonicalize-missing n,no-newline", Run: readlink},
	{Path: "realpath", Flags: "e,canonicalize-existing m,canonicalize-missing", Run: realpath},
	{Path: "sync", Flags: "f,file-system d,data", Run: syncFiles},
	{Path: "basename", Flags: "+", Run: basename},
	{Path: "dirname", Run: dirname},
}

func mkdir(p *proc, o options) int {
	mode, ok := changeMode(o.Value("m", "0"), 0o777, true)
	if !ok {
		return p.Failf(1, "invalid mode '%s'", o.Value("m", ""))
	}
	return each(p, o.Args, "cannot create directory '%s': %v", func(name string) error {
		create := p.Mkdir
		if o.Has("p") {
			if p.IsDir(name) {
				return nil
			}
			create = p.MkdirAll
		}
		if err := create(name, 0o777); err != nil || !o.Has("m") {
			return err
		}
		return p.Chmod(name, mode)
	})
}

func rmdir(p *proc, o options) int {
	return each(p, o.Args, "failed to remove '%s': %v", func(name string) error {
		if info, err := p.Lstat(name); err == nil && info.Type != vfs.Directory {
			return vfs.ENOTDIR
		}
		if err := p.Remove(name); !errors.Is(err, vfs.ENOTEMPTY) || !o.Has("ignore-fail-on-non-empty") {
			return err
		}
		return nil
	})
}

func rm(p *proc, o options) int {
	if o.Has("f") && len(o.Args) == 0 {
		return 0
	}
	return each(p, o.Args, "cannot remove '%s': %v", func(name string) error {
		switch info, err := p.Lstat(name); {
		case o.Has("f") && (errors.Is(err, vfs.ENOENT) || errors.Is(err, vfs.ENOTDIR)):
			return nil
		case info.Type == vfs.Directory && !o.Has("r", "d"):
			return vfs.EISDIR
		case o.Has("r") && p.Abs(name) != "/":
			return p.RemoveAll(name)
		}
		return p.Remove(name)
	})
}

func touch(p *proc, o options) int {
	when := p.Machine.Clock.Now()
	if o.Has("d") {
		text, isEpoch := strings.CutPrefix(o.Value("d", ""), "@")
		seconds, err := strconv.ParseInt(text, 10, 64)
		if !isEpoch || err != nil {
			return p.Failf(1, "invalid date format '%s'", o.Value("d", ""))
		}
		when = time.Unix(seconds, 0)
	}
	return each(p, o.Args, "%[2]v", func(name string) error {
		if p.Access(name, 0) != nil {
			if o.Has("c") {
				return nil
			}
			if err := p.WriteFile(name, "", 0o666); err != nil {
				return fmt.Errorf("cannot touch '%s': %w", name, err)
			}
		}
		switch err := p.Touch(name, when); {
		case err == nil:
			return nil
		case o.Has("c") || p.IsDir(name): // it was not opened
			return fmt.Errorf("setting times of '%s': %w", name, err)
		default:
			return fmt.Errorf("cannot touch '%s': %w", name, cmp.Or(p.Access(name, vfs.Write), err))
		}
	})
}

var placeholder = regexp.MustCompile(`^(.*?)(X{3,})([^X/]*)$`)

func mktemp(p *proc, o options) int {
	template, _ := o.Verb("tmp.XXXXXXXXXX")
	if len(o.Args) == 0 || o.Has("p", "t") {
		template = path.Join(o.Value("p", cmp.Or(p.Env["TMPDIR"], "/tmp")), template)
	}
	parts := placeholder.FindStringSubmatch(template)
	if parts == nil {
		return p.Failf(1, "too few X's in template '%s'", template)
	}
	name := parts[1] + strings.Repeat(rand.Text(), len(parts[2]))[:len(parts[2])] + parts[3]
	kind, err := "file", error(nil)
	switch {
	case o.Has("u"):
	case o.Has("d"):
		kind, err = "directory", p.Mkdir(name, 0o700)
	default:
		_, err = p.Open(name, os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return p.Failf(1, "failed to create %s via template '%s': %v", kind, template, err)
	}
	p.Print(name + "\n")
	return 0
}

func allocate(p *proc, o options) int {
	size, ok := parseSize(o.Value("s", ""))
	if !ok {
		return p.Failf(1, "invalid size '%s'", o.Value("s", ""))
	}
	return each(p, o.Args, "cannot open '%s' for writing: %v", func(name string) error {
		f, err := p.Open(name, os.O_WRONLY|os.O_CREATE, 0o666)
		if err == nil {
			f.Truncate(size)
		}
		return err
	})
}

func canonical(p *proc, o options, name string) (string, error) {
	resolved, err := p.Resolve(name)
	switch {
	case o.Has("e"):
		err = p.Access(name, 0)
	case o.Has("m"):
		resolved, err = cmp.Or(resolved, p.Abs(name)), nil
	}
	return resolved, err
}

func readlink(p *proc, o options) int {
	if len(o.Args) == 0 {
		return p.Failf(1, "missing operand")
	}
	status := 0
	for _, name := range o.Args {
		info, err := p.Lstat(name)
		if o.Has("f", "e", "m") {
			info.Target, err = canonical(p, o, name)
		}
		switch {
		case err != nil || info.Target == "":
			status = 1
		case o.Has("n"):
			p.Print(info.Target)
		default:
			p.Print(info.Target + "\n")
		}
	}
	return status
}

func realpath(p *proc, o options) int {
	return each(p, o.Args, "%s: %v", func(name string) error {
		resolved, err := canonical(p, o, name)
		if err == nil {
			p.Print(resolved + "\n")
		}
		return err
	})
}

func syncFiles(p *proc, o options) int {
	return each(p, append(o.Args, "/"), "error opening '%s': %v", func(name string) error { return p.Access(name, 0) })
}

func basename(p *proc, o options) int {
	if len(o.Args) == 0 {
		return p.Failf(1, "missing operand")
	}
	name := path.Base(o.Args[0])
	if len(o.Args) > 1 && name != o.Args[1] {
		name = strings.TrimSuffix(name, o.Args[1])
	}
	p.Print(name + "\n")
	return 0
}

var lastName = regexp.MustCompile(`/*[^/]*/*$`)

func dirname(p *proc, o options) int {
	return each(p, o.Args, "%s: %v", func(name string) error {
		dir := lastName.ReplaceAllString(name, "")
		if dir == "" && strings.HasPrefix(name, "/") {
			dir = "/"
		}
		p.Print(cmp.Or(dir, ".") + "\n")
		return nil
	})
}
