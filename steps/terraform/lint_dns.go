package terraform

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/steps/internal/tfconfig"
)

// presence says whether an argument is given.
type presence int

const (
	absent presence = iota
	perhaps
	given
)

// arguments are those of a resource that are not empty, by their paths without "[0]".
type arguments map[string]cty.Value

func argumentsOf(resource tfconfig.Resource) arguments {
	found := arguments{}
	for where, value := range tfconfig.Flatten(resource.Arguments) {
		if text, isText := tfconfig.Text(value); !value.IsNull() && (!isText || text != "") {
			found[strings.ReplaceAll(where, "[0]", "")] = value
		}
	}
	return found
}

// has says whether any argument's path begins with one of prefixes.
func (a arguments) has(prefixes ...string) presence {
	most := absent
	for where, value := range a {
		below := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(where, prefix) })
		above := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(prefix, where+".") })
		if below && value.IsKnown() {
			return given
		} else if below || above && !value.IsKnown() {
			most = perhaps
		}
	}
	return most
}

// namesDNS says whether a cloud-init VM names DNS servers, and what to add if not. Any other resource
// needs none, and counts as one that does. A snippet for the network is on the host, and is not read.
func namesDNS(resource tfconfig.Resource) (_ presence, fix string) {
	a := argumentsOf(resource)
	switch resource.Type {
	case "proxmox_virtual_environment_vm":
		if !resource.Arguments.Type().HasAttribute("initialization") || resource.Arguments.GetAttr("initialization").RawEquals(cty.EmptyTupleVal) {
			break
		} else if a.has("initialization.network_data_file_id") == given {
			return perhaps, ""
		}
		return max(a.has("initialization.dns.server"), a.has("initialization.network_data_file_id")), `In its initialization block, add dns { servers = ["…"] }.`
	case "proxmox_vm_qemu":
		osType, _ := tfconfig.Text(a["os_type"])
		custom, _ := tfconfig.Text(a["cicustom"])
		switch {
		case strings.Contains(custom, "network="):
			return perhaps, ""
		case a.has("cicustom") == perhaps:
			return max(a.has("nameserver"), perhaps), ""
		case osType == "cloud-init" || a.has("ipconfig", "ciuser", "cicustom") != absent:
			return a.has("nameserver"), `Add nameserver = "…".`
		case a.has("os_type") == perhaps:
			return max(a.has("nameserver"), perhaps), ""
		}
	}
	return given, ""
}
