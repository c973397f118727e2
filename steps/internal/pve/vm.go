package pve

import (
	"context"
	"fmt"
)

func vmPath(node string, vmid int) string { return fmt.Sprintf("/nodes/%s/qemu/%d", node, vmid) }

// Status is what a VM's own node says of it, now.
type Status struct {
	Process string `json:"status"`    // [Running] if there is a QEMU process, or else [Stopped]
	QEMU    string `json:"qmpstatus"` // "running", "paused", "io-error" and so on
	Lock    string `json:"lock"`
	PID     Int    `json:"pid"`
	HA      struct {
		Managed Bool   `json:"managed"`
		State   string `json:"state"`
	} `json:"ha"`
}

// Live reports whether the VM has a process, and so holds memory.
func (s Status) Live() bool { return s.Process == Running }

// State is [Running] only if the guest's processors run.
func (s Status) State() string {
	if s.Live() && s.QEMU != "" {
		return s.QEMU
	}
	return s.Process
}

// Managed reports whether the HA manager, and not qm, starts, stops and moves the VM.
func (s Status) Managed() bool { return bool(s.HA.Managed) && s.HA.State != "ignored" }

// StatusOf is the request of [Client.Status].
func StatusOf(node string, vmid int) Request { return request(vmPath(node, vmid) + "/status/current") }

// Status asks the node that a VM is on.
func (c Client) Status(ctx context.Context, node string, vmid int) (Status, error) {
	status, err := get[Status](ctx, c, StatusOf(node, vmid))
	if err == nil && status.Process != Running && status.Process != Stopped {
		err = fmt.Errorf("%s does not say whether VM %d runs", node, vmid)
	}
	return status, err
}

// Preconditions is Proxmox's own view of a migration. It is far from a whole check: it knows
// nothing of memory, space, processors, bridges, snapshots or whether a node is up.
type Preconditions struct {
	Devices []string `json:"local_resources"`  // keys of the configuration, such as "hostpci0"
	Mapped  []string `json:"mapped-resources"` // the devices that are given by a cluster-wide mapping
	Disks   []struct {
		ID   Volume `json:"volid"`
		Size Int    `json:"size"`
	} `json:"local_disks"`
	// Nodes may list a node against which nothing speaks, and may be missing altogether.
	Nodes map[string]struct {
		MissingDevices []string     `json:"unavailable-resources"`
		Blockers       []HAResource `json:"blocking-ha-resources"`
	} `json:"not_allowed_nodes"`
	// Companions are the HA resources that an affinity rule moves along with the VM.
	Companions []string `json:"dependent-ha-resources"`
}

// HAResource is a guest, such as "vm:101", and the type of HA rule by which it is in the way.
type HAResource struct {
	ID    string `json:"sid"`
	Cause string `json:"cause"`
}

// PreconditionsOf is the request of [Client.Preconditions].
func PreconditionsOf(node string, vmid int) Request { return request(vmPath(node, vmid) + "/migrate") }

// Preconditions fails for a VM that is locked, and without quorum.
func (c Client) Preconditions(ctx context.Context, node string, vmid int) (Preconditions, error) {
	answer, err := get[Preconditions](ctx, c, PreconditionsOf(node, vmid))
	return answer, c.blameStorage(ctx, node, err)
}
