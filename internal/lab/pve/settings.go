package pve

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var (
	dnsName    = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)
	tagName    = regexp.MustCompile(`^\w[\w+.-]*$`)
	listMarks  = regexp.MustCompile(`[\s,;]+`)
	macAddress = regexp.MustCompile(`([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}`)
	netModel   = regexp.MustCompile(`^(virtio|e1000|e1000e|rtl8139|vmxnet3)$`)
	netOption  = regexp.MustCompile(`^(model|macaddr|bridge|queues|rate|tag|trunks|firewall|link_down|mtu)$`)
)

func splitList(list string) []string { return strings.Fields(listMarks.ReplaceAllString(list, " ")) }

func boolean(text string) string { return booleans[strings.ToLower(text)] }

// checkSetting refuses what the API's schema does.
func checkSetting(key, value string) error {
	_, notNumber := strconv.ParseUint(value, 10, 32)
	switch {
	case !knownKey(key):
		return badParameter(key, "property is not defined in schema and the schema does not allow additional properties")
	case value == "":
	case key != "description" && strings.Contains(value, "\n"):
		return badParameter(key, "property contains a line feed")
	case booleanKey.MatchString(key) && boolean(value) == "":
		return badParameter(key, fmt.Sprintf("type check ('boolean') failed - got '%s'", value))
	case numberKey.MatchString(key) && notNumber != nil:
		return badParameter(key, fmt.Sprintf("type check ('integer') failed - got '%s'", value))
	case key == "memory" && (config{key: value}).memoryMiB() < 16:
		return badParameter(key, "invalid format - format error\nmemory.current: value must have a minimum value of 16\n")
	case key == "name" && !dnsName.MatchString(value):
		return badParameter(key, "invalid format - value does not look like a valid DNS name\n")
	case key == "tags" && slices.ContainsFunc(splitList(value), func(tag string) bool { return !tagName.MatchString(tag) }):
		return badParameter(key, "invalid format - invalid characters in tag\n")
	case key == "nameserver":
		for _, server := range splitList(value) {
			if _, err := netip.ParseAddr(server); err != nil && !dnsName.MatchString(server) {
				return badParameter(key, "invalid format - value does not look like a valid address: "+server+"\n")
			}
		}
	}
	return nil
}

// normalize returns a setting as Proxmox stores it.
func (c *Cluster) normalize(g *guest, key, value string) (string, error) {
	switch {
	case value == "":
	case booleanKey.MatchString(key):
		return boolean(value), nil
	case numberKey.MatchString(key):
		return strconv.Itoa(config{key: value}.number(key, 0)), nil
	case key == "description":
		return strings.TrimRightFunc(value, unicode.IsSpace), nil
	case key == "tags":
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(splitList(strings.ToLower(value))))), ";"), nil
	case netKey.MatchString(key) && !g.container:
		return normalizeCard(key, value, c.mac(g, key+g.config[key]))
	}
	return value, nil
}

// normalizeCard rewrites a network card: model and address first, and the rest in order. One that names
// no address gets a new one, even if the card had one before.
func normalizeCard(key, value, newMAC string) (string, error) {
	card := config{"macaddr": newMAC}
	for item := range strings.SplitSeq(value, ",") {
		name, text, paired := strings.Cut(item, "=")
		switch {
		case item == "":
		case !paired:
			card["model"] = name
		case netModel.MatchString(name):
			card["model"], card["macaddr"] = name, text
		case !netOption.MatchString(name):
			return "", badParameter(key, fmt.Sprintf("invalid format - format error\n%s.%s: property is not defined in schema and the schema does not allow additional properties\n", key, name))
		case (name == "firewall" || name == "link_down") && boolean(text) != "":
			card[name] = boolean(text)
		default:
			card[name] = text
		}
	}
	if card["model"] == "" {
		return "", badParameter(key, fmt.Sprintf("invalid format - format error\n%s.model: property is missing and it is not optional\n", key))
	}
	items := []string{card["model"] + "=" + card["macaddr"]}
	for _, name := range slices.Sorted(maps.Keys(card)) {
		if name != "model" && name != "macaddr" {
			items = append(items, name+"="+card[name])
		}
	}
	return strings.Join(items, ","), nil
}
