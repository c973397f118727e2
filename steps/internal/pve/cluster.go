package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Cluster is the membership as one node sees it.
type Cluster struct {
	Name    string // empty for a node that stands alone
	Quorate bool   // true for a node that stands alone
	Nodes   []Node // by name
}

// Node is a member of a cluster.
type Node struct {
	Name   string `json:"name"`
	IP     string `json:"ip"` // may be empty
	Online Bool   `json:"online"`
	Local  Bool   `json:"local"` // it is the one that was asked
}

const statusPath = "/cluster/status"

// Cluster reads the membership.
func (c Client) Cluster(ctx context.Context) (Cluster, error) {
	rows, err := get[[]struct {
		Node
		Type    string `json:"type"`
		Quorate Bool   `json:"quorate"`
	}](ctx, c, statusPath)
	if err != nil {
		return Cluster{}, err
	}
	var cluster Cluster
	for _, row := range rows {
		switch row.Type {
		case "cluster":
			cluster.Name, cluster.Quorate = row.Name, bool(row.Quorate)
		case "node":
			cluster.Nodes = append(cluster.Nodes, row.Node)
		}
	}
	if len(cluster.Nodes) == 0 {
		return Cluster{}, errors.New("pvesh get /cluster/status lists no node")
	}
	cluster.Quorate = cluster.Quorate || cluster.Name == "" && len(cluster.Nodes) == 1
	slices.SortFunc(cluster.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return cluster, nil
}

// Quorate is [Client.Cluster], but fails without quorum.
func (c Client) Quorate(ctx context.Context) (Cluster, error) {
	cluster, err := c.Cluster(ctx)
	if err == nil && !cluster.Quorate {
		err = new(cluster.NoQuorum())
	}
	return cluster, err
}

// NoQuorum explains that the node which was asked has no quorum.
func (c Cluster) NoQuorum() step.Problem {
	return step.Problem{
		Reason: fmt.Sprintf("%s has no quorum: of the cluster %s it sees only %s", c.Local(), c.Name, strings.Join(c.Names(true), ", ")),
		Fix:    "Bring the other nodes back, or mend the network between them: pvecm status",
	}
}

// Node finds a member.
func (c Cluster) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i], true
	}
	return Node{}, false
}

// Online reports whether a node is a member that is up.
func (c Cluster) Online(name string) bool {
	node, _ := c.Node(name)
	return bool(node.Online)
}

// Names returns the members that are online, or those that are not.
func (c Cluster) Names(online bool) []string {
	names := []string{}
	for _, node := range c.Nodes {
		if bool(node.Online) == online {
			names = append(names, node.Name)
		}
	}
	return names
}

// Local returns the name of the node that was asked.
func (c Cluster) Local() string {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return bool(n.Local) }); i >= 0 {
		return c.Nodes[i].Name
	}
	return ""
}

// Same reports whether two nodes speak of one cluster.
func (c Cluster) Same(other Cluster) bool {
	return c.Name == other.Name && slices.EqualFunc(c.Nodes, other.Nodes, func(a, b Node) bool {
		return a.Name == b.Name && (a.IP == b.IP || a.IP == "" || b.IP == "")
	})
}

// The types of guest.
const (
	VM        = "qemu"
	Container = "lxc"
)

// The usual states of a guest.
const (
	Running = "running"
	Stopped = "stopped"
	Unknown = "unknown"
)

// Guest is a VM or a container in the cluster's listing. Node and Lock are current. The rest is
// up to ten seconds old, and is missing when Status is [Unknown].
type Guest struct {
	VMID     Int    `json:"vmid"`
	Type     string `json:"type"`
	Node     string `json:"node"`
	Name     Text   `json:"name"`
	Status   string `json:"status"` // may also be a state of QEMU, such as "paused"
	Template Bool   `json:"template"`
	Lock     string `json:"lock"`
	HAState  string `json:"hastate"`
	Memory   Int    `json:"maxmem"` // bytes

	// NodeDown says that the guest's node is offline. Status is then [Unknown].
	NodeDown bool `json:"-"`
}

// String names the guest for people: "VM 201 (worker-1)".
func (g Guest) String() string {
	text := fmt.Sprint("VM ", g.VMID)
	if g.Type == Container {
		text = fmt.Sprint("container ", g.VMID)
	}
	if g.Name != "" {
		text += " (" + string(g.Name) + ")"
	}
	return text
}

// Guests are in the order of their ids.
type Guests []Guest

// Guests lists every guest of the cluster, whether its node is up or not.
func (c Client) Guests(ctx context.Context, cluster Cluster) (Guests, error) {
	guests, err := get[Guests](ctx, c, "/cluster/resources", "--type", "vm")
	for i, guest := range guests {
		// For five minutes after a node dies, its guests are listed as they last were.
		if !cluster.Online(guest.Node) {
			guests[i].NodeDown, guests[i].Status = true, Unknown
		}
	}
	slices.SortFunc(guests, func(a, b Guest) int { return cmp.Compare(a.VMID, b.VMID) })
	return guests, err
}

// Find returns the guest with an id.
func (g Guests) Find(vmid int) (Guest, bool) {
	if i := slices.IndexFunc(g, func(guest Guest) bool { return int(guest.VMID) == vmid }); i >= 0 {
		return g[i], true
	}
	return Guest{}, false
}

// RequireVM is [Guests.Find], and adds a refusal unless it finds a VM.
func (g Guests) RequireVM(report *step.Report, vmid int) (Guest, bool) {
	guest, exists := g.Find(vmid)
	if !exists {
		report.Refuse(fmt.Sprintf("the cluster has no VM %d", vmid), "List the guests: pvesh get /cluster/resources --type vm")
	} else if guest.Type != VM {
		report.Refuse(guest.String()+" is no VM", "Containers are the business of pct.")
	}
	return guest, guest.Type == VM
}

// Replication is a job that copies a guest's local disks to another node.
type Replication struct {
	Guest  Int    `json:"guest"`
	Target string `json:"target"`
}

// Replications lists the cluster's replication jobs.
func (c Client) Replications(ctx context.Context) ([]Replication, error) {
	return get[[]Replication](ctx, c, "/cluster/replication")
}
