package lab_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/lab/pve"
)

// A transcript in testdata holds commands, each with what real programs print for
// it on both streams and, unless that is 0, its exit status:
//
//	$ a command
//	> that goes on
//	its output
//	[exit 1]
//
// The commands run in order on one machine. "$ #reboot" reboots it. The same
// transcripts run on simulated machines here, and on real ones under the tag real.
var transcripts = map[string]lab.HostSpec{
	"shell":          {},
	"files":          {Login: lab.Sudo},
	"text":           {},
	"processes":      {Login: lab.Sudo},
	"systemctl":      {},
	"apt":            {},
	"dnf":            {Packages: lab.DNF},
	"zypper":         {Packages: lab.Zypper},
	"resolver":       {},
	"resolved":       {DNS: lab.Networkd, Nameservers: []string{lab.DeadDNS}},
	"netplan":        {DNS: lab.NetplanDHCP, Nameservers: []string{lab.DeadDNS}},
	"networkmanager": {DNS: lab.NetworkManager, Nameservers: []string{lab.DeadDNS}},
	"dhclient":       {DNS: lab.Dhclient, Nameservers: []string{lab.DeadDNS}},
	"resolvconf":     {DNS: lab.Resolvconf, Nameservers: []string{lab.DeadDNS}},
	"swap":           {},
}

const rebootDirective = "#reboot"

type exchange struct{ script, output string }

func transcriptPath(name string) string { return filepath.Join("testdata", name+".txt") }

func readTranscript(t *testing.T, name string) []exchange {
	t.Helper()
	text, err := os.ReadFile(transcriptPath(name))
	if err != nil {
		t.Fatal(err)
	}
	var all []exchange
	for line := range strings.Lines(string(text)) {
		switch last := len(all) - 1; {
		case strings.HasPrefix(line, "$ "):
			all = append(all, exchange{script: strings.TrimSuffix(line[2:], "\n")})
		case strings.HasPrefix(line, "> ") && all[last].output == "":
			all[last].script += "\n" + strings.TrimSuffix(line[2:], "\n")
		default:
			all[last].output += line
		}
	}
	return all
}

// tier is a machine that a transcript can run on.
type tier struct {
	run    func(script string) (output string, status int)
	reboot func()
}

func (on tier) answer(script string) string {
	if script == rebootDirective {
		on.reboot()
		return ""
	}
	output, status := on.run("cd /mnt; umask 022; export LC_ALL=C.UTF-8; sh -c '" + strings.ReplaceAll(script, "'", `'\''`) + "' 2>&1 </dev/null")
	output = strings.NewReplacer("‘", "'", "’", "'").Replace(output)
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += " [no newline]\n"
	}
	if status != 0 {
		output += fmt.Sprintf("[exit %d]\n", status)
	}
	return output
}

func (on tier) check(t *testing.T, name string) {
	t.Helper()
	for _, e := range readTranscript(t, name) {
		if got := on.answer(e.script); got != e.output {
			t.Errorf("$ %s\n--- want\n%s--- got\n%s", e.script, e.output, got)
		}
	}
}

func TestSimulatedProgramsConform(t *testing.T) {
	for name, spec := range transcripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			_, m := single(t, spec)
			tier{reboot: m.Reboot, run: func(script string) (string, int) {
				r := m.Run(script)
				return r.Stdout, r.ExitCode
			}}.check(t, name)
		})
	}
}

// untranscribed are the programs that no transcript can call. So are those that come with RKE2,
// which the real tier lacks; they are installed outside /usr/bin and /usr/sbin.
var untranscribed = []string{
	"poweroff", "shutdown", // they end the machine
	"dhclient-script",                                                          // only dhclient does
	"update-rc.d",                                                              // it is modelled for hosts without systemd, and the real tier has none
	"qm", "pvesh", "pvesm", "pvecm", "pveversion", "ha-manager", "rbd", "ceph", // their transcripts are in their own packages
	"socat", // it is modelled only as a client of QEMU, which the real tier has no Proxmox for
}

func TestEveryProgramIsInATranscript(t *testing.T) {
	var called []string
	for name := range transcripts {
		for _, e := range readTranscript(t, name) {
			called = append(called, regexp.MustCompile(`[\w.-]+|\[`).FindAllString(e.script, -1)...)
		}
	}
	var installed []string
	for _, spec := range append(slices.Collect(maps.Values(transcripts)), lab.HostSpec{Proxmox: &pve.NodeSpec{}}) {
		_, m := single(t, spec)
		installed = append(installed, strings.Fields(m.Run("ls /usr/bin; ls /usr/sbin").Stdout)...)
	}
	slices.Sort(installed)
	for _, program := range slices.Compact(installed) {
		if !slices.Contains(called, program) && !slices.Contains(untranscribed, program) {
			t.Errorf("%s is in no transcript", program)
		}
	}
}
