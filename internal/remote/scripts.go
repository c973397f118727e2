package remote

import (
	"embed"
	"strings"

	"github.com/belay-run/belay/internal/remote/shell"
)

//go:embed scripts/*.sh
var scripts embed.FS

var (
	queryFunctions = script("query")
	jobFunctions   = script("job", "lease")
	statScript     = script("file", "stat")
	installScript  = script("file", "install")
	// createScript makes the file private before anything is in it.
	createScript = script("file") + `require_pmxcfs "$1"; umask 077; [ ! -e "$1" ] || rm -f "$1"; set -C; true >"$1"`
)

func script(names ...string) string {
	var b strings.Builder
	for _, name := range names {
		text, err := scripts.ReadFile("scripts/" + name + ".sh")
		if err != nil {
			panic(err)
		}
		b.WriteString(shell.Compact(string(text)))
	}
	return b.String()
}
