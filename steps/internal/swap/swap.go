// Package swap finds what turns swap on, now and at boot, and plans to stop it.
package swap

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
	"github.com/belay-run/belay/steps/internal/systemd"
)

// Plan turns swap off for good.
type Plan struct {
	Lasting repair.Actions `json:"lasting,omitempty"` // what keeps swap from coming back
	Areas   []Area         `json:"areas,omitempty"`   // what is on now
	Systemd bool           `json:"systemd,omitempty"`
}

// Outputs describes a host's swap.
type Outputs struct {
	Active  []string `json:"active" doc:"Devices and files that are in use as swap."`
	Sources []string `json:"sources" doc:"What would turn swap on at the next boot: files and units."`
}

// host is an inspection in progress.
type host struct {
	repair.Draft
	init    systemd.State
	sources []string
	// zramServices make this host's zram devices: units, or init scripts.
	zramServices []string
	// programs are started at boot by something that does not itself name swapon.
	programs []string
}

var request = survey.Request{
	Public: slices.Concat([]string{procSwaps, procMeminfo, procCmdline}, swapUnitFiles, generatedUnits,
		zramConfig, zramDropIns, []string{unstableNamesDropIn}),
	Private: slices.Concat([]string{fstabPath, localServices}, bootScripts, systemCrontabs, userCrontabs, cloudConfigs),
	Names:   slices.Concat(zramGenerator, initLinks(), []string{enabledServices, cloudInitDisabled}),
}

// Inspect finds every swap area and every source of one.
func Inspect(ctx context.Context, r step.Reader) (step.Finding[Plan, Outputs], error) {
	var found step.Finding[Plan, Outputs]
	files, err := survey.Take(ctx, r, request)
	if err != nil {
		return found, err
	}
	areas, err := parseAreas(files)
	if err != nil {
		return found, err
	}
	h := &host{Draft: repair.Draft{Files: files}, sources: []string{}}
	if err := h.planLasting(ctx, r); err != nil {
		return found, err
	}
	if err := h.planAreas(areas); err != nil {
		return found, err
	}
	if err := h.Finish(ctx, r); err != nil {
		return found, err
	}

	found.Report = h.Report
	found.Plan = Plan{Lasting: h.Actions, Areas: areas, Systemd: h.init.Booted}
	found.Outputs = Outputs{Active: paths(areas), Sources: h.sources}
	switch {
	case len(areas) > 0:
		found.Summary, found.Risk = "swap is on", step.Outage
	case len(h.sources) > 0:
		found.Summary = "swap is off, and would be back after a reboot"
	default:
		found.Summary = "swap is off"
	}
	return found, nil
}

func (h *host) planLasting(ctx context.Context, r step.Reader) error {
	var err error
	if h.init, err = systemd.Show(ctx, r, serviceUnits()...); err != nil {
		return err
	}
	// Masks come first: systemd looks for swap partitions as soon as fstab names none.
	if h.init.Booted {
		h.planUnits()
		h.planZram()
		h.planServices()
		if err := h.planPartitions(ctx, r); err != nil {
			return err
		}
	} else {
		h.planInitLinks()
	}
	h.planFstab()
	if h.init.Booted && (len(h.Actions) > 0 || h.hasFstabUnits()) {
		h.Add(reloadSystemd)
	}
	h.planBootScripts()
	h.planCrontabs()
	h.checkCloudInit()
	return h.checkPrograms(ctx, r)
}

// source notes something that would turn swap on.
func (h *host) source(name string) {
	if !slices.Contains(h.sources, name) {
		h.sources = append(h.sources, name)
	}
}

// Apply makes the lasting changes first, so that a reboot in the middle only helps.
func (p Plan) Apply(ctx context.Context, w step.Writer) (Outputs, error) {
	if err := p.Lasting.Apply(ctx, w); err != nil {
		return Outputs{}, err
	}
	for _, area := range p.Areas {
		if err := area.turnOff(ctx, w); err != nil {
			return Outputs{}, fmt.Errorf("swap is still on: %w", err)
		}
	}
	return Outputs{Active: []string{}, Sources: []string{}}, nil
}
