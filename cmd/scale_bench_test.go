package cmd_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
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
				command := w.belay("run", "test.hcl")
				times, peak = append(times, timed(b, command.Run)), max(peak, peakMegabytes(command))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "s")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

// fleet starts hosts, a hundred to a practice cluster, and returns the text of their inventory.
func fleet(b *testing.B, count int) string {
	var inventory strings.Builder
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
		text, err := os.ReadFile(cluster.Inventory())
		if err != nil {
			b.Fatal(err)
		}
		inventory.Write(text)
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

// peakMegabytes returns the most memory that a finished command had resident.
func peakMegabytes(command *exec.Cmd) float64 {
	peak := float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return peak / 1e6
}
