package debris

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
)

// claim is a guest as Terraform has it: in a state, or else only in a configuration.
type claim struct {
	root      string
	workspace string // set for one that the inventory does not list
	address   string
	provider  string
	vmid      int
	name      string
	node      string
	uuid      string
	container bool
	// entangled marks an address with a deposed object, from which no one object can be forgotten.
	entangled bool
	// configured says that the configuration is known to have the address.
	configured bool
}

func (c claim) String() string {
	if c.workspace != "" {
		return c.root + " (workspace " + c.workspace + "): " + c.address
	}
	return c.root + ": " + c.address
}

// states is what the root modules of the inventory manage, in all of their workspaces.
type states struct {
	roots   []tf.Root
	entries []claim
	// gaps are why a guest may be managed although no entry has it.
	gaps []error

	addresses map[[2]string]bool // by root and address
	pulled    map[pulledEntry]bool
}

// pulledEntry tells that two blocks or workspaces have led to one entry.
type pulledEntry struct {
	lineage, label string
	serial         uint64
	vmid           int
}

func readStates(ctx context.Context, r step.Reader) *states {
	s := &states{addresses: map[[2]string]bool{}, pulled: map[pulledEntry]bool{}}
	var err error
	s.roots, err = tf.Args{}.OpenAll(ctx, r)
	s.miss(err)
	for _, root := range s.roots {
		s.pull(ctx, root, "")
	}
	for _, root := range s.roots {
		others, err := root.OtherWorkspaces(ctx)
		s.miss(err)
		for _, root.Workspace = range others {
			s.pull(ctx, root, root.Workspace)
		}
	}
	return s
}

func (s *states) miss(err error) {
	if err != nil {
		s.gaps = append(s.gaps, err)
	}
}

func (s *states) pull(ctx context.Context, root tf.Root, unlisted string) {
	state, err := root.Pull(ctx)
	if err != nil {
		s.miss(err)
		return
	}
	guests, deposed := state.Guests(), map[string]bool{}
	for _, guest := range guests {
		if guest.Deposed != "" {
			deposed[guest.Address.String()] = true
		}
	}
	for _, guest := range guests {
		address, key := guest.Address.String(), pulledEntry{state.Lineage, guest.Label(), state.Serial, guest.VMID}
		if unlisted == "" {
			s.addresses[[2]string{root.Name, address}] = true
		}
		if guest.VMID == 0 {
			s.miss(fmt.Errorf("the state of %s does not say which VMID %s has", root, guest.Label()))
		} else if !s.pulled[key] {
			s.pulled[key] = true
			s.entries = append(s.entries, claim{
				root: root.Name, workspace: unlisted, address: address, provider: guest.Provider, entangled: deposed[address],
				vmid: guest.VMID, name: guest.Name, node: guest.Node, container: guest.Container, uuid: guest.Attributes.Text("smbios", "0", "uuid"),
			})
		}
	}
}

// declared returns the guests that a configuration gives an id and its state lacks, and marks the
// entries that are configured. What it cannot read only means less evidence against a guest.
func (s *states) declared(ctx context.Context) (wanted []claim, unread error) {
	configured := map[[2]string]bool{}
	for _, root := range s.roots {
		config, err := root.Config(ctx)
		if err != nil {
			unread = errors.Join(unread, err)
			continue
		}
		for _, resource := range config.Resources() {
			key := [2]string{root.Name, resource.Address}
			configured[key] = true
			address, err := tf.ParseAddress(resource.Address)
			if err != nil || s.addresses[key] { // an instance whose key is unknown has no address
				continue
			}
			if guest, _, _ := tf.Configured(config, tf.Guest{Instance: tf.Instance{Address: address}}); guest.VMID != 0 {
				wanted = append(wanted, claim{root: root.Name, address: resource.Address, vmid: guest.VMID, name: guest.Name, configured: true})
			}
		}
	}
	for i, entry := range s.entries {
		s.entries[i].configured = configured[[2]string{entry.root, entry.address}]
	}
	return wanted, unread
}
