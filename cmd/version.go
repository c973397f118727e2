package cmd

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/journal"
)

const module = "github.com/belay-run/belay"

// version returns that of belay's module, which Go takes from the tag or the commit. In a custom
// binary the module is a dependency.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}

type build struct {
	Version       string `json:"version"`
	Go            string `json:"go"`
	Platform      string `json:"platform"`
	JournalFormat int    `json:"journal_format"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print belay's version",
		Args:  arguments(0, 0, ""),
		Run: func(*cobra.Command, []string) {
			b := build{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, journal.Format}
			if a.json {
				printJSON(a, b)
			} else {
				fmt.Fprintf(a.stdout, "belay %s (%s, %s, journal format %d)\n", b.Version, b.Go, b.Platform, b.JournalFormat)
			}
		},
	}
}
