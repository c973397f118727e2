package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Edit gives a file of the user's new content, through any links, and keeps all else about it. One
// that a rename would not replace whole is written in place: it has hard links, an ACL or other
// attributes, or an owner or group that a new file would not get, or it is a mount point.
func Edit(path string, content []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	return publish(path, old.Mode(), writing(content), func(temp, path string) error {
		fresh, err := os.Stat(temp)
		if err != nil {
			return err
		}
		if alike(old, fresh) && !hasAttributes(path) && !hasAttributes(temp) {
			if err := os.Rename(temp, path); !errors.Is(err, syscall.EBUSY) {
				return err
			}
		}
		return overwrite(path, content)
	})
}

func alike(a, b fs.FileInfo) bool {
	x, y := a.Sys().(*syscall.Stat_t), b.Sys().(*syscall.Stat_t)
	return x.Nlink == y.Nlink && x.Uid == y.Uid && x.Gid == y.Gid
}

func hasAttributes(path string) bool {
	size, err := unix.Listxattr(path, nil)
	return err == nil && size > 0
}

// overwrite gives up no space before the new content is there, so the old can always be put back.
func overwrite(path string, content []byte) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	fill := func(data []byte) error {
		if _, err := file.WriteAt(data, 0); err != nil {
			return err
		}
		return errors.Join(file.Truncate(int64(len(data))), file.Sync())
	}
	if err = fill(content); err != nil {
		err = errors.Join(err, fill(old))
	}
	return errors.Join(err, file.Close())
}
