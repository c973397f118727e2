//go:build real

package cmd_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/belay-run/belay/internal/realtest"
)

// BenchmarkAgainstBareClient pairs the whole program, journal and all, with a client that opens
// a channel for each command and records nothing. Both connect afresh each time, as a plain user.
func BenchmarkAgainstBareClient(b *testing.B) {
	const commands, script = 100, "uname -r"
	container := realtest.Container(b)
	for _, c := range []struct {
		name      string
		readOnly  bool
		roundTrip time.Duration
	}{
		{"read_only", true, 0},
		{"changing_20ms", false, 20 * time.Millisecond},
		{"changing", false, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			host, relay := container.Proxied(b)
			relay.Delay(c.roundTrip)
			var runbook strings.Builder
			for i := range commands {
				fmt.Fprintf(&runbook, "step \"command\" \"s%d\" {\non = \"h\"\nrun = %q\nread_only = %t\n}\n", i, script, c.readOnly)
			}
			w := newWorkspace(b, host.Inventory("h", "plain"), runbook.String())
			var ours, bare, ratios []float64
			for b.Loop() {
				ours = append(ours, timed(b, w.belay("run", "test.hcl").Run))
				bare = append(bare, timed(b, func() error { return bareClient(host, script, commands) }))
				ratios = append(ratios, ours[len(ours)-1]/bare[len(bare)-1])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "belay-s")
			b.ReportMetric(median(bare), "bare-s")
			b.ReportMetric(median(ratios), "ratio")
		})
	}
}

func timed(b *testing.B, do func() error) (seconds float64) {
	start := time.Now()
	if err := do(); err != nil {
		b.Fatal(err)
	}
	return time.Since(start).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func bareClient(host *realtest.Host, script string, times int) error {
	pem, readErr := os.ReadFile(host.IdentityFile)
	key, keyErr := ssh.ParsePrivateKey(pem)
	verify, knownErr := knownhosts.New(host.KnownHosts)
	if err := errors.Join(readErr, keyErr, knownErr); err != nil {
		return err
	}
	client, err := ssh.Dial("tcp", host.Addr(), &ssh.ClientConfig{User: "plain", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: verify})
	if err != nil {
		return err
	}
	for i := 0; i < times && err == nil; i++ {
		var session *ssh.Session
		if session, err = client.NewSession(); err == nil {
			_, err = session.Output(script)
		}
	}
	return errors.Join(err, client.Close())
}

// BenchmarkGigabyte reports belay's peak memory while a command prints 1 GiB.
func BenchmarkGigabyte(b *testing.B) {
	host := realtest.Container(b)
	for _, readOnly := range []bool{true, false} {
		b.Run(fmt.Sprint("read_only=", readOnly), func(b *testing.B) {
			w := newWorkspace(b, host.Inventory("h", "plain"),
				fmt.Sprintf("step \"command\" \"flood\" {\non = \"h\"\nrun = \"yes | head -c 1G\"\nread_only = %t\n}", readOnly))
			var peak int64
			for b.Loop() {
				command := w.belay("run", "test.hcl")
				timed(b, command.Run)
				peak = max(peak, command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(float64(peak)/1024, "peak-MiB")
		})
	}
}
