package pve

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay-run/belay/internal/lab/kernel"
)

// socat models one use alone: a client of a QEMU's QMP socket that cancels and dismisses jobs.
func (c *Cluster) socat(n *node) kernel.Program {
	return kernel.Program{Path: "socat", Flags: kernel.Raw, Run: func(p *kernel.Proc, o kernel.Options) int {
		var id int
		if _, err := fmt.Sscanf(strings.Join(o.Args, " "), "- UNIX-CONNECT:/var/run/qemu-server/%d.qmp", &id); err != nil {
			return p.Errorf(1, "%v", unmodelled("socat %s", strings.Join(o.Args, " ")))
		}
		g := read(c, func() *guest { return c.guests[id] })
		if read(c, func() bool { return g == nil || g.node != n || !g.running }) {
			return p.Errorf(1, "socat E connect(5, AF=1 \"/var/run/qemu-server/%d.qmp\"): No such file or directory", id)
		}
		p.Print(`{"QMP": {"capabilities": ["oob"]}}` + "\r\n")
		for {
			line, err := kernel.ReadLine(p.Stdin())
			if err != nil {
				return 0
			}
			if failure := read(c, func() string { return c.qmp(g, line) }); failure != "" {
				p.Printf(`{"error": {"class": "GenericError", "desc": %q}}`+"\r\n", failure)
			} else {
				p.Print(`{"return": {}}` + "\r\n")
			}
		}
	}}
}

// qmp carries out a command, and returns why it failed, if it did.
func (c *Cluster) qmp(g *guest, line string) string {
	var command struct {
		Execute   string
		Arguments struct{ ID string }
	}
	if json.Unmarshal([]byte(line), &command) != nil {
		return "JSON parse error"
	}
	id := command.Arguments.ID
	switch job := g.jobs[id]; {
	case command.Execute == "qmp_capabilities":
	case command.Execute != "job-cancel" && command.Execute != "job-dismiss":
		return "The command " + command.Execute + " has not been found"
	case job == nil:
		return "Job not found"
	case command.Execute == "job-cancel":
		return strings.TrimSpace(strings.TrimPrefix(c.cancelJob(g, id), "Error: "))
	case !job.concluded:
		return fmt.Sprintf("Job '%s' in state 'running' cannot accept command verb 'dismiss'", id)
	default:
		delete(g.jobs, id)
		c.changed(g.node, "dismiss job %s of guest %d", id, g.id)
	}
	return ""
}
