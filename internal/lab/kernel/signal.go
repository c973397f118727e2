package kernel

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/lab/vfs"
)

// Signal is a Linux signal number.
type Signal int

// The signals that the system itself sends.
const (
	SIGHUP  Signal = 1
	SIGINT  Signal = 2
	SIGKILL Signal = 9
	SIGPIPE Signal = 13
	SIGTERM Signal = 15

	firstHarmless Signal = 17 // from SIGCHLD on, none ends a process
)

var signalNames = strings.Fields("EXIT HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT")

// Name returns the signal's name without "SIG".
func (s Signal) Name() string { return signalNames[s] }

func (s Signal) Error() string { return "killed by SIG" + s.Name() }

// ParseSignal reads a signal's number or name.
func ParseSignal(text string) (Signal, bool) {
	n, err := strconv.Atoi(text)
	if err != nil {
		n = slices.Index(signalNames, strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	}
	return Signal(n), n >= 0 && n < len(signalNames)
}

// Disposition is what a process does about a signal.
type Disposition int

// The dispositions. Only Ignore passes to a child, or survives Exec.
const (
	Die Disposition = iota
	Ignore
	Catch
)

// Handle sets the disposition of a signal.
func (p *Proc) Handle(s Signal, d Disposition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[s] = d
}

func (p *Proc) ignoredSignals() map[Signal]Disposition {
	p.mu.Lock()
	defer p.mu.Unlock()
	ignored := map[Signal]Disposition{}
	for s, d := range p.handlers {
		if d == Ignore {
			ignored[s] = d
		}
	}
	return ignored
}

// Signal delivers a signal.
func (p *Proc) Signal(s Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case s == SIGKILL, p.handlers[s] == Die && s > 0 && s < firstHarmless:
		p.kill(s)
	case p.handlers[s] == Catch:
		p.pending = append(p.pending, s)
		select {
		case p.caught <- struct{}{}:
		default:
		}
	}
}

// Caught is ready when a caught signal awaits TakeSignals.
func (p *Proc) Caught() <-chan struct{} { return p.caught }

// TakeSignals returns the signals caught since the last call.
func (p *Proc) TakeSignals() []Signal {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.caught:
	default:
	}
	pending := p.pending
	p.pending = nil
	return pending
}

// Kill signals a process on behalf of a user, or a group if pid is negative.
func (m *Machine) Kill(sender vfs.Cred, pid int, s Signal) error {
	var err error = vfs.Errno("No such process")
	for _, p := range m.Procs() { // parents first, so that none reacts to its child's end
		switch {
		case p.PID != pid && p.PGID != -pid:
		case sender.UID == 0 || sender.UID == p.UID:
			p.Signal(s)
			err = nil
		case err != nil:
			err = vfs.EPERM
		}
	}
	return err
}
