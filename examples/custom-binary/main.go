// Command custom-binary is all of belay, with one more kind.
package main

import (
	"context"
	"os"

	"github.com/belay-run/belay/cmd"
)

func main() {
	os.Exit(cmd.Main(context.Background(), os.Args[1:], symlinkKind()))
}
