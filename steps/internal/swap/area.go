package swap

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
	"github.com/belay-run/belay/steps/internal/systemd"
)

const (
	procSwaps   = "/proc/swaps"
	procMeminfo = "/proc/meminfo"

	kibPerMiB = 1024
)

// Area is a device or file in use as swap.
type Area struct {
	Path     string `json:"path"`
	Priority int    `json:"priority"`
	// Makers are the services or units of which one made the device. A zram device is gone
	// once it is idle or the host reboots, and then swapon alone cannot bring it back.
	Makers []string `json:"makers,omitempty"`

	usedKiB int64
}

func (a Area) isZram() bool { return strings.HasPrefix(a.Path, "/dev/zram") }

func paths(areas []Area) []string {
	list := []string{}
	for _, a := range areas {
		list = append(list, a.Path)
	}
	return list
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7][0-7]`)

func parseAreas(files survey.Files) ([]Area, error) {
	lines := slices.Collect(strings.Lines(string(files[procSwaps].Content)))
	if len(lines) == 0 || !strings.HasPrefix(lines[0], "Filename") {
		return nil, errors.New("cannot tell whether swap is on: " + procSwaps + " is missing or has no heading")
	}
	var areas []Area
	for _, line := range lines[1:] {
		var (
			a    Area
			kind string
			size int64
		)
		if _, err := fmt.Sscan(line, &a.Path, &kind, &size, &a.usedKiB, &a.Priority); err != nil {
			return nil, fmt.Errorf("cannot read the line %q of %s: %w", line, procSwaps, err)
		}
		a.Path = octalEscape.ReplaceAllStringFunc(a.Path, func(escape string) string {
			return string([]byte{(escape[1]-'0')<<6 | (escape[2]-'0')<<3 | (escape[3] - '0')})
		})
		areas = append(areas, a)
	}
	return areas, nil
}

// readAreas is a fresh look at the swap areas and the memory.
func readAreas(ctx context.Context, r step.Reader) ([]Area, survey.Files, error) {
	files, err := survey.Take(ctx, r, survey.Request{Public: []string{procSwaps, procMeminfo}})
	if err != nil {
		return nil, nil, err
	}
	areas, err := parseAreas(files)
	return areas, files, err
}

// shortage returns a problem if the pages in areas would not fit in memory. The margin is a
// tenth of all memory, and at most 1 GiB.
func shortage(areas []Area, files survey.Files) (*step.Problem, error) {
	var used int64
	for _, a := range areas {
		used += a.usedKiB
	}
	if used == 0 {
		return nil, nil
	}
	memory := map[string]int64{}
	for line := range strings.Lines(string(files[procMeminfo].Content)) {
		var (
			name string
			kib  int64
		)
		if _, err := fmt.Sscan(line, &name, &kib); err == nil {
			memory[name] = kib
		}
	}
	available, known := memory["MemAvailable:"]
	if !known {
		return nil, errors.New("cannot tell whether the swapped pages fit in memory: no MemAvailable in " + procMeminfo)
	}
	margin := min(memory["MemTotal:"]/10, 1024*kibPerMiB)
	if used+margin <= available {
		return nil, nil
	}
	return &step.Problem{
		Reason:   "the swapped pages would not fit in memory, so the kernel would start killing processes",
		Expected: fmt.Sprintf("%d MiB available: %d in swap and a margin of %d", (used+margin)/kibPerMiB, used/kibPerMiB, margin/kibPerMiB),
		Seen:     fmt.Sprintf("%d MiB available", available/kibPerMiB),
		Fix:      "Drain the node, stop something large or add memory, then try again.",
	}, nil
}

func (h *host) planAreas(areas []Area) error {
	for i, a := range areas {
		switch {
		case !strings.HasPrefix(a.Path, "/"):
			h.Refuse("this is a container, and its swap belongs to its host",
				"Take it away there. On Proxmox: pct set VMID --swap 0")
			return nil
		case strings.HasSuffix(a.Path, " (deleted)"):
			h.Refuse("swapoff cannot reach "+a.Path, "Reboot the host, then run this again.")
		case a.isZram():
			areas[i].Makers = h.zramServices
			if unit := unitName(a.Path); h.Files[generatedDir+unit].Regular {
				areas[i].Makers = []string{unit}
			}
		}
		h.Change("%s", a.offName())
	}
	if len(areas) > 0 && len(h.sources) == 0 {
		h.Warn("nothing that belay knows turns swap on at boot; unless it was done by hand, reboot to see whether it stays off")
	}
	problem, err := shortage(areas, h.Files)
	if problem != nil {
		h.Refusals = append(h.Refusals, *problem)
	}
	return err
}

func (a Area) offName() string { return "turn off swap on " + a.Path }

func (a Area) turnOff(ctx context.Context, w step.Writer) error {
	// A resumed run may carry a plan that is hours old.
	now, files, err := readAreas(ctx, w)
	if err != nil {
		return err
	}
	problem, err := shortage(now, files)
	if problem != nil {
		return problem
	}
	if err != nil {
		return err
	}
	return a.reach(ctx, w, false, repair.Run(a.offName(), step.Exec("swapoff", a.Path)))
}

func (a Area) onName() string { return "turn on swap on " + a.Path }

// Which service made which device cannot be told, so one restart may serve several areas.
const restartScripts = `for name; do "/etc/init.d/$name" restart || exit; done`

func (a Area) turnOn(ctx context.Context, w step.Writer, booted bool) error {
	argv := []string{"swapon"}
	if a.Priority >= 0 { // the kernel hands out the negative ones
		argv = append(argv, "-p", strconv.Itoa(a.Priority))
	}
	err := a.reach(ctx, w, true, repair.Run(a.onName(), step.Exec(append(argv, a.Path)...)))
	if len(a.Makers) == 0 || !errors.As(err, new(repair.CommandFailed)) {
		return err
	}
	restart := step.Sh(restartScripts, a.Makers...)
	if booted {
		restart = systemd.Start(systemd.Again, a.Makers...)
	}
	return repair.Run("restart "+strings.Join(a.Makers, " and ")+" for "+a.Path, restart).Apply(ctx, w)
}

// reach runs swapon or swapoff, which fail when the area is already as wanted.
func (a Area) reach(ctx context.Context, w step.Writer, on bool, command repair.Action) error {
	err := command.Apply(ctx, w)
	if !errors.As(err, new(repair.CommandFailed)) {
		return err
	}
	now, _, lookErr := readAreas(ctx, w)
	if lookErr != nil || slices.Contains(paths(now), a.Path) == on {
		return lookErr
	}
	return err
}
