// Package swap models a machine's memory, disk and swap: the programs that work on
// them, and each of the ways in which swap comes on at boot.
package swap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/belay-run/belay/internal/lab/cloudinit"
	"github.com/belay-run/belay/internal/lab/initsys"
	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/vfs"
)

const (
	errBusy     vfs.Errno = "Device or resource busy"
	errNoMemory vfs.Errno = "Cannot allocate memory"
)

// Memory is the memory of one machine. Sizes are in KiB.
type Memory struct {
	system *initsys.System
	cloud  *cloudinit.Agent
	files  *vfs.FS
	total  int64

	mu         sync.Mutex
	used       int64
	overflow   int64 // goes to the first swap area of the first boot
	areas      []area
	partitions []partition
}

type area struct {
	path, kind string
	size, used int64
	priority   int
}

// Install gives a machine memory, half of it in use, and a disk with no swap. Once
// it has swap, swappedMiB more are in use there.
func Install(system *initsys.System, cloud *cloudinit.Agent, totalMiB, swappedMiB int) *Memory {
	m := system.Machine
	mem := &Memory{system: system, cloud: cloud, files: m.FS, total: int64(totalMiB) << 10, overflow: int64(swappedMiB) << 10}
	mem.installDisk()
	m.FS.Generate("/proc/swaps", mem.procSwaps)
	m.FS.Generate("/proc/meminfo", mem.procMeminfo)
	m.Observe("swap", mem.procSwaps)
	m.OnPowerOn(func() {
		mem.mu.Lock()
		mem.areas, mem.used = nil, mem.total/2
		mem.mu.Unlock()
		for _, device := range m.FS.List("/dev", "zram*") {
			m.FS.Drop(device)
		}
	})
	m.Install(
		kernel.Program{Path: "/usr/sbin/swapon", Flags: "a,all p,priority= o,options= s,summary show? noheadings raw bytes", Run: mem.swapon},
		kernel.Program{Path: "/usr/sbin/swapoff", Flags: "a,all", UsageStatus: 16, Run: mem.swapoff},
		kernel.Program{Path: "/usr/sbin/mkswap", Flags: "U,uuid= f,force", Run: mkswap},
		kernel.Program{Path: "free", Flags: "b k m g h", Run: mem.free},
	)
	system.Generator(mem.generateFromFstab)
	system.Generator(mem.generateFromGPT)
	return mem
}

func (mem *Memory) inUse() []area {
	mem.mu.Lock()
	defer mem.mu.Unlock()
	return slices.Clone(mem.areas)
}

// Areas returns the paths of the swap areas in use.
func (mem *Memory) Areas() []string {
	var paths []string
	for _, a := range mem.inUse() {
		paths = append(paths, a.path)
	}
	return paths
}

func (mem *Memory) add(a area) error {
	mem.mu.Lock()
	defer mem.mu.Unlock()
	if slices.ContainsFunc(mem.areas, func(other area) bool { return other.path == a.path }) {
		return errBusy
	}
	if a.priority < 0 {
		a.priority = -2
		for _, other := range mem.areas {
			a.priority = min(a.priority, other.priority-1)
		}
	}
	a.used, mem.overflow = min(a.size, mem.overflow), 0
	mem.areas = append(mem.areas, a)
	mem.system.Machine.Changed("swapon " + a.path)
	return nil
}

// remove brings an area's pages back into memory, if they fit.
func (mem *Memory) remove(path string) error {
	mem.mu.Lock()
	defer mem.mu.Unlock()
	i := slices.IndexFunc(mem.areas, func(a area) bool { return a.path == path })
	switch {
	case i < 0:
		return vfs.EINVAL
	case mem.used+mem.areas[i].used > mem.total:
		return errNoMemory
	}
	mem.used += mem.areas[i].used
	mem.areas = slices.Delete(mem.areas, i, i+1)
	mem.system.Machine.Changed("swapoff " + path)
	return nil
}

func (mem *Memory) procSwaps() string {
	text := "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"
	for _, a := range mem.inUse() {
		kind := strings.Replace(a.kind, "file", "file\t", 1)
		text += fmt.Sprintf("%-39s %s\t%d\t\t%d\t\t%d\n", strings.ReplaceAll(a.path, " ", `\040`), kind, a.size, a.used, a.priority)
	}
	return text
}

func (mem *Memory) usage() (available, swapTotal, swapUsed int64) {
	mem.mu.Lock()
	defer mem.mu.Unlock()
	for _, a := range mem.areas {
		swapTotal, swapUsed = swapTotal+a.size, swapUsed+a.used
	}
	return mem.total - mem.used, swapTotal, swapUsed
}

func (mem *Memory) procMeminfo() string {
	available, swapTotal, swapUsed := mem.usage()
	return fmt.Sprintf("MemTotal:       %8d kB\nMemFree:        %8d kB\nMemAvailable:   %8[2]d kB\nSwapTotal:      %8d kB\nSwapFree:       %8d kB\n",
		mem.total, available, swapTotal, swapTotal-swapUsed)
}

func (mem *Memory) free(p *kernel.Proc, o kernel.Options) int {
	row := func(label string, sizes ...int64) {
		p.Printf("%-8s", label)
		for _, kib := range sizes {
			cell := strconv.FormatInt(kib, 10)
			for flag, shift := range map[string]int{"b": 0, "m": 20, "g": 30} {
				if o.Has(flag) {
					cell = strconv.FormatInt(kib<<10>>shift, 10)
				}
			}
			if o.Has("h") {
				cell = strings.Replace(kernel.HumanSize(kib<<10)+"i", "Bi", "B", 1)
			}
			p.Printf("%12s", cell)
		}
		p.Print("\n")
	}
	available, swapTotal, swapUsed := mem.usage()
	p.Print("               total        used        free      shared  buff/cache   available\n")
	row("Mem:", mem.total, mem.total-available, available, 0, 0, available)
	row("Swap:", swapTotal, swapUsed, swapTotal-swapUsed)
	return 0
}
