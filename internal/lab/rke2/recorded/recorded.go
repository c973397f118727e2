// Package recorded gives tests what a real RKE2 printed: a build of the 1.35 line from February 2026
// that calls itself v1.34.3+rke2r1, with etcd 3.6.7, on Debian 12 with systemd 252. The files are
// excerpts. Both the simulation and belay's parsers are held to them.
package recorded

import (
	"embed"
	"regexp"
	"strconv"
	"testing"
)

//go:embed testdata
var files embed.FS

// Exchange is one command on one host.
type Exchange struct {
	Host, Command  string
	Stdout, Stderr string
	ExitCode       int
}

// Text returns a whole file.
func Text(t testing.TB, name string) string {
	t.Helper()
	text, err := files.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var exchange = regexp.MustCompile(`(?s)### ([\w-]+)[ \d:]*\$ ([^\n]*)\n--- stdout\n(.*?)--- stderr\n(.*?)--- exit (\d+)\n`)

// Exchanges returns the commands of a file, in order.
func Exchanges(t testing.TB, name string) (all []Exchange) {
	t.Helper()
	for _, match := range exchange.FindAllStringSubmatch(Text(t, name), -1) {
		code, _ := strconv.Atoi(match[5]) // the pattern has checked it
		all = append(all, Exchange{match[1], match[2], match[3], match[4], code})
	}
	if len(all) == 0 {
		t.Fatalf("%s has no commands", name)
	}
	return all
}
