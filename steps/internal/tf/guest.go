package tf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Family is the provider that a guest's resource type belongs to.
type Family string

// The Proxmox providers.
const (
	BPG     Family = "bpg"
	Telmate Family = "telmate"
)

// guestType is what differs between the resource types that are Proxmox guests.
type guestType struct {
	family    Family
	container bool
}

var guestTypes = map[string]guestType{
	bpgVM:                                   {BPG, false},
	bpgContainer:                            {BPG, true},
	"proxmox_vm":                            {BPG, false},
	"proxmox_virtual_environment_vm2":       {BPG, false},
	"proxmox_cloned_vm":                     {BPG, false},
	"proxmox_virtual_environment_cloned_vm": {BPG, false},
	telmateVM:                               {Telmate, false},
	"proxmox_lxc":                           {Telmate, true},
	"proxmox_lxc_guest":                     {Telmate, true},
}

// Guest is an instance that is a Proxmox VM or container.
type Guest struct {
	Instance
	Family    Family
	Container bool
	VMID      int // 0 if the attributes do not say
	Name      string
	Node      string
	// Nodes is set only by [Configured], for a guest that may be on any of several.
	Nodes []string
	// Disks are by their key in Proxmox: scsi0, efidisk0, rootfs.
	Disks map[string]Disk
}

// Disk is a volume of a guest.
type Disk struct {
	Storage string
	Path    Path // of the attribute that names the storage
}

// Guests returns the guests of a state, the deposed ones too.
func (s *State) Guests() []Guest {
	var guests []Guest
	for _, instance := range s.Instances {
		if guest, ok := AsGuest(instance); ok {
			guests = append(guests, guest)
		}
	}
	return guests
}

// Guest returns the guest with a VMID, and reports whether there is one. It is an error if several
// instances claim the VMID, or if none does while one does not say which it has.
func (s *State) Guest(vmid int) (Guest, bool, error) {
	var found, nameless []Guest
	for _, guest := range s.Guests() {
		switch guest.VMID {
		case vmid:
			found = append(found, guest)
		case 0:
			nameless = append(nameless, guest)
		}
	}
	switch {
	case len(found) > 1:
		return Guest{}, false, fmt.Errorf("both %s and %s claim the VMID %d", found[0].Label(), found[1].Label(), vmid)
	case len(found) == 1:
		return found[0], true, nil
	case len(nameless) > 0:
		return Guest{}, false, fmt.Errorf("the state does not say which VMID %s has", nameless[0].Label())
	}
	return Guest{}, false, nil
}

// Label returns the address, and the key of a deposed object with it.
func (i Instance) Label() string { return label(i.Address, i.Deposed) }

func label(address Address, deposed string) string {
	if deposed != "" {
		return fmt.Sprintf("%s (deposed object %s)", address, deposed)
	}
	return address.String()
}

// AsGuest reads an instance as a guest, and reports whether it is one.
func AsGuest(instance Instance) (Guest, bool) {
	if _, ok := guestTypes[instance.Address.Type]; !ok {
		return Guest{}, false
	}
	return guestOf(instance, instance.Attributes.value())
}

// guestOf is [AsGuest] with the attributes decoded.
func guestOf(instance Instance, v value) (Guest, bool) {
	kind, ok := guestTypes[instance.Address.Type]
	if !ok || instance.Address.Data {
		return Guest{}, false
	}
	guest := Guest{Instance: instance, Family: kind.family, Container: kind.container, Disks: map[string]Disk{}}
	text := func(path ...string) string { return v.at(path...).text() }
	guest.Name = cmp.Or(text("name"), text("hostname"), text("initialization", "0", "hostname"))

	// The id is what the provider asks Proxmox for. The attribute may be null, 0 or -1.
	id := strings.Split(text("id"), "/")
	for _, number := range []string{id[len(id)-1], text("vm_id"), text("vmid"), text("guest_id")} {
		if vmid, err := strconv.Atoi(number); err == nil && vmid > 0 {
			guest.VMID = vmid
			break
		}
	}
	if kind.family == BPG {
		guest.Node = text("node_name")
		guest.findBPGDisks(v)
		return guest, true
	}
	if guest.Node = cmp.Or(text("target_node"), text("current_node")); guest.Node == "" && len(id) == 3 {
		guest.Node = id[0]
	}
	guest.findTelmateDisks(v)
	return guest, true
}

// NodeAttribute returns the name of the argument that places the guest.
func (g Guest) NodeAttribute() string {
	if g.Family == BPG {
		return "node_name"
	}
	return "target_node"
}

// Storage returns the storage of each disk, by the disk's key.
func (g Guest) Storage() map[string]string {
	storage := map[string]string{}
	for key, disk := range g.Disks {
		storage[key] = disk.Storage
	}
	return storage
}

func (g Guest) addDisk(v value, key string, path ...string) {
	// A mount point names a storage, a volume on one, or a path on the host.
	if storage, _, _ := strings.Cut(v.at(path...).text(), ":"); storage != "" && storage[0] != '/' && key != "" {
		g.Disks[key] = Disk{Storage: storage, Path: path}
	}
}

func (g Guest) findBPGDisks(v value) {
	if g.Container {
		g.addDisk(v, "rootfs", "disk", "0", "datastore_id")
		for _, i := range v.at("mount_point").keys() {
			g.addDisk(v, "mp"+i, "mount_point", i, "volume")
		}
		return
	}
	for _, i := range v.at("disk").keys() { // a list, or in the experimental types a map by key
		g.addDisk(v, cmp.Or(v.at("disk", i, "interface").text(), i), "disk", i, "datastore_id")
	}
	g.addDisk(v, "efidisk0", "efi_disk", "0", "datastore_id")
	g.addDisk(v, "tpmstate0", "tpm_state", "0", "datastore_id")
	g.addDisk(v, cmp.Or(v.at("initialization", "0", "interface").text(), "ide2"), "initialization", "0", "datastore_id")
}

func (g Guest) findTelmateDisks(v value) {
	g.addDisk(v, "rootfs", "rootfs", "0", "storage")
	g.addDisk(v, "rootfs", "root_mount", "0", "storage")
	for _, i := range v.at("mountpoint").keys() {
		g.addDisk(v, "mp"+cmp.Or(v.at("mountpoint", i, "slot").text(), i), "mountpoint", i, "storage")
	}
	g.addDisk(v, "efidisk0", "efidisk", "0", "storage")
	g.addDisk(v, "tpmstate0", "tpm_state", "0", "storage")
	for _, i := range v.at("disk").keys() {
		key := cmp.Or(v.at("disk", i, "slot").text(), i)
		if _, err := strconv.Atoi(key); err == nil { // before 3.0 the type is the bus, and the slot a number
			key = v.at("disk", i, "type").text() + key
		}
		g.addDisk(v, key, "disk", i, "storage")
	}
	for _, bus := range v.at("disks", "0").keys() {
		for _, key := range v.at("disks", "0", bus, "0").keys() {
			for _, medium := range []string{"disk", "cloudinit"} {
				g.addDisk(v, key, "disks", "0", bus, "0", key, "0", medium, "0", "storage")
			}
		}
	}
}

// Place records in the guest's attributes that it is on node, with its disks on the storage given
// for their keys. Disks that are not given, and keys that the state does not know, are left alone.
func (g Guest) Place(a *Attributes, node string, storage map[string]string) error {
	type edit struct {
		path Path
		text string
	}
	var edits []edit
	for _, name := range []string{g.NodeAttribute(), "current_node"} {
		if a.Text(name) != "" {
			edits = append(edits, edit{Path{name}, node})
		}
	}
	if _, rest, ok := strings.Cut(a.Text("id"), "/"); ok && g.Family == Telmate {
		edits = append(edits, edit{Path{"id"}, node + "/" + rest})
	}
	for key, disk := range g.Disks {
		if storage[key] != "" {
			edits = append(edits, edit{disk.Path, storage[key] + strings.TrimPrefix(a.Text(disk.Path...), disk.Storage)})
		}
	}
	for _, e := range edits {
		if a.Text(e.path...) == e.text {
			continue
		} else if err := a.Set(e.text, e.path...); err != nil {
			return err
		}
	}
	return nil
}
