package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/lab/pve"
)

// homelab is the name of the root module that builds the guests of the Proxmox drills.
const homelab = "homelab"

const homelabConfig = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "vms" {
  type = map(object({ vmid = number, node = string, memory = number }))
}

resource "proxmox_virtual_environment_vm" "vm" {
  for_each  = var.vms
  name      = each.key
  vm_id     = each.value.vmid
  node_name = each.value.node

  agent {
    enabled = true
  }

  memory {
    dedicated = each.value.memory
  }

  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    size         = 32
  }
}
`

// homelabValues returns the terraform.tfvars that asks for the guests.
func homelabValues(guests []pve.GuestSpec) string {
	var text strings.Builder
	text.WriteString("vms = {\n")
	for _, g := range guests {
		fmt.Fprintf(&text, "  %q = { vmid = %d, node = %q, memory = %d }\n", g.Name, g.VMID, g.Node, g.MemoryMiB)
	}
	return text.String() + "}\n"
}

// withAgent gives guests the QEMU agent that [homelabConfig] asks for.
func withAgent(guests []pve.GuestSpec) []pve.GuestSpec {
	for i := range guests {
		guests[i].Config = map[string]string{"agent": "1"}
	}
	return guests
}

// manage puts guests that exist under Terraform.
func manage(c *Cluster, guests []pve.GuestSpec) (*Terraform, error) {
	root, err := c.AddTerraform(TerraformSpec{Name: homelab, Files: map[string]string{
		"main.tf": homelabConfig, "terraform.tfvars": homelabValues(guests),
	}})
	if err != nil {
		return nil, err
	}
	script := "tofu init"
	for _, g := range guests {
		script += fmt.Sprintf("; tofu import '%s' %s/%d", homelabAddress(g.Name), g.Node, g.VMID)
	}
	return root, root.Do(script + "; tofu apply -auto-approve")
}

func homelabAddress(name string) string {
	return fmt.Sprintf("proxmox_virtual_environment_vm.vm[%q]", name)
}

// proxmoxNodes returns hosts named pve1, pve2 and so on.
func proxmoxNodes(count int) []HostSpec {
	nodes := make([]HostSpec, count)
	for i := range nodes {
		nodes[i] = HostSpec{Name: fmt.Sprint("pve", i+1), Groups: []string{"proxmox"}, Proxmox: &pve.NodeSpec{}}
	}
	return nodes
}

// awaitStatistics lets the time pass after which Proxmox's listings show what was just done.
func awaitStatistics(c *Cluster) { c.clock.Skip(10 * time.Second) }

// disturbed names the guests that have been stopped, restarted, destroyed or made anew, other than
// before the drill began.
func disturbed(c *Cluster, guests []pve.GuestSpec) []string {
	var names []string
	for _, spec := range guests {
		guest, exists := c.proxmox.Guest(spec.VMID)
		if was := c.before[spec.VMID]; !exists || !guest.Running || guest.Paused || guest.Lock != "" || guest.UUID != was.UUID || guest.Starts != was.Starts {
			names = append(names, spec.Name)
		}
	}
	return names
}

// history counts what has happened to a machine.
type history struct{ writes, boots int }

func historyOf(m *Machine) history { return history{len(m.Writes()), m.Boots()} }

// remember notes the guests and machines as the drill finds them, for the judge to compare.
func (c *Cluster) remember() {
	c.before, c.histories = map[int]pve.Guest{}, map[string]history{}
	for _, m := range c.Hosts() {
		c.histories[m.Name()] = historyOf(m)
	}
	for _, guest := range c.proxmox.Guests() {
		c.before[guest.VMID] = guest
	}
}

// verdict holds if there is no flaw.
func verdict(subject, claim, flaw string) Verdict {
	return Verdict{Host: subject, Claim: claim, OK: flaw == "", Detail: flaw}
}

// flawIf returns the flaw if it is there.
func flawIf(there bool, format string, args ...any) string {
	if !there {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func listed(names []string, what string) string {
	return flawIf(len(names) > 0, "%s %s", strings.Join(names, ", "), what)
}

// planIsClean is the verdict on a root module's next plan.
func planIsClean(root *Terraform) Verdict {
	plan := root.Tofu("plan -detailed-exitcode")
	_, summary, _ := strings.Cut(plan.Stdout, "\nPlan: ")
	summary, _, _ = strings.Cut(summary, "\n")
	return verdict(root.name, "the next plan is empty", flawIf(plan.ExitCode != 0, "it says: %s%s", summary, plan.Stderr))
}

// control breaks a second cluster as the scenario does, and has examine look at it with no remedy.
// It shows that the harm which a judge finds absent would have come.
func control(ctx context.Context, c *Cluster, s Scenario, examine func(*Cluster) (Verdict, error)) (_ Verdict, err error) {
	options := s.Options()
	if options.Dir, err = os.MkdirTemp(c.dir, "control-"); err != nil {
		return Verdict{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(options.Dir)) }()
	twin, err := Start(options)
	if err != nil {
		return Verdict{}, err
	}
	defer twin.Close()
	if err := errors.Join(s.Break(twin), ctx.Err()); err != nil {
		return Verdict{}, err
	}
	return examine(twin)
}
