package door

import (
	"context"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
)

// HostKey implements [step.Reader].
func (d *Door) HostKey(ctx context.Context) (step.HostKey, error) {
	machine, _, err := d.machine()
	if err != nil {
		return step.HostKey{}, err
	}
	key, err := machine.HostKey(ctx)
	record(d, journal.Call{Op: "host_key"}, step.None{}, key, err)
	return key, err
}

// Trust implements [step.Writer].
func (d *Door) Trust(ctx context.Context, name, key string) error {
	machine, _, err := d.machine()
	if err != nil {
		return err
	}
	var backups []string
	return d.write(ctx, write{
		name:   name,
		atHome: true,
		send: func(remote.Ticket) (err error) {
			backups, err = machine.Trust(ctx, key)
			for _, backup := range backups {
				d.world.Record(d.lane, &journal.Output{Stream: string(remote.Stdout), Text: journal.Text("known_hosts is backed up in " + backup + "\n")})
			}
			return err
		},
		record: func(call journal.Call, err error) {
			call.Op = "trust"
			record(d, call, key, backups, err)
		},
	})
}
