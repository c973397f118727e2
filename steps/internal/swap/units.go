package swap

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/edit"
	"github.com/belay-run/belay/steps/internal/ini"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
)

const (
	unitDir         = "/etc/systemd/system/"
	generatedDir    = "/run/systemd/generator/"
	localServices   = unitDir + "*.service"
	enabledServices = unitDir + "*.wants/*.service"
	procCmdline     = "/proc/cmdline"

	// keptSuffix marks a unit file whose place a mask has taken.
	keptSuffix = ".disabled"
)

var (
	swapUnitFiles  = append(survey.Layers("systemd/system/*.swap"), unitDir+"*"+keptSuffix)
	generatedUnits = []string{"/run/systemd/generator*/*.swap"}

	zramGenerator = survey.Layers("systemd/system-generators/zram-generator")
	zramConfig    = survey.Layers("systemd/zram-generator.conf")
	zramDropIns   = survey.Layers("systemd/zram-generator.conf.d/*.conf")

	// services do nothing but set up swap.
	services = []string{"dphys-swapfile", "zram-config", "zram-swap", "zramswap"}

	reloadSystemd = repair.Run("reload systemd", step.Exec("systemctl", "daemon-reload"))
)

func serviceUnits() []string {
	var units []string
	for _, name := range services {
		units = append(units, name+".service")
	}
	return units
}

// mask does what systemctl mask does, as an edit that can be shown and taken back. Where
// systemctl would refuse because the unit's own file is in the way, the file is kept beside it.
func (h *host) mask(unit string) bool {
	f := h.Files[unitDir+unit]
	switch own, aside := f.Regular && f.Link == "", f.Path+keptSuffix; {
	case own && len(f.Content) == 0: // an empty file is a mask too
		return false
	case own && h.Files[aside].Exists():
		h.Refuse(fmt.Sprintf("%s must make way for a mask, and %s is taken", f.Path, aside), "Move one of the two away.")
		return false
	case own:
		if !h.Add(repair.Action{Name: "mask " + unit, Edit: new(edit.Displace(f.Path, "/dev/null", aside))}) {
			return false
		}
		h.Changes[len(h.Changes)-1].Summary += ", and keep its file as " + aside
	case !h.Replace("mask "+unit, unitDir+unit, edit.State{Link: "/dev/null"}):
		return false
	}
	h.source(unit)
	return true
}

func fromFstab(unit survey.File) bool {
	return ini.Parse(unit).Value("SourcePath", "Unit") == fstabPath
}

// hasFstabUnits reports whether systemd still holds units that it made from swap lines.
func (h *host) hasFstabUnits() bool {
	return slices.ContainsFunc(h.Files.Match(generatedUnits...), fromFstab)
}

func (h *host) planUnits() {
	for _, f := range h.Files.Match(slices.Concat(swapUnitFiles, generatedUnits)...) {
		generatedFromFstab := strings.HasPrefix(f.Path, generatedDir) && fromFstab(f)
		if path.Ext(f.Path) == ".swap" && f.Regular && !generatedFromFstab && !hasUnstableName(f) {
			h.mask(path.Base(f.Path))
		}
	}
}

var zramSection = regexp.MustCompile(`^zram[0-9]+$`)

// planZram masks the units that zram-generator would write at the next boot. Its settings stay,
// as they may also describe devices that hold file systems.
func (h *host) planZram() {
	if len(h.Files.Match(zramGenerator...)) == 0 {
		return
	}
	config := ini.Parse(append(h.Files.Layered(zramConfig...), h.Files.Layered(zramDropIns...)...)...)
	devices := config.Sections
	for option := range strings.FieldsSeq(string(h.Files[procCmdline].Content)) {
		if name, value, _ := strings.Cut(option, "="); name == "systemd.zram" && !ini.False(value) {
			devices = append(devices, "zram0")
		}
	}
	for _, device := range devices {
		fsType := config.Value("fs-type", device)
		if zramSection.MatchString(device) && config.Value("mount-point", device) == "" && (fsType == "" || fsType == "swap") {
			h.mask(unitName("/dev/" + device))
		}
	}
}

func (h *host) planServices() {
	for _, name := range serviceUnits() {
		unit := h.init.Units[name]
		if !unit.Exists() || unit.FileState == "disabled" && !unit.Running() {
			continue
		}
		if h.mask(name) {
			h.noteZram(name)
		}
	}
	for _, f := range h.Files.Match(localServices) {
		name := path.Base(f.Path)
		if !slices.Contains(serviceUnits(), name) && len(h.Files.Match(unitDir+"*.wants/"+name)) > 0 {
			h.checkService(name, ini.Parse(f))
		}
	}
}

func (h *host) noteZram(service string) {
	if strings.HasPrefix(service, "zram") && !slices.Contains(h.zramServices, service) {
		h.zramServices = append(h.zramServices, service)
	}
}

// checkService refuses somebody's own service that turns swap on, as it may do more than that.
func (h *host) checkService(name string, unit ini.Config) {
	for _, s := range unit.Settings {
		if strings.HasPrefix(s.Key, "ExecStart") && h.scan(strings.TrimLeft(s.Value, "@-:+!")).turnsSwapOn() {
			h.source(name)
			h.Refuse(name+" runs swapon at boot, and belay cannot tell what else it is needed for",
				"Take swapon out of it, or: "+step.Quote("systemctl", "disable", name))
			return
		}
	}
}

// initLinks are the links by which SysV init and OpenRC start the services.
func initLinks() []string {
	var patterns []string
	for _, name := range append([]string{"zram-init"}, services...) {
		patterns = append(patterns, "/etc/rc?.d/S[0-9][0-9]"+name, "/etc/runlevels/*/"+name)
	}
	return patterns
}

func (h *host) planInitLinks() {
	for _, f := range h.Files.Match(initLinks()...) {
		h.source(f.Path)
		if f.Link == "" {
			h.Refuse(f.Path+" starts a swap service, and is not the usual link to /etc/init.d", "Move it away by hand.")
			continue
		}
		h.Replace("remove "+f.Path, f.Path, edit.State{})
		h.noteZram(path.Base(f.Link))
	}
}

// unitName returns the name of the swap unit for a path, as systemd-escape --path makes it.
func unitName(device string) string {
	var name strings.Builder
	for i, c := range []byte(strings.Trim(device, "/")) {
		switch {
		case c == '/':
			name.WriteByte('-')
		case c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z', c >= '0' && c <= '9', c == ':', c == '_', c == '.' && i > 0:
			name.WriteByte(c)
		default:
			fmt.Fprintf(&name, `\x%02x`, c)
		}
	}
	return name.String() + ".swap"
}
