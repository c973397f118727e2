package discover

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/belay-run/belay/steps/internal/pve"
)

func TestTheAddressForSSHComesFirst(t *testing.T) {
	var interfaces []pve.Interface
	if err := json.Unmarshal([]byte(`[
		{"name": "lo", "ip-addresses": [{"ip-address": "127.0.0.1", "prefix": 8}]},
		{"name": "flannel.1", "hardware-address": "4a:00:00:00:00:09", "ip-addresses": [{"ip-address": "10.42.0.0", "prefix": 32}]},
		{"name": "ens19", "hardware-address": "bc:24:11:00:00:02", "ip-addresses": [{"ip-address": "198.51.100.7", "prefix": 24}]},
		{"name": "ens18", "hardware-address": "bc:24:11:00:00:01", "ip-addresses": [
			{"ip-address": "192.0.2.200", "prefix": 32}, {"ip-address": "fe80::1%4", "prefix": 64}, {"ip-address": "2001:db8::7", "prefix": 64},
			{"ip-address": "169.254.3.4", "prefix": 16}, {"ip-address": "192.0.2.7\"\n", "prefix": 24}, {"ip-address": "192.0.2.7", "prefix": 24}]},
		{"name": "down", "hardware-address": "bc:24:11:00:00:03"}]`), &interfaces); err != nil {
		t.Fatal(err)
	}
	got := addressesOf(interfaces, []string{"BC:24:11:00:00:01", "BC:24:11:00:00:02", "BC:24:11:00:00:03"})
	if want := []string{"192.0.2.7", "198.51.100.7", "2001:db8::7", "192.0.2.200"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
