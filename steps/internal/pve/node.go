package pve

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// NodeStatus is a node's hardware and load, now.
type NodeStatus struct {
	// Memory leaves out "free", which counts the cache in one version and not in the next.
	Memory struct {
		Total Int `json:"total"`
		Used  Int `json:"used"`
	} `json:"memory"`
	CPU struct {
		Model   string `json:"model"`
		Flags   string `json:"flags"` // separated by spaces
		Threads Int    `json:"cpus"`
	} `json:"cpuinfo"`
	Version string `json:"pveversion"` // "pve-manager/8.4.1/2a5fa54a8503f96d"
}

// Major returns the node's major version, or 0 if it cannot be told.
func (s NodeStatus) Major() int {
	_, version, _ := strings.Cut(s.Version, "/")
	major, _, _ := strings.Cut(version, ".")
	number, _ := strconv.Atoi(major)
	return number
}

// NodeStatus asks a node that is online.
func (c Client) NodeStatus(ctx context.Context, node string) (NodeStatus, error) {
	status, err := get[NodeStatus](ctx, c, "/nodes/"+node+"/status")
	if err == nil && (status.Memory.Total <= 0 || status.Memory.Used <= 0) {
		err = fmt.Errorf("%s does not say how much memory it has and uses", node)
	}
	return status, err
}

// ExpectNodeStatus says that [Client.NodeStatus] is about to be called for each of the nodes.
func (c Client) ExpectNodeStatus(ctx context.Context, nodes []string) {
	c.expect(ctx, nodes, "/status")
}

// Bridges lists what a VM's network card can be plugged into on a node, SDN networks included.
func (c Client) Bridges(ctx context.Context, node string) ([]string, error) {
	rows, err := get[[]struct {
		Name Text `json:"iface"`
	}](ctx, c, "/nodes/"+node+"/network", "--type", "any_bridge")
	var names []string
	for _, row := range rows {
		names = append(names, string(row.Name))
	}
	slices.Sort(names)
	return names, err
}

// Storage is a storage as one node has it.
type Storage struct {
	Name    string `json:"storage"`
	Type    string `json:"type"`
	Content string `json:"content"` // separated by commas
	Shared  Bool   `json:"shared"`
	Enabled Bool   `json:"enabled"`
	Active  Bool   `json:"active"`
	Free    Int    `json:"avail"` // bytes
}

// Holds reports whether the storage takes a type of content, such as "images".
func (s Storage) Holds(content string) bool {
	return slices.Contains(strings.Split(s.Content, ","), content)
}

// Storages returns the storages that a node is allowed to use, by name.
func (c Client) Storages(ctx context.Context, node string) (map[string]Storage, error) {
	rows, err := get[[]Storage](ctx, c, "/nodes/"+node+"/storage")
	storages := map[string]Storage{}
	for _, row := range rows {
		if row.Enabled {
			storages[row.Name] = row
		}
	}
	return storages, err
}

// Volumes lists, in order, the VM disks on a node's storage, whether anything refers to them or not.
func (c Client) Volumes(ctx context.Context, node, storage string) ([]Volume, error) {
	return c.volumes(ctx, node, storage, "images")
}

// GuestVolumes is [Client.Volumes] with those of containers.
func (c Client) GuestVolumes(ctx context.Context, node, storage string) ([]Volume, error) {
	return c.volumes(ctx, node, storage, "images", "rootdir")
}

// ExpectVolumes says that the volumes of a storage are about to be listed on each of the nodes.
func (c Client) ExpectVolumes(ctx context.Context, nodes []string, storage string) {
	c.expect(ctx, nodes, "/storage/"+storage+"/content")
}

func (c Client) volumes(ctx context.Context, node, storage string, contents ...string) ([]Volume, error) {
	rows, err := get[[]struct {
		ID      Volume `json:"volid"`
		Content string `json:"content"`
	}](ctx, c, "/nodes/"+node+"/storage/"+storage+"/content")
	var volumes []Volume
	for _, row := range rows {
		if slices.Contains(contents, row.Content) {
			volumes = append(volumes, row.ID)
		}
	}
	slices.Sort(volumes)
	return volumes, err
}
