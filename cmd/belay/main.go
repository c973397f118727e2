// Belay runs HCL runbooks over SSH, with checks before and after every step.
package main

import (
	"context"
	"os"

	"github.com/belay-run/belay/cmd"
)

func main() { os.Exit(cmd.Main(context.Background(), os.Args[1:])) }
