package cmd_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/lab"
)

// BenchmarkManyHosts runs ten changing steps on simulated hosts. They live in this process and
// belay in its own, so that the memory is belay's alone; the time is that of both.
func BenchmarkManyHosts(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var runbook strings.Builder
			for i := range 10 {
				fmt.Fprintf(&runbook, "step \"command\" \"s%d\" {\non = \"fleet\"\nrun = \"echo ${host.name} | tee /tmp/%[1]d\"\n}\n", i)
			}
			w := newWorkspace(b, fleet(b, count), runbook.String())
			var times []float64
			var peak float64
			for b.Loop() {
				seconds, megabytes := measured(b, w.belay("run", "test.hcl"))
				times, peak = append(times, seconds), max(peak, megabytes)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "s")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

// fleet starts hosts, a hundred to a practice cluster, and returns the text of their inventory.
// As on a real site, one known_hosts has them all.
func fleet(b *testing.B, count int) string {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			b.Fatal(err)
		}
		return string(text)
	}
	var inventory, keys strings.Builder
	knownHosts := filepath.Join(b.TempDir(), "known_hosts")
	for first := 0; first < count; first += 100 {
		var hosts []lab.HostSpec
		for i := range 100 {
			hosts = append(hosts, lab.HostSpec{Name: fmt.Sprint("h", first+i), Groups: []string{"fleet"}})
		}
		cluster, err := lab.Start(lab.Options{Dir: b.TempDir(), Hosts: hosts})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(cluster.Close)
		its := cluster.Workstation().KnownHosts
		keys.WriteString(read(its))
		inventory.WriteString(strings.ReplaceAll(read(cluster.Inventory()), its, knownHosts))
	}
	if err := os.WriteFile(knownHosts, []byte(keys.String()), 0o600); err != nil {
		b.Fatal(err)
	}
	return inventory.String()
}

// BenchmarkHelp is the cost of starting the program.
func BenchmarkHelp(b *testing.B) {
	for b.Loop() {
		timed(b, exec.Command("belay", "--help").Run)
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

// peakVariable names a file in which belay, as TestMain runs it, leaves its status on Linux. The
// peak that wait(2) reports would not do, as it starts from that of the parent.
const peakVariable = "TEST_STATUS_FILE"

func leaveStatus() {
	if path := os.Getenv(peakVariable); path != "" {
		status, _ := os.ReadFile("/proc/self/status")
		_ = os.WriteFile(path, status, 0o600) // measured notices
	}
}

// measured runs belay, and returns its time and the most memory that it had resident.
func measured(b *testing.B, belay *exec.Cmd) (seconds, megabytes float64) {
	path := filepath.Join(b.TempDir(), "status")
	belay.Env = append(belay.Env, peakVariable+"="+path)
	seconds = timed(b, belay.Run)
	status, _ := os.ReadFile(path)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		b.Skip("memory is measured on Linux")
	}
	return seconds, kibibytes * 1024 / 1e6
}
