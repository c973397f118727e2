package tf

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// trail is the way from a whole instance down to one place in it.
type trail []spot

func (t trail) end() spot { return t[len(t)-1] }

// changes returns the trail to each single value below this one that changes, or is unknown until
// the apply. It does not tell null from empty, which providers swap freely, nor in a guest from 0 or false.
// The family is empty for what is no guest.
func (t trail) changes(family Family) []trail {
	s, guest := t.end(), family != ""
	if s.unknown.set() || s.before.text() != s.after.text() && (!guest || !s.before.zero() || !s.after.zero()) {
		return []trail{slices.Clone(t)}
	}
	var found []trail
	for _, child := range s.children(guest) {
		found = append(found, append(t, child).changes(family)...)
	}
	if family == BPG && len(found) == 0 && s.before.length() != s.after.length() { // it reboots even for a block with nothing in it
		return []trail{slices.Clone(t)}
	}
	return found
}

// children returns the places directly in a spot that may differ.
func (s spot) children(guest bool) []spot {
	if guest && len(s.path) == 1 && slices.Contains([]string{"disk", "mount", "mountpoint"}, s.path[0]) {
		return s.devices()
	}
	keys := slices.DeleteFunc(slices.Concat(s.before.keys(), s.after.keys(), s.unknown.keys()), func(key string) bool {
		return s.unknown.at(key).data == nil && same(s.before.at(key).data, s.after.at(key).data)
	})
	slices.Sort(keys)
	var children []spot
	for _, key := range slices.Compact(keys) {
		children = append(children, s.child(key))
	}
	return children
}

// devices pairs a guest's disks by their slots, since their places in a list shift.
func (s spot) devices() []spot {
	var devices []spot
	old := s.before.keys()
	for _, key := range s.after.keys() {
		device := s.child(key)
		device.device, device.before = slotOf(device.after, key), value{}
		if i := slices.IndexFunc(old, func(was string) bool { return slotOf(s.before.at(was), was) == device.device }); i >= 0 {
			device.before, device.secretBefore = s.before.at(old[i]), s.secretBefore.under(old[i])
			old = slices.Delete(old, i, i+1)
		}
		devices = append(devices, device)
	}
	for _, key := range old {
		device := s.child(key)
		device.device, device.after, device.unknown = slotOf(device.before, key), value{}, value{}
		devices = append(devices, device)
	}
	return devices
}

// slotOf returns the key in Proxmox of the disk that is at a key of its list or map.
func slotOf(disk value, key string) string {
	slot := cmp.Or(disk.at("interface").text(), disk.at("slot").text(), key)
	if _, err := strconv.Atoi(slot); err == nil { // Telmate's older types give the bus, if any, and a number
		return cmp.Or(disk.at("type").text(), "number ") + slot
	}
	return slot
}

// same compares decoded JSON. Reflection would take a fifth of the time for a large plan.
func same(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, same)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, same)
	}
	return a == b
}

// length is 0 for anything but a list.
func (v value) length() int {
	list, _ := v.data.([]any)
	return len(list)
}

// zero reports whether a value holds nothing but null, "", 0 and false.
func (v value) zero() bool {
	if keys := v.keys(); len(keys) > 0 {
		return !slices.ContainsFunc(keys, func(key string) bool { return !v.at(key).zero() })
	}
	return v.text() == "" || v.data == false || v.data == json.Number("0")
}
