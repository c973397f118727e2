package replay

import (
	"context"
	"io"
	"net"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/remote"
)

// Machine returns every host of a replay: one that nothing reaches.
func Machine(string) remote.Machine { return absent{} }

type absent struct{}

func (absent) Query(context.Context, remote.Exec) (remote.Outcome, error) {
	return remote.Outcome{}, door.ErrUnrecorded
}

func (absent) Run(context.Context, remote.Ticket, remote.Exec) (remote.Outcome, error) {
	return remote.Outcome{}, door.ErrUnrecorded
}

func (absent) Claim(context.Context, bool) (remote.Ticket, error) {
	return remote.Ticket{}, door.ErrUnrecorded
}

func (absent) Stat(context.Context, string, bool) (step.FileInfo, error) {
	return step.FileInfo{}, door.ErrUnrecorded
}

func (absent) HostKey(context.Context) (step.HostKey, error) {
	return step.HostKey{}, door.ErrUnrecorded
}

func (absent) WriteFile(context.Context, remote.Ticket, remote.Upload) error {
	return door.ErrUnrecorded
}
func (absent) Download(context.Context, string, bool, io.Writer) error { return door.ErrUnrecorded }
func (absent) Unlogged(context.Context, remote.Streams) error          { return door.ErrUnrecorded }
func (absent) Trust(context.Context, string) ([]string, error)         { return nil, door.ErrUnrecorded }
func (absent) Dial(context.Context, string) (net.Conn, error)          { return nil, door.ErrUnrecorded }
func (absent) Forget(remote.Ticket)                                    {}
