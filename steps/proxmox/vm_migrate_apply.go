package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

// migration is one entry into Apply. How qm ended decides only whether the step can succeed:
// where the VM is, is always looked up.
type migration struct {
	migrate
	migratePlan
	w step.Writer
}

func (m migrate) Apply(ctx context.Context, w step.Writer, plan migratePlan) (migrateOutputs, error) {
	run := migration{m, plan, w}
	if err := run.dismissJobs(ctx); err != nil {
		return migrateOutputs{}, err
	}
	name := fmt.Sprintf("migrate VM %d to %s", m.VMID, m.Target)
	end, lost, err := run.attempt(ctx, name)
	if err == nil && lost && !end.began && run.untouched(ctx) {
		end, _, err = run.attempt(ctx, name+", as it had not begun")
	}
	if err != nil {
		return migrateOutputs{}, run.interrupted(ctx, err)
	}
	return run.judge(ctx, end)
}

func (m migration) command() step.Command {
	argv := []string{"migrate", strconv.Itoa(m.VMID), m.Target}
	if m.State != pve.Stopped {
		argv = append(argv, "--online", "--with-local-disks")
	}
	if m.State != pve.Stopped && m.Conntrack { // without it, a guest behind Proxmox's firewall loses its connections
		argv = append(argv, "--with-conntrack-state")
	}
	if pairs := m.Mapping.String(); pairs != "" {
		argv = append(argv, "--targetstorage", pairs)
	}
	if m.BWLimit > 0 {
		argv = append(argv, "--bwlimit", strconv.Itoa(m.BWLimit))
	}
	return withProgress(m.w.On(m.Host), pve.QM(argv...))
}

// attempt runs qm and sees the migration to its end. lost says that qm's own end was not seen.
func (m migration) attempt(ctx context.Context, name string) (end ending, lost bool, err error) {
	source := m.w.To(m.Host)
	result, err := source.Run(ctx, name, m.command())
	switch lost = errors.Is(err, step.ErrOutcomeUnknown); {
	case err != nil && !lost:
	case result.ExitCode == 0 && (m.HA || strings.Contains(result.Text(), "Requesting HA migration")):
		end, err = m.Trail.follow(ctx, source, haPatience)
	case lost:
		end, err = m.Trail.follow(ctx, source, qmPatience)
	default:
		end = endingOf(result)
	}
	return end, lost, err
}

// untouched reports whether the VM is seen to be just as the plan found it.
func (m migration) untouched(ctx context.Context) bool {
	_, v, err := findAgain(ctx, m.w, m.Cluster, m.VMID)
	return err == nil && v.Node == m.Source && v.Lock == "" && v.Status == m.State && v.file.UUID() == m.UUID &&
		v.status.Managed() == m.HA && !v.movedByHA()
}

// settled finds the VM once the HA manager, which learns of the end a round later, has let go of it.
func (m migration) settled(ctx context.Context) (s *survey, v *vm, err error) {
	_, err = m.w.Poll(ctx, pollEvery, haPatience, func() (bool, error) {
		// That file is quick to read. If this node cannot, findAgain asks another.
		if state, err := pve.On(m.w).HAState(ctx, m.VMID); err == nil && haMoves(state) {
			return false, nil
		}
		s, v, err = findAgain(ctx, m.w, m.Cluster, m.VMID)
		return err == nil && !v.movedByHA(), err
	})
	if v == nil && err == nil {
		return findAgain(ctx, m.w, m.Cluster, m.VMID)
	}
	return s, v, err
}

func haMoves(state string) bool { return state == "migrate" || state == "relocate" }

func (v *vm) movedByHA() bool { return v.status.Managed() && haMoves(v.status.HA.State) }

var downtime = regexp.MustCompile(`average migration speed: .* - downtime (\d+) ms`)

func (m migration) judge(ctx context.Context, end ending) (migrateOutputs, error) {
	s, v, err := m.settled(ctx)
	if err != nil {
		return migrateOutputs{}, fault.Caused(step.Problem{
			Reason: fmt.Sprintf("the migration has ended, and VM %d cannot be seen: %v", m.VMID, err), Output: end.lastWords(),
		}, err)
	}
	left, unread := m.leftovers(ctx, s, v)

	var what string
	switch {
	case !end.began && v.Node != m.Target:
		what = "the migration did not begin"
	case end.failed && v.Node == m.Target:
		what = "the VM has moved, but the migration ended with problems"
	case end.failed:
		what = "the migration failed"
	case v.Node != m.Target:
		what = "the migration succeeded, but the VM was moved again"
	case v.Lock == "migrate", v.movedByHA(), m.State == pve.Running && v.Status != pve.Running, m.State != pve.Stopped && !v.status.Live(), len(left) > 0:
		what = "the VM has moved, but not all is well"
	case unread != nil:
		return migrateOutputs{}, fault.Caused(step.Problem{Reason: fmt.Sprintf("%s, but what is left on %s is unknown: %v", v.whereabouts(), m.Source, unread)}, unread)
	default:
		outputs := migrateOutputs{Node: v.Node, Source: m.Source, disks: disksOf(v.file.Config)}
		if match := downtime.FindStringSubmatch(strings.Join(end.log, "\n")); match != nil {
			outputs.Downtime, _ = strconv.Atoi(match[1])
		}
		return outputs, nil
	}
	problem := &step.Problem{Reason: what + ": " + v.whereabouts(), Output: end.lastWords(), Fix: m.advice(ctx, s, v, left)}
	if len(left) > 0 {
		problem.Reason += fmt.Sprintf("; left on %s: %s", m.other(v), phrase.List(left))
	} else if unread != nil {
		problem.Reason += fmt.Sprintf("; what is left on %s is unknown", m.other(v))
	}
	return migrateOutputs{}, problem
}

// other returns the end of the migration that the VM is not at.
func (m migration) other(v *vm) string {
	if v.Node == m.Source {
		return m.Target
	}
	return m.Source
}

// leftovers returns the volumes that the migration left on the other node, and that the VM does not use.
func (m migration) leftovers(ctx context.Context, s *survey, v *vm) ([]pve.Volume, error) {
	node, storages := m.other(v), slices.Sorted(maps.Keys(m.Mapping))
	if node == m.Target {
		storages = slices.Compact(slices.Sorted(maps.Values(m.Mapping)))
	}
	if len(storages) > 0 && !s.cluster.Online(node) {
		return nil, errors.New("the node is offline")
	}
	var left []pve.Volume
	for _, storage := range storages {
		volumes, err := s.volumesOf(ctx, m.VMID, place{node, storage})
		if err != nil {
			return nil, err
		}
		for _, volume := range volumes {
			if node == m.Target && !slices.Contains(m.Present, volume) || node == m.Source && slices.Contains(m.Copied, volume) {
				left = append(left, volume)
			}
		}
	}
	return left, nil
}

func (m migration) advice(ctx context.Context, s *survey, v *vm, left []pve.Volume) string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if v.status.Managed() {
		add("The HA manager has it in the state %q. See its reasons: journalctl -u pve-ha-crm -u pve-ha-lrm", v.status.HA.State)
	}
	if stray, err := s.strayQEMU(ctx, m.VMID, m.other(v)); err != nil {
		add("Make sure that no QEMU of this VM is left on %s: pgrep -af 'kvm -id %d '", m.other(v), m.VMID)
	} else if stray != "" {
		add("A QEMU of this VM is left on %s. Once the VM is seen to work, there and nowhere else: kill %s", m.other(v), stray)
	}
	if v.Lock != "" {
		add("%s", v.unlockAdvice())
	}
	if m.State == pve.Running && v.Status != pve.Running {
		verb := "start"
		if v.status.Live() {
			verb = "resume"
		}
		add("To have it run, on %s: qm %s %d", v.Node, verb, m.VMID)
	}
	for _, volume := range left {
		add("Once the VM is seen to work, on %s and nowhere else: pvesm free %s", m.other(v), step.Quote(string(volume)))
	}
	if v.Node != m.Source {
		add("What was told that the VM is on %s, as Terraform may be, is now wrong.", m.Source)
	}
	return strings.Join(lines, "\n")
}

// interrupted adds where the VM was last seen to an error that hid the migration's end.
func (m migration) interrupted(ctx context.Context, cause error) error {
	if !errors.Is(cause, step.ErrUnreachable) && !errors.Is(cause, step.ErrTimeout) && !errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	problem := step.Problem{Reason: fmt.Sprintf("the end of the migration was not seen (%v): ", cause)}
	if _, v, err := findAgain(ctx, m.w, m.Cluster, m.VMID); err != nil {
		problem.Reason += err.Error()
	} else {
		problem.Reason += v.whereabouts()
	}
	return fault.Caused(problem, cause)
}
