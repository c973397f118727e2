package systemd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
)

// Service is a unit with what systemctl show does not tell: the state of the init script that it
// stands for, and of the units that start it or are enabled in its place.
type Service struct {
	Unit
	Script  string // the path of its init script
	Unread  bool   // systemd has yet to read that script
	Stray   bool   // the script's daemon runs, but systemd did not start it
	Sockets []Unit // those that start it on a connection
	Also    []Unit // those that are enabled and disabled with it
}

// Enabled reports whether the service is there after a boot, by itself or, if it has no way to be
// enabled by itself, through another unit.
func (s Service) Enabled() bool {
	switch s.FileState {
	case "indirect":
		return slices.ContainsFunc(s.Also, Unit.Enabled)
	case "static":
		return slices.ContainsFunc(s.Sockets, Unit.Enabled)
	}
	return s.Unit.Enabled()
}

// Examine returns all that is known of one unit.
func Examine(ctx context.Context, r step.Reader, name string) (Service, error) {
	state, err := Show(ctx, r, name)
	if err != nil {
		return Service{}, err
	} else if !state.Booted {
		return Service{}, errors.New("the host does not run systemd; manage its services with a command step")
	}
	s := Service{Unit: state.Units[name]}
	switch base, isService := strings.CutSuffix(s.ID, ".service"); {
	case isService && !s.Exists():
		err = s.askScript(ctx, r, "/etc/init.d/"+base)
	case s.FileState == "generated" && path.Base(path.Dir(s.Source)) == "init.d":
		err = s.askScript(ctx, r, s.Source)
	case s.FileState == "indirect":
		err = s.ReadAlso(ctx, r)
	}
	if err == nil && !s.Masked() {
		s.Sockets, err = showEach(ctx, r, slices.DeleteFunc(strings.Fields(s.TriggeredBy), func(name string) bool { return path.Ext(name) != ".socket" }))
	}
	return s, err
}

// direct keeps an init script from handing its work back to systemd.
const direct = "SYSTEMCTL_SKIP_REDIRECT=1 _SYSTEMCTL_SKIP_REDIRECT=1 "

// StopScript returns the command with which an init script stops a daemon that systemd did not start.
func StopScript(script string) step.Command {
	return step.Command{Script: direct + step.Quote(script, "stop")}
}

// scriptState prints nothing if there is no script. A script that lacks the verb status would
// answer with its usage, and an exit status that also means "not running".
const scriptState = `[ -f "$1" ] && [ -x "$1" ] || exit 0
enabled=$(systemctl is-enabled -- "$2" 2>/dev/null)
echo "${enabled:-unknown}"
if grep -Eq '^[^#]*\bstatus["'\'']?[[:space:]]*[|)]' "$1"; then ` + direct + `"$1" status >&2; echo $?; fi`

// askScript corrects what systemd believes. To systemd, the unit of an init script is active from
// its start to its stop, whether or not the daemon lives.
func (s *Service) askScript(ctx context.Context, r step.Reader, script string) error {
	result, err := r.Query(ctx, step.Sh(scriptState, script, s.ID))
	if err != nil {
		return err
	} else if err := result.Err("looking at " + script); err != nil || result.Text() == "" {
		return err
	}
	enabled, status, _ := strings.Cut(result.Text(), "\n")
	if enabled != "enabled" && enabled != "disabled" {
		return fmt.Errorf("systemctl cannot tell whether %s starts at boot: it says %s", script, enabled)
	}
	s.Script, s.Unread, s.Load, s.FileState = script, !s.Exists(), "loaded", enabled
	switch status {
	case "":
	case "0":
		if s.Stray = s.Active == "inactive" || s.Active == "failed"; s.Stray {
			s.Active, s.Sub = "active", "running"
		}
	case "1", "2", "3":
		if s.Active == "active" && s.Sub == "exited" {
			s.Active, s.Sub = "failed", "dead"
		}
	default:
		return &step.Problem{Reason: script + " cannot tell whether its service runs (exit status " + status + ")", Output: string(result.Stderr)}
	}
	return nil
}

// ReadAlso fills in Also, which [Examine] does only for a service that has no other way to be
// enabled. Reading a unit's files may need root.
func (s *Service) ReadAlso(ctx context.Context, r step.Reader) error {
	if s.Load != "loaded" || s.Script != "" || s.Also != nil {
		return nil
	}
	files, err := must.Query(ctx, r, "systemctl cat", step.Exec("systemctl", "cat", "--", s.ID))
	if err != nil {
		return err
	}
	var also []string
	for line := range strings.Lines(files) {
		if key, names, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "Also" {
			also = append(also, strings.Fields(names)...)
		}
	}
	s.Also, err = showEach(ctx, r, also)
	return err
}

func showEach(ctx context.Context, r step.Reader, names []string) (units []Unit, _ error) {
	if len(names) == 0 {
		return nil, nil
	}
	state, err := Show(ctx, r, names...)
	for _, name := range names {
		units = append(units, state.Units[name])
	}
	return units, err
}
