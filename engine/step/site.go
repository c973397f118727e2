package step

import "slices"

// Local is the name of the operator's machine.
const Local = "local"

// Host is what a kind may know about a host without asking it.
type Host struct {
	Name    string
	Address string // as in the inventory; may be empty
	Cluster string
	Groups  []string
	// VMID is the host's vars.vmid: the Proxmox guest that it is. It is 0 if the inventory does not say.
	VMID int
}

// Site is the inventory, whatever --limit and --cluster say. A kind must not change it.
type Site struct {
	Hosts     []Host // in inventory order
	Terraform []Terraform
}

// Group returns the hosts of a group, in inventory order.
func (s Site) Group(name string) []Host {
	return slices.DeleteFunc(slices.Clone(s.Hosts), func(h Host) bool { return !slices.Contains(h.Groups, name) })
}

// Terraform is a terraform block of the inventory: a root module, and how to run it.
type Terraform struct {
	Name string `json:"name"`
	On   string `json:"on"` // the host that has it, or [Local]
	// Dir is absolute on the operator's machine. On another host it may begin with ~/.
	Dir       string   `json:"dir"`
	Binary    string   `json:"binary,omitempty"`
	Workspace string   `json:"workspace,omitempty"`
	VarFiles  []string `json:"var_files,omitempty"` // relative to Dir, unless absolute
	// Env is where credentials go. Pass it on as [Command.Credentials].
	Env map[string]string `json:"env,omitempty"`
}
