package cmd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/pflag"

	"github.com/belay-run/belay/internal/atomicfile"
)

func addForce(set *pflag.FlagSet, force *bool) {
	set.BoolVar(force, "force", false, "replace the file if it exists")
}

// writeWhole makes a private file that appears whole or not at all.
func writeWhole(path string, replace bool, write func(io.Writer) error) error {
	info, err := os.Lstat(path)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s exists, and is not a plain file", path)
	case replace:
		return atomicfile.Replace(path, 0o600, write)
	}
	if err = atomicfile.Create(path, 0o600, write); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; name another file, or replace it with --force", path)
	}
	return err
}
