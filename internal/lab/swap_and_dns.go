package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Settings that have nothing to do with the incident, and must outlive its remedy.
const (
	bystanderMount   = "nas.lab.test:/export/swap-meet  /srv/swap-meet  nfs4  noauto,_netdev  0 0"
	bystanderOptions = "options timeout:2 attempts:3"
)

// bystanderFiles says where resolver options can last, under the owners that allow any.
var bystanderFiles = map[DNSOwner]string{
	PlainDNS:   "/etc/resolv.conf",
	Resolvconf: "/etc/resolvconf/resolv.conf.d/base",
}

func swapAndDNS() Scenario {
	const hosts = `hosts=["servers", "agents"]`
	return Scenario{
		Name:    "swap-and-dns",
		Summary: "Rebuilt nodes came up with swap on and with nameservers that no longer work",
		Story: `Five nodes were rebuilt from five different images. Each came up with swap on,
and asks a nameserver that is dead or knows nothing. Somebody has run swapoff
on server-1, which will last until its next reboot.
Turn swap off for good, and have every node use ` + GoodDNS + ` and ` + SecondDNS + `
with the search domain ` + Domain + `, so that ` + Mirror + ` resolves.`,
		Hosts: []HostSpec{
			{
				Name: "server-1", Groups: []string{"servers"}, Login: Sudo,
				DNS: CloudInit, Nameservers: []string{DeadDNS}, Swap: []SwapSource{SwapFile},
			},
			{
				Name: "server-2", Groups: []string{"servers"}, Login: Root,
				DNS: Resolvconf, Nameservers: []string{WrongDNS, GoodDNS}, Swap: []SwapSource{SwapPartition, SwapZramTools}, SwappedMiB: 300,
			},
			{
				Name: "agent-1", Groups: []string{"agents"}, Login: Sudo, Packages: DNF,
				DNS: NetworkManager, Nameservers: []string{DeadDNS}, Swap: []SwapSource{SwapZramGenerator},
			},
			{
				Name: "agent-2", Groups: []string{"agents"}, Login: Sudo,
				DNS: NetplanDHCP, Nameservers: []string{WrongDNS}, Swap: []SwapSource{SwapGPT, SwapUnit},
			},
			{
				Name: "agent-3", Groups: []string{"agents"}, Login: Root, NoSystemd: true, NoSFTP: true,
				DNS: Dhclient, Nameservers: []string{DeadDNS, WrongDNS}, Swap: []SwapSource{SwapFile},
			},
		},
		Break: breakSwapAndDNS,
		Runs: []Run{
			{Runbook: "disable-swap", Vars: []string{hosts, "reboot=true"}},
			{Runbook: "fix-dns", Vars: []string{
				hosts, fmt.Sprintf("nameservers=[%q, %q]", GoodDNS, SecondDNS), fmt.Sprintf("search=[%q]", Domain), "probe=" + Mirror, "reboot=false",
			}},
		},
		Judge: judgeSwapAndDNS,
	}
}

// breakSwapAndDNS adds what the hosts' traits cannot say: the bystanders, and a fix
// that only looks like one.
func breakSwapAndDNS(c *Cluster) error {
	var err error
	for _, m := range c.Hosts() {
		err = errors.Join(err, m.Do("echo '"+bystanderMount+"' >>/etc/fstab"))
		if file := bystanderFiles[m.spec.DNS]; file != "" {
			err = errors.Join(err, m.Do("echo '"+bystanderOptions+"' >>"+file+"; ! command -v resolvconf || resolvconf -u"))
		}
	}
	return errors.Join(err, c.Host("server-1").Do("swapoff -a"))
}

// judgeSwapAndDNS puts each host through all that has undone such fixes, and holds
// it to every claim at every stage.
func judgeSwapAndDNS(ctx context.Context, c *Cluster) ([]Verdict, error) {
	stages := []stage{
		{"now", func(*Machine) {}},
		{"after a lease renewal", (*Machine).RenewLease},
		{"after a reboot", (*Machine).Reboot},
		{"after a reboot as a new cloud-init instance", func(m *Machine) {
			m.NewInstance()
			m.Reboot()
		}},
	}
	return examine(ctx, c.Hosts(), stages, []claim{
		{"swap is off, and stays off", swapInUse},
		{"names resolve, and keep resolving", unresolvedNames},
		{"only the good nameservers are in use", badNameservers},
		{"unrelated settings are untouched", lostBystanders},
	})
}

func swapInUse(m *Machine) string {
	if areas := m.SwapAreas(); len(areas) > 0 {
		return "swap is on at " + strings.Join(areas, ", ")
	}
	return ""
}

func unresolvedNames(m *Machine) string {
	for _, name := range []string{Mirror, strings.TrimSuffix(Mirror, "."+Domain)} {
		if !m.Resolves(name) {
			return name + " does not resolve"
		}
	}
	return ""
}

func badNameservers(m *Machine) string {
	bad := slices.DeleteFunc(m.Nameservers(), func(server string) bool { return server == GoodDNS || server == SecondDNS })
	if len(bad) > 0 {
		return "it asks " + strings.Join(bad, ", ")
	}
	return ""
}

func lostBystanders(m *Machine) string {
	fstab := m.kernel().FS.Text("/etc/fstab")
	switch {
	case !strings.Contains(fstab, "\n"+bystanderMount+"\n"):
		return "fstab has lost its line for /srv/swap-meet"
	case m.Run("findmnt --fstab /").ExitCode != 0:
		return "fstab has lost its line for /"
	case bystanderFiles[m.spec.DNS] != "" && !strings.Contains(m.kernel().FS.Text("/etc/resolv.conf"), "\n"+bystanderOptions+"\n"):
		return "resolv.conf has lost " + bystanderOptions
	}
	return ""
}
