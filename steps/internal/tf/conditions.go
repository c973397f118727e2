package tf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// condition narrows a rule. It sees the place that the rule names, and the whole instance.
type condition func(at, whole spot) bool

func both(a, b condition) condition {
	return func(at, whole spot) bool { return a(at, whole) && b(at, whole) }
}

func added(at, _ spot) bool { return at.before.zero() }

// dropped holds too for what is unknown as a whole.
func dropped(at, _ spot) bool { return !at.before.zero() && at.after.zero() }

// released is dropped, and known to be.
func released(at, whole spot) bool { return dropped(at, whole) && at.unknown.zero() }

func becomes(values ...string) condition {
	return func(at, _ spot) bool { return !at.unknown.set() && slices.Contains(values, at.after.text()) }
}

func wasTrue(at, _ spot) bool { return at.before.set() }

// noSmaller compares numbers, and sizes such as "32G". Gibibytes are the default.
func noSmaller(at, _ spot) bool {
	size := func(v value) (float64, bool) {
		digits := strings.TrimRight(v.text(), "KMGT")
		unit := map[string]float64{"K": 1, "M": 1 << 10, "G": 1 << 20, "": 1 << 20, "T": 1 << 30}[v.text()[len(digits):]]
		number, err := strconv.ParseFloat(digits, 64)
		return number * unit, err == nil && unit > 0
	}
	before, hadOne := size(at.before)
	after, hasOne := size(at.after)
	return hadOne && hasOne && after >= before
}

// hotplugs holds if Proxmox changes that kind of device in the running VM.
func hotplugs(kind string) condition {
	return func(_, whole spot) bool {
		setting := whole.child("hotplug")
		kinds := setting.after.text()
		if kinds == "" || kinds == "1" {
			kinds = "network,disk,usb"
		}
		return !setting.unknown.set() && slices.Contains(strings.Split(kinds, ","), kind)
	}
}

func onHotBus(at, _ spot) bool {
	return strings.HasPrefix(at.device, "scsi") || strings.HasPrefix(at.device, "virtio")
}

// holdsNoData holds for one of Telmate's disk blocks that was a CD or cloud-init drive, and is removed.
func holdsNoData(at, whole spot) bool {
	return released(at, whole) && slices.Contains([]string{"cdrom", "cloudinit"}, at.before.at("type").text())
}

// takesADisksSlot holds for an interface on which a bpg VM has a disk.
func takesADisksSlot(at, whole spot) bool {
	vm := Guest{Disks: map[string]Disk{}}
	vm.findBPGDisks(whole.before)
	_, taken := vm.Disks[at.after.text()]
	return taken || at.unknown.set()
}

// staysPut holds if a Telmate guest is on the node that it is to be on, or on one of them.
func staysPut(_, whole spot) bool {
	current := cmp.Or(whole.before.at("current_node").text(), whole.before.at("target_node").text())
	one, several := whole.child("target_node"), whole.after.at("target_nodes")
	if node := one.after.text(); node != "" || one.unknown.set() {
		return node != "" && node == current
	}
	return current != "" && slices.ContainsFunc(several.keys(), func(i string) bool { return several.at(i).text() == current })
}
