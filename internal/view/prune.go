package view

import (
	"fmt"
	"strings"

	"github.com/belay-run/belay/internal/journal"
)

// Pruning says of each old run whether it goes or stays, and likewise of its backups.
func (s Style) Pruning(old []journal.Old, leaveOnHosts bool) string {
	var out strings.Builder
	for _, run := range old {
		name := oneLine(squeeze(fmt.Sprint(run.ID, " ", run.Mode, " ", run.Runbook)) + " (" + string(run.Status) + ")")
		if run.Stays != "" {
			out.WriteString(s.Wrap(s.Paint(Green, "stays")+"  ", name+": "+run.Stays))
			continue
		}
		out.WriteString(s.Wrap(s.Paint(Yellow, "goes")+"   ", name))
		for _, backup := range run.Backups {
			out.WriteString(s.Wrap("         "+s.Paint(Red, "with its backup "), fmt.Sprintf("%s (%d bytes)", oneLine(backup.Path), backup.Size)))
		}
		for _, folder := range run.Elsewhere {
			if leaveOnHosts {
				out.WriteString(s.Wrap("         ", oneLine(fmt.Sprintf("what it kept on %s stays there, in %s", folder.Host, folder.Path))))
			} else {
				out.WriteString(s.Wrap("         "+s.Paint(Red, "with its backups "), oneLine(fmt.Sprintf("on %s, in %s", folder.Host, folder.Path))))
			}
		}
	}
	return out.String()
}
