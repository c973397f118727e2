package sshd

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"

	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/vfs"
)

// files answers SFTP requests with the rights of a process.
type files struct{ p *kernel.Proc }

func serveSFTP(p *kernel.Proc) int {
	f := files{p}
	link := struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(p.Stdin()), p.Stdout()}
	handlers := sftp.Handlers{FileGet: f, FilePut: f, FileCmd: f, FileList: f}
	if err := sftp.NewRequestServer(link, handlers, sftp.WithStartDirectory(p.Dir)).Serve(); !errors.Is(err, io.EOF) {
		return 1
	}
	return 0
}

// status gives a failure the code that OpenSSH gives it.
func status(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, vfs.ENOTDIR), errors.Is(err, vfs.ELOOP):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, fs.ErrPermission):
		return sftp.ErrSSHFxPermissionDenied
	}
	return err
}

func (f files) Fileread(r *sftp.Request) (io.ReaderAt, error)  { return f.OpenFile(r) }
func (f files) Filewrite(r *sftp.Request) (io.WriterAt, error) { return f.OpenFile(r) }

func (f files) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	asked, flag := r.Pflags(), 0
	for bit, set := range map[int]bool{
		os.O_RDWR: asked.Read && asked.Write, os.O_WRONLY: asked.Write && !asked.Read,
		os.O_CREATE: asked.Creat, os.O_TRUNC: asked.Trunc, os.O_EXCL: asked.Excl,
	} {
		if set {
			flag |= bit
		}
	}
	file, err := f.p.Open(r.Filepath, flag, 0o666)
	if err != nil {
		return nil, status(err)
	}
	return file, nil
}

func (f files) Filecmd(r *sftp.Request) error {
	switch r.Method {
	case "Setstat":
		return status(f.setstat(r))
	case "Rename":
		if _, err := f.p.Lstat(r.Target); err == nil {
			return vfs.EEXIST
		}
		return f.PosixRename(r)
	case "Remove", "Rmdir":
		if info, err := f.p.Lstat(r.Filepath); err == nil && (info.Type == vfs.Directory) != (r.Method == "Rmdir") {
			return sftp.ErrSSHFxFailure
		}
		return status(f.p.Remove(r.Filepath))
	case "Mkdir":
		return status(f.p.Mkdir(r.Filepath, 0o777))
	case "Symlink":
		return status(f.p.Symlink(r.Filepath, r.Target))
	case "Link":
		return status(f.p.Link(r.Filepath, r.Target))
	}
	return sftp.ErrSSHFxOpUnsupported
}

func (f files) PosixRename(r *sftp.Request) error { return status(f.p.Rename(r.Filepath, r.Target)) }

func (f files) setstat(r *sftp.Request) error {
	given, to := r.AttrFlags(), r.Attributes()
	var err error
	if given.Size {
		var file *vfs.File
		if file, err = f.p.Open(r.Filepath, os.O_WRONLY, 0); err == nil {
			file.Truncate(int64(to.Size))
		}
	}
	if given.Permissions && err == nil {
		err = f.p.Chmod(r.Filepath, vfs.Perm(to.Mode))
	}
	if given.Acmodtime && err == nil {
		err = f.p.Touch(r.Filepath, to.ModTime())
	}
	if given.UidGid && err == nil {
		err = f.p.Chown(r.Filepath, int(to.UID), int(to.GID), true)
	}
	return err
}

func (f files) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method == "List" {
		infos, err := f.p.ReadDir(r.Filepath)
		return listing(infos), status(err)
	}
	info, err := f.p.Stat(r.Filepath)
	return listing{info}, status(err)
}

func (f files) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	info, err := f.p.Lstat(r.Filepath)
	return listing{info}, status(err)
}

func (f files) Readlink(name string) (string, error) {
	info, err := f.p.Lstat(name)
	if err == nil && info.Type != vfs.Symlink {
		err = vfs.EINVAL
	}
	return info.Target, status(err)
}

type listing []vfs.Info

func (l listing) ListAt(into []fs.FileInfo, offset int64) (int, error) {
	rest := l[min(int(offset), len(l)):]
	for i, info := range rest {
		if i == len(into) {
			return i, nil
		}
		into[i] = owned{info.FileInfo(), info}
	}
	return len(rest), io.EOF
}

// owned implements sftp.FileInfoUidGid.
type owned struct {
	fs.FileInfo
	info vfs.Info
}

func (o owned) Uid() uint32 { return uint32(o.info.UID) } //nolint:revive // the library's spelling
func (o owned) Gid() uint32 { return uint32(o.info.GID) }
