package tf

import "strings"

// Addresses returns what the state has for a guest's addresses: those that were asked for, and
// then those that the provider once saw. They are unchecked text, such as "dhcp" or "192.0.2.1/24".
func (g Guest) Addresses() []string {
	v := g.Attributes.value()
	var all []string
	add := func(path ...string) { all = append(all, v.at(path...).text()) }
	if g.Family == Telmate {
		for part := range strings.SplitSeq(v.at("ipconfig0").text(), ",") {
			if address, ok := strings.CutPrefix(part, "ip="); ok {
				all = append(all, address)
			}
		}
		add("network", "0", "ip")
		add("default_ipv4_address")
		return all
	}
	for _, i := range v.at("initialization", "0", "ip_config").keys() {
		add("initialization", "0", "ip_config", i, "ipv4", "0", "address")
	}
	// There is a list for each interface, among them those of containers and of Kubernetes.
	for _, i := range v.at("ipv4_addresses").keys() {
		if name := v.at("network_interface_names", i).text(); strings.HasPrefix(name, "eth") || strings.HasPrefix(name, "en") {
			add("ipv4_addresses", i, "0")
		}
	}
	return all
}
