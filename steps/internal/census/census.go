// Package census reads the configuration of every guest of a Proxmox cluster at once, and tells
// who refers to a volume. Where a reference could mean several volumes, it counts for each.
package census

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
)

// script prints the names of the files, their lines, and the names again, with a blank line
// between. The names show a file with no lines, and one that moved to another node meanwhile.
const script = `cd /etc/pve/nodes || exit 2
printf '%s\n' */qemu-server/*.conf */lxc/*.conf ''
grep -r -H -a -v -e '^#' -e '^cipassword:' */qemu-server */lxc
[ $? -le 1 ] || exit 2
printf '%s\n' '' */qemu-server/*.conf */lxc/*.conf`

var errMoving = errors.New("guests were made, moved or removed while their configurations were read")

// Census is the guests of all nodes, whether those are up or not. It is current only if the node
// that was asked has quorum.
type Census struct {
	Guests []Guest // in the order of their ids

	storages pve.StorageConfigs
	byName   map[string][]Reference
}

// Take reads the configurations in one round trip, from the node that r reaches.
func Take(ctx context.Context, r step.Reader, storages pve.StorageConfigs) (*Census, error) {
	command := step.Sh(script)
	command.Timeout = time.Minute
	command.Large, command.SecretStdout = true, true // args and env may hold passwords
	for attempt := 1; ; attempt++ {
		result, err := r.Query(ctx, command)
		if err != nil {
			return nil, err
		} else if result.ExitCode != 0 {
			return nil, &step.Problem{Reason: "the guests' configurations in /etc/pve/nodes cannot be read", Output: strings.TrimSpace(string(result.Stderr))}
		}
		if c, err := parse(string(result.Stdout), storages); !errors.Is(err, errMoving) || attempt == 3 {
			return c, err
		}
	}
}

// TakeAll is [Take] with the cluster's storages, which it returns too.
func TakeAll(ctx context.Context, r step.Reader) (*Census, pve.StorageConfigs, error) {
	storages, err := pve.ReadStorages(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	all, err := Take(ctx, r, storages)
	return all, storages, err
}

var fileName = regexp.MustCompile(`^([^/]+)/(qemu-server|lxc)/(\d+)\.conf$`)

func parse(output string, storages pve.StorageConfigs) (*Census, error) {
	before, rest, _ := strings.Cut(output, "\n\n")
	lines, after, whole := strings.Cut("\n"+rest, "\n\n")
	if !whole {
		return nil, errors.New("the listing of the guests' configurations breaks off")
	} else if before+"\n" != after {
		return nil, errMoving
	}
	texts := map[string][]string{}
	for line := range strings.Lines(lines) {
		name, text, _ := strings.Cut(line, ":")
		texts[name] = append(texts[name], text)
	}
	var guests []Guest
	for name := range strings.SplitSeq(before, "\n") {
		if match := fileName.FindStringSubmatch(name); match != nil {
			vmid, _ := strconv.Atoi(match[3])
			guests = append(guests, NewGuest(vmid, match[1], match[2] == "lxc", strings.Join(texts[name], "")))
			delete(texts, name)
		}
	}
	for name := range texts {
		if fileName.MatchString(name) {
			return nil, errMoving
		}
	}
	return New(guests, storages)
}

// New returns the census of the given guests.
func New(guests []Guest, storages pve.StorageConfigs) (*Census, error) {
	slices.SortFunc(guests, func(a, b Guest) int { return cmp.Compare(a.VMID, b.VMID) })
	c := &Census{Guests: guests, storages: storages, byName: map[string][]Reference{}}
	for i, guest := range guests {
		if i > 0 && guests[i-1].VMID == guest.VMID {
			return nil, fmt.Errorf("both %s and %s exist", guests[i-1].File(), guest.File())
		}
		for _, reference := range guest.References {
			name := Name(reference.Volume)
			c.byName[name] = append(c.byName[name], reference)
		}
	}
	return c, nil
}

// Guest finds the VM or container with an id.
func (c *Census) Guest(vmid int) (Guest, bool) {
	if i, found := slices.BinarySearchFunc(c.Guests, vmid, func(g Guest, id int) int { return cmp.Compare(g.VMID, id) }); found {
		return c.Guests[i], true
	}
	return Guest{}, false
}

// Users returns every reference that may mean a volume, through whichever storage id.
func (c *Census) Users(volume pve.Volume) []Reference {
	var users []Reference
	for _, reference := range c.byName[Name(volume)] {
		if c.mayOverlap(volume.Storage(), reference.Volume.Storage()) {
			users = append(users, reference)
		}
	}
	return users
}

// OtherUsers is [Census.Users] without one guest's own references.
func (c *Census) OtherUsers(volume pve.Volume, vmid int) []Reference {
	return slices.DeleteFunc(c.Users(volume), func(r Reference) bool { return r.VMID == vmid })
}

// SharedDisks says of each volume that would go with a guest who else uses it.
func (c *Census) SharedDisks(guest Guest) []string {
	var reasons []string
	for _, volume := range guest.Volumes() {
		if others := c.OtherUsers(volume, guest.VMID); len(others) > 0 {
			reasons = append(reasons, fmt.Sprintf("its disk %s is used by %s", volume, phrase.List(others)))
		}
	}
	return reasons
}

// mayOverlap is false only for two known storages, of which one is an RBD pool or namespace that
// the other is not. Other types can be two names for one place in too many ways.
func (c *Census) mayOverlap(a, b string) bool {
	first, firstKnown := c.storages.Find(a)
	second, secondKnown := c.storages.Find(b)
	return !firstKnown || !secondKnown || first.Type != pve.RBD && second.Type != pve.RBD || first.MayShareImages(second)
}

// Name returns what a volume is called on its storage, without the base of a linked clone and
// without a folder. On RBD that is the image's name.
func Name(volume pve.Volume) string {
	return path.Base(strings.TrimPrefix(string(volume), volume.Storage()+":"))
}
