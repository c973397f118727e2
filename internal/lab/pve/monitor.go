package pve

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/lab/kernel"
)

// mirrorJob is a QEMU's copying of a disk. Proxmox starts it so that it stays, even once it has failed or
// been cancelled, until a migration dismisses it or the QEMU ends. The monitor has no command for that.
type mirrorJob struct {
	sent, total, limit int64
	concluded          bool
}

// monitor answers a command of QEMU's human monitor. A failure is only text.
func (c *Cluster) monitor(g *guest, command string) string {
	switch words := strings.Fields(command); {
	case !g.running:
		return fmt.Sprintf("ERROR: VM %d not running\n", g.id)
	case slices.Equal(words, []string{"info", "status"}):
		return "VM status: " + g.qmpStatus() + "\r\n"
	case slices.Equal(words, []string{"info", "block-jobs"}):
		text := pick(len(g.jobs) == 0, "No active jobs\r\n", "")
		for _, id := range slices.Sorted(maps.Keys(g.jobs)) {
			job := g.jobs[id]
			text += fmt.Sprintf("Type mirror, device %s: Completed %d of %d bytes, speed limit %d bytes/s\r\n", id, job.sent, job.total, job.limit)
		}
		return text
	case len(words) > 1 && words[0] == "block_job_cancel":
		return c.cancelJob(g, words[len(words)-1])
	}
	name, _, _ := strings.Cut(command, " ")
	return fmt.Sprintf("unknown command: '%s'\r\n", name)
}

func (c *Cluster) cancelJob(g *guest, id string) string {
	job := g.jobs[id]
	switch {
	case job == nil:
		return fmt.Sprintf("Error: Block job '%s' not found\r\n", id)
	case job.concluded:
		return fmt.Sprintf("Error: Job '%s' in state 'concluded' cannot accept command verb 'cancel'\r\n", id)
	}
	job.concluded = true
	c.changed(g.node, "cancel job %s of guest %d", id, g.id)
	return ""
}

func (c *call) qmMonitor(g *guest) (*task, error) {
	c.then = func(p *kernel.Proc) error {
		p.Printf("Entering QEMU Monitor for VM %d - type 'help' for help\n", g.id)
		for {
			line, err := kernel.ReadLine(p.Stdin())
			fmt.Fprint(p.Stderr(), "qm> "+line)
			command := strings.TrimSpace(line)
			if command == "q" || command == "quit" {
				return nil
			}
			if command != "" {
				p.Print(read(c.Cluster, func() string { return c.monitor(g, command) }))
			}
			if err != nil {
				return nil //nolint:nilerr // the end of the input
			}
		}
	}
	return nil, nil
}

func (r request) guestMonitor() (any, error) {
	command, given := r.options["command"]
	if !given {
		return nil, badParameter("command", "property is missing and it is not optional")
	}
	return r.monitor(r.guest, command), nil
}
