// Package remote runs commands and moves files on hosts, over SSH or on the operator's own
// machine. It knows nothing of runbooks or the journal.
//
// Its errors wrap step.ErrUnreachable, step.ErrOutcomeUnknown or step.ErrTimeout wherever one
// of those applies, and a *step.Problem where there is advice to give.
package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/belay-run/belay/engine/step"
)

// Target says how to reach a host. What is unset comes from the SSH configuration, as it
// would for `ssh Name`.
type Target struct {
	Name         string // the inventory's name
	Address      string
	Port         int
	User         string
	IdentityFile string
	KnownHosts   string  // in place of the user's files
	Jump         *Target // may have a Jump of its own

	ProxyJump, ProxyCommand string // as ssh takes them; Jump wins
	Password, SudoPassword  string // tried, on this host alone, before the operator is asked
	Refusal                 string // if set, connecting fails with this reason

	Local    bool   // the operator's machine: no SSH
	Dir      string // with Local, the working folder
	Attached bool   // never use jobs or a long-lived shell
}

// Options are shared by all the machines of a [Pool]. The zero value of each has a default.
type Options struct {
	// Dial opens the first hop. The default is a net.Dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// SSHConfig is a file to read in place of the user's and the system's.
	SSHConfig string
	// Isolated leaves the user's SSH configuration, agent, default keys and known_hosts alone.
	Isolated bool
	// AcceptNew trusts and stores the key of a host that has none on record.
	AcceptNew bool
	// DeclineNew refuses such a key without asking.
	DeclineNew bool
	// ConnectTimeout bounds each phase of connecting, but not the wait for a person.
	ConnectTimeout time.Duration
	// Keepalive is how often a link is tested. One that is silent three times running is lost.
	Keepalive time.Duration
	// ReconnectFor is how long Run tries to get back to its job before the outcome is unknown.
	ReconnectFor time.Duration
	// Lease is how long a host stays locked for a run that has gone silent, in whole seconds.
	Lease time.Duration
	// HostDir is the folder on each host that holds jobs and leases, in place of the usual ones.
	// Runs keep each other out only if they agree on it.
	HostDir string

	// Prompter asks the operator. Nil means that nobody is there.
	Prompter Prompter
	// OnSecret is told each password and passphrase before it is used.
	OnSecret func(secret string)
	// OnNotice is told what the operator should know: a key was stored, a link was cut and
	// is being reconnected, a host is driven attached and why. It may be called concurrently.
	OnNotice func(host, text string)
	Log      logrus.FieldLogger

	// Run identifies this run's folders and leases on the hosts.
	Run Holder
}

// Prompter puts questions to the operator, one at a time.
type Prompter interface {
	Confirm(ctx context.Context, question string) (bool, error)
	Secret(ctx context.Context, prompt string) (string, error)
}

// Holder is a run, as a host's lease names it.
type Holder struct {
	RunID    string // letters, digits and hyphens; the same when the run is resumed
	Runbook  string
	Operator string // user@machine
}

// BusyError reports that another run holds a host's lease.
type BusyError struct {
	Holder
	Since time.Time
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("locked by %s since %s, for %s (run %s)",
		e.Operator, e.Since.UTC().Format(time.DateTime+" MST"), e.Runbook, e.RunID)
}

// Machine is one host. It connects on first use and again when the link was lost, and is safe
// for concurrent use.
//
// The deadline of a call's context is the command's deadline: past it the command's process
// group is killed, and the error wraps step.ErrTimeout. Cancelling the context kills a query,
// but leaves a job running for a later Run to pick up.
type Machine interface {
	// Query runs a command that changes nothing, and so may run it again after a lost link.
	Query(ctx context.Context, c Exec) (Outcome, error)

	// Claim takes the host's lease if this run does not hold it, and returns a new ticket.
	// It fails with a *BusyError while another run holds the lease.
	Claim(ctx context.Context, sudo bool) (Ticket, error)
	// Run runs a command that changes something, at most once for a ticket. The caller
	// stores the ticket durably first. It too fails with a *BusyError, and has started
	// nothing, if another run took the lease while the link was down.
	Run(ctx context.Context, t Ticket, c Exec) (Outcome, error)
	// WriteFile is Run for putting a file in place.
	WriteFile(ctx context.Context, t Ticket, f Upload) error
	// Forget lets a finished job's files be removed, at some time before the pool closes.
	// The caller has stored the job's outcome durably.
	Forget(t Ticket)

	// Stat and Download read a file; see step.Reader.
	Stat(ctx context.Context, path string, sudo bool) (step.FileInfo, error)
	Download(ctx context.Context, path string, sudo bool, to io.Writer) error

	// Unlogged fails, with step.ErrUnreachable, if the host's sudo logs one of the given streams.
	Unlogged(ctx context.Context, secret Streams) error

	// HostKey and Trust are as in step.Writer. Trust returns its backups, and may be repeated.
	HostKey(ctx context.Context) (step.HostKey, error)
	Trust(ctx context.Context, key string) ([]string, error)

	// Dial connects from the host. It fails with a *DialError when the host tried and could
	// not connect, and with step.ErrNoTunnel when it would not try.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Ticket identifies one write on one host, across processes.
type Ticket struct {
	// Job is never used twice. It is empty on a host that is driven attached.
	Job string `json:"job,omitempty"`
	// Token is what the run's folder on the host held. If it has changed, so has the folder,
	// and the outcome is unknown.
	Token string `json:"token,omitempty"`

	// Resumed is set on a ticket that an earlier process may have used. The job is then
	// looked for first, and sent only if it provably never started.
	Resumed bool `json:"-"`
	// Collect, with Resumed, never sends the job. One that has not started is an [ErrNotStarted].
	Collect bool `json:"-"`
}

// Exec is a command to run.
type Exec struct {
	Script string
	Env    map[string]string
	Stdin  []byte
	Sudo   bool // ignored for root and on the operator's machine

	// Large has Query keep up to step.MaxLarge of the standard output.
	Large bool
	// To, if set, is given all of a Query's standard output, none of which is then kept.
	To io.Writer

	// Live, if set, is given output as it arrives, in order, from one goroutine at a time,
	// up to step.MaxOutput of each stream. It must not keep chunk.
	Live func(stream Stream, chunk []byte)
}

// Stream is one of a command's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Outcome is how a command ended. With step.ErrTimeout it holds the output so far.
type Outcome struct {
	ExitCode       int
	Stdout, Stderr Output
}

// Output is what was kept of a stream.
type Output struct {
	Head []byte // all of it, unless Cut; at most step.MaxOutput
	Cut  bool
	Tail []byte // when Cut, the last few kilobytes if they are known
}

// Upload is a file to put in place; see step.FileWrite.
type Upload struct {
	Path string
	// Series is the same for every try at one write. What earlier ones left on the host is removed.
	Series string
	// Content writes the whole content to w. It is called again if a transfer starts over.
	Content      func(w io.Writer) error
	Mode         *uint32
	NewMode      uint32 // for a file that does not exist yet, when Mode is nil
	Owner, Group string
	Like         string
	Over         *step.FileInfo
	Sudo         bool
}

// DialError reports that a host tried to connect somewhere and failed.
type DialError struct{ Reason string }

func (e *DialError) Error() string { return e.Reason }
