package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/view"
)

var (
	words  = map[State]string{OK: "ok", Failed: "FAILED", Unknown: "?", Off: "off"}
	paints = map[State]view.Paint{OK: view.Green, Failed: view.Red, Unknown: view.Dim}
)

// Table returns a line for each host, and then the failures, with each fix said once.
func Table(style view.Style, reports []Report) string {
	width := len("HOST")
	for _, r := range reports {
		width = max(width, len(r.Host))
	}
	var out strings.Builder
	fmt.Fprintln(&out, style.Paint(view.Bold, fmt.Sprintf("%-*s  REACH   KEY     LOGIN   SUDO    JOBS    AS", width, "HOST")))
	var fixes []string
	reasons := map[string]string{} // by their fix
	for _, r := range reports {
		fmt.Fprintf(&out, "%-*s  ", width, view.Harmless(r.Host))
		for _, state := range []State{r.Reachable, r.Key, r.Login, r.Sudo, r.Jobs} {
			out.WriteString(style.Paint(paints[state], fmt.Sprintf("%-8s", words[state])))
		}
		fmt.Fprintln(&out, view.Harmless(r.Account))
		for _, f := range r.Failures {
			if !slices.Contains(fixes, f.Fix) {
				fixes = append(fixes, f.Fix)
			}
			reasons[f.Fix] += style.Wrap(style.Paint(view.Red, view.Harmless(r.Host))+": ", f.Reason)
		}
	}
	for _, fix := range fixes {
		out.WriteString("\n" + reasons[fix] + style.Wrap(style.Paint(view.Cyan, "  fix: "), fix))
	}
	return out.String()
}
