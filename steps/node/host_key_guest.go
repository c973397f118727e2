package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/pve"
)

// guest is the VM that a host is. The zero value is one that was not found.
type guest struct {
	pve.Guest
	client  pve.Client
	cluster pve.Cluster
}

func (g guest) String() string { return fmt.Sprintf("VM %d (%s) on %s", g.VMID, g.Name, g.Node) }

// readInside returns the public host keys in the subject's VM, by a way that does not pass through
// the connection whose key is in doubt.
func (h hostKey) readInside(ctx context.Context, r step.Reader) (g guest, keys []string, err error) {
	if g, err = h.findGuest(ctx, r); err != nil {
		return g, nil, err
	}
	node, err := g.client.HostOf(ctx, g.cluster, g.Node)
	if err != nil {
		return g, nil, err
	}
	var lastErr error
	_, err = r.Poll(ctx, 3*time.Second, h.Within, func() (bool, error) {
		keys, lastErr = g.hostKeys(ctx, r.On(node))
		return lastErr == nil || !strings.Contains(lastErr.Error(), "not running"), nil
	})
	return g, keys, errors.Join(lastErr, err)
}

func (h hostKey) findGuest(ctx context.Context, r step.Reader) (g guest, err error) {
	if g.client, err = pve.Any(ctx, r); err != nil {
		return g, err
	} else if g.cluster, err = g.client.Quorate(ctx); err != nil {
		return g, err
	}
	guests, err := g.client.Guests(ctx, g.cluster)
	if err != nil {
		return g, err
	}
	host := r.Host()
	vmid := cmp.Or(h.VMID, host.VMID)
	if vmid == 0 && slices.ContainsFunc(guests, func(other pve.Guest) bool { return other.NodeDown }) {
		return g, errors.New("a Proxmox node is down, so its VM cannot be found by name; give vars.vmid")
	}
	guests = slices.DeleteFunc(guests, func(other pve.Guest) bool {
		return other.Type != pve.VM || vmid != 0 && int(other.VMID) != vmid || vmid == 0 && !strings.EqualFold(string(other.Name), host.Name)
	})
	switch {
	case len(guests) == 1:
		g.Guest = guests[0]
		return g, nil
	case vmid != 0:
		return g, fmt.Errorf("there is no VM %d in Proxmox", vmid)
	}
	return g, fmt.Errorf("%d VMs in Proxmox are named %s; give vars.vmid", len(guests), host.Name)
}

// hostKeys asks the guest agent. qm exits with 0 whatever the command in the guest did.
func (g guest) hostKeys(ctx context.Context, node step.Reader) ([]string, error) {
	result, err := node.Query(ctx, pve.QM("guest", "exec", strconv.Itoa(int(g.VMID)), "--timeout", "30", "--",
		"sh", "-c", "cat /etc/ssh/ssh_host_*_key.pub"))
	if err != nil {
		return nil, err
	} else if result.ExitCode != 0 {
		return nil, fmt.Errorf("the guest agent of %s did not answer: %s", g, strings.Join(strings.Fields(result.Output()), " "))
	}
	var answer struct {
		Output string `json:"out-data"`
	}
	if err := json.Unmarshal(result.Stdout, &answer); err != nil {
		return nil, fmt.Errorf("read what the guest agent of %s said: %w", g, err)
	}
	var keys []string
	for line := range strings.Lines(answer.Output) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			keys = append(keys, fields[0]+" "+fields[1])
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("the guest agent of %s could read no host key", g)
	}
	return keys, nil
}

// history returns lines on what was last done to the VM, for a person to judge by. It may have been
// destroyed on one node and made again on another.
func (g guest) history(ctx context.Context) string {
	const most = 5
	if g.VMID == 0 {
		return ""
	}
	var tasks []pve.Task
	var gaps string
	for _, node := range g.cluster.Nodes {
		found, err := g.client.Tasks(ctx, node.Name, pve.TaskFilter{VMID: int(g.VMID)})
		if tasks = append(tasks, found...); err != nil {
			gaps += "  (those on " + node.Name + " could not be read)\n"
		}
	}
	slices.SortStableFunc(tasks, func(a, b pve.Task) int { return int(b.Start - a.Start) })
	text := fmt.Sprintf("The latest tasks of %s, of %d:\n", g, len(tasks))
	for _, task := range tasks[:min(len(tasks), most)] {
		text += fmt.Sprintf("  %s UTC  %s on %s, by %s\n", task.Started().Format(time.DateTime), task.Type, task.Node, task.Who())
	}
	return text + gaps
}
