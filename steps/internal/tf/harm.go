package tf

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Effect is what an update in place does to a machine.
type Effect string

// The effects.
const (
	Wipe   Effect = "wipe"
	Reboot Effect = "reboot"
	Move   Effect = "move"
	Stop   Effect = "stop"
)

// Rule says that changing some attributes of a resource type has an effect.
type Rule struct {
	resourceType string
	attributes   string // patterns, separated by spaces
	effect       Effect

	offSwitch string // an attribute that forbids the effect when it is false
	unlessTo  string // a new value that is harmless
}

const (
	bpgVM        = "proxmox_virtual_environment_vm"
	bpgContainer = "proxmox_virtual_environment_container"
	telmateVM    = "proxmox_vm_qemu"
	openstackVM  = "openstack_compute_instance_v2"
)

// rules are the updates that are known to harm. A guest's disks are judged by diskHarms.
var rules = []Rule{
	{resourceType: openstackVM, attributes: "image_id image_name personality", effect: Wipe},
	{resourceType: openstackVM, attributes: "flavor_id flavor_name", effect: Reboot},
	{resourceType: openstackVM, attributes: "power_state", effect: Stop, unlessTo: "active"},

	{resourceType: bpgVM, attributes: "node_name", effect: Move},
	{resourceType: bpgVM, attributes: "started", effect: Stop, unlessTo: "true"},
	{
		resourceType: bpgVM, effect: Reboot, offSwitch: "reboot_after_update",
		attributes: "initialization bios machine agent boot_order hostpci vga scsi_hardware cpu memory " +
			"disk.*.aio disk.*.cache disk.*.discard disk.*.iothread disk.*.ssd",
	},
	{resourceType: bpgContainer, attributes: "started", effect: Stop, unlessTo: "true"},
	{resourceType: bpgContainer, attributes: "initialization", effect: Reboot},
	{resourceType: "proxmox_vm", attributes: "node_name", effect: Move},
	{resourceType: "proxmox_virtual_environment_vm2", attributes: "node_name", effect: Move},

	{resourceType: telmateVM, attributes: "target_node target_nodes", effect: Move},
	{resourceType: telmateVM, attributes: "vm_state power_state", effect: Stop, unlessTo: "running"},
	{
		resourceType: telmateVM, effect: Reboot, offSwitch: "automatic_reboot",
		attributes: "bios machine agent boot scsihw vga cpu cpu_type cores sockets memory " +
			"ciuser cipassword sshkeys nameserver searchdomain ipconfig*",
	},

	{resourceType: "aws_instance", attributes: "instance_type user_data user_data_base64", effect: Reboot},
	{resourceType: "aws_db_instance", attributes: "instance_class", effect: Reboot},
	{resourceType: "google_compute_instance", attributes: "machine_type", effect: Reboot},
	{resourceType: "azurerm_linux_virtual_machine", attributes: "size", effect: Reboot},
	{resourceType: "hcloud_server", attributes: "server_type", effect: Reboot},
}

// ParseRule reads a rule for a pattern such as "type.block.*.attribute".
func ParseRule(pattern, effect string) (Rule, error) {
	resourceType, attribute, _ := strings.Cut(pattern, ".")
	if _, err := path.Match(pattern, ""); err != nil || slices.Contains(strings.Split(attribute, "."), "") || resourceType == "" || strings.ContainsAny(pattern, " [") {
		return Rule{}, fmt.Errorf(`%q is no pattern such as "type.attribute" or "type.block.*.attribute"`, pattern)
	} else if !slices.Contains([]Effect{Wipe, Reboot, Move, Stop}, Effect(effect)) {
		return Rule{}, fmt.Errorf("%q is none of the effects wipe, reboot, move and stop", effect)
	}
	return Rule{resourceType: resourceType, attributes: attribute, effect: Effect(effect)}, nil
}

// Harm is an effect of an update, with the changes that cause it. It holds no sensitive value.
type Harm struct {
	Effect Effect
	Causes []string
}

// Harms returns what an update in place does to its machine, by the known rules and some more.
func (c Change) Harms(more []Rule) []Harm {
	applying := slices.DeleteFunc(slices.Concat(rules, more), func(rule Rule) bool {
		matches, _ := path.Match(rule.resourceType, c.Address.Type)
		return !matches
	})
	if _, isGuest := guestTypes[c.Address.Type]; c.Action != Update || len(applying) == 0 && !isGuest {
		return nil
	}
	whole := c.whole()
	causes := c.diskHarms(whole)
	for _, rule := range applying {
		if whole.after.at(rule.offSwitch).text() == "false" {
			continue
		}
		for pattern := range strings.FieldsSeq(rule.attributes) {
			for _, changed := range whole.changes(strings.Split(pattern, ".")) {
				if rule.unlessTo == "" || changed.after.text() != rule.unlessTo {
					causes[rule.effect] = append(causes[rule.effect], c.describe(changed))
				}
			}
		}
	}
	var harms []Harm
	for _, effect := range []Effect{Wipe, Move, Stop, Reboot} {
		if len(causes[effect]) > 0 {
			harms = append(harms, Harm{effect, slices.Compact(causes[effect])})
		}
	}
	return harms
}

// diskHarms matches a guest's disks by their keys, since their places in a list shift.
func (c Change) diskHarms(whole spot) map[Effect][]string {
	causes := map[Effect][]string{}
	before, _ := guestOf(Instance{Address: c.Address}, whole.before)
	after, _ := guestOf(Instance{Address: c.Address}, whole.after)
	for _, key := range slices.Sorted(maps.Keys(before.Disks)) {
		was := before.Disks[key]
		now, stays := after.Disks[key]
		switch place := whole.at(was.Path...); {
		case stays && now.Storage == was.Storage:
		case stays:
			place = whole.at(now.Path...)
			place.before, place.secretBefore = value{was.Storage}, whole.at(was.Path...).secretBefore
			causes[Move] = append(causes[Move], c.describe(place))
		case place.unknown.set():
			causes[Move] = append(causes[Move], c.describe(place))
		default:
			causes[Wipe] = append(causes[Wipe], "its disks, from which "+key+" is dropped")
		}
	}
	return causes
}
