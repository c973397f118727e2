package debris

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/steps/internal/census"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"

	"github.com/belay-run/belay/steps/internal/fault"
)

// verdict is how an id stands. Only isDebris and isDead let anything be removed.
type verdict string

const (
	isManaged   verdict = "managed"
	isUnmanaged verdict = "unmanaged" // a guest that no state has, and against which nothing is proven
	isKept      verdict = "kept"      // volumes or entries with no guest here, and likewise
	isBusy      verdict = "busy"
	isDebris    verdict = "debris"
	isDead      verdict = "dead" // a state entry whose guest is gone
	isUnknown   verdict = "unknown"
)

// notInState is the evidence for a guest of which nothing else can be said.
const notInState = "no state has it, which proves nothing"

// recordingTime is how long an apply that is under way may take to record a guest that it has made.
const recordingTime = 15 * time.Minute

// dossier is all that bears one id, and what follows from it.
type dossier struct {
	vmid     int // 0 for the volumes that are named for no guest
	entries  []claim
	declared []claim
	guest    *census.Guest
	listed   *pve.Guest
	volumes  []stored

	verdict  verdict
	evidence []string
	// What may go, besides the guest if the verdict is isDebris.
	images []pve.Volume
	dead   []claim
	// unopened are the images that must be looked into before more can be said.
	unopened []pve.Volume
}

func (d *dossier) say(v verdict, format string, args ...any) {
	d.verdict = v
	d.note(format, args...)
}

func (d *dossier) note(format string, args ...any) {
	d.evidence = append(d.evidence, fmt.Sprintf(format, args...))
}

func (d *dossier) removable() bool { return d.verdict == isDebris || d.verdict == isDead }

// judge returns a dossier for each id, in order. It is pure.
func (s *scene) judge() []*dossier {
	byID := map[int]*dossier{}
	at := func(vmid int) *dossier {
		if byID[vmid] == nil {
			byID[vmid] = &dossier{vmid: vmid}
		}
		return byID[vmid]
	}
	for _, entry := range s.entries {
		at(entry.vmid).entries = append(at(entry.vmid).entries, entry)
	}
	for i, guest := range s.census.Guests {
		at(guest.VMID).guest = &s.census.Guests[i]
	}
	for i, guest := range s.listed {
		at(int(guest.VMID)).listed = &s.listed[i]
	}
	for _, v := range s.volumes {
		d := at(v.owner)
		d.volumes = append(d.volumes, v)
	}
	for _, wanted := range s.declared {
		if d := byID[wanted.vmid]; d != nil {
			d.declared = append(d.declared, wanted)
		}
	}
	all := slices.SortedFunc(maps.Values(byID), func(a, b *dossier) int { return cmp.Compare(a.vmid, b.vmid) })
	for _, d := range all {
		s.decide(d)
		if !d.removable() {
			d.images, d.dead = nil, nil
		}
	}
	return all
}

func (s *scene) decide(d *dossier) {
	switch {
	case d.vmid == 0:
		d.say(isKept, "named for no guest, as the volumes of Kubernetes are")
		return
	case d.guest != nil && !s.cluster.Online(d.guest.Node):
		d.say(isUnknown, "%s is down", d.guest.Node)
		return
	case d.guest != nil && len(d.entries) > 0:
		s.decideManaged(d)
		return
	case len(s.gaps) > 0:
		d.say(isUnknown, "not everything could be read")
		return
	case (d.guest == nil) != (d.listed == nil):
		d.say(isUnknown, "the cluster's listing and its configuration files disagree")
		return
	}
	lock := ""
	if d.guest != nil {
		lock = d.guest.Lock()
	}
	past := s.history.about(d.vmid, lock)
	switch task, running := past.running(); {
	case running && (d.guest == nil || lock != "" || len(d.declared) > 0): // nothing can be proven against another guest
		d.say(isBusy, "a task runs: %s", task)
	case d.guest != nil:
		s.decideGuest(d, past)
	case len(d.entries) > 0:
		s.decideEntries(d, past)
	default:
		s.decideVolumes(d, past)
	}
}

func (s *scene) decideManaged(d *dossier) {
	d.verdict = isManaged
	for _, entry := range d.entries {
		uuid := d.guest.Config.UUID()
		if entry.container != d.guest.Container || entry.uuid != "" && uuid != "" && !strings.EqualFold(entry.uuid, uuid) {
			d.say(isUnknown, "%s is not the guest that %s made: the id has been used again", d.guest, entry.address)
		} else if entry.name != "" && entry.name != d.guest.Name() {
			d.note("the state calls it %q: it was renamed, or the id has been used again", entry.name)
		}
	}
	s.noteUnreferenced(d)
}

func (s *scene) noteUnreferenced(d *dossier) {
	for _, v := range d.volumes {
		users := s.census.Users(v.volume)
		usedThere := slices.ContainsFunc(users, func(r census.Reference) bool { return r.Node == v.node }) ||
			slices.Contains(s.replicated, pve.Replication{Guest: d.vmid, Target: v.node})
		switch {
		case len(users) == 0:
			d.note("nothing refers to %s; it stays while its guest does", v.volume)
		case v.node != "" && !usedThere:
			d.note("%s on %s is a copy that nothing uses, as an interrupted migration leaves; the disk with that id is on %s", v.volume, v.node, users[0].Node)
		}
	}
}

// decideGuest judges a guest that no state has.
func (s *scene) decideGuest(d *dossier, past history) {
	proof, proven := s.unfinished(d, past)
	switch reason := s.reasonToKeep(d); {
	case !proven:
		d.say(isUnmanaged, "%s", proof)
	case d.listed.Status == pve.Unknown:
		d.say(isUnknown, "%s, but the cluster does not say whether it runs", proof)
	case reason != "":
		d.say(isUnmanaged, "%s, but %s", proof, reason)
	default:
		d.say(isDebris, "%s", proof)
		s.sift(d)
		return
	}
	s.noteUnreferenced(d)
}

// unfinished returns the proof that a guest was never put to use, or else what is lacking.
func (s *scene) unfinished(d *dossier, past history) (evidence string, proven bool) {
	lock := d.guest.Lock()
	if task, found := past.find(func(t deed) bool { return t.Type == destroyTask }); lock == "destroyed" && found && !task.Succeeded() {
		return fmt.Sprintf("its destruction broke off (%s)", task), true
	}
	wanted := slices.ContainsFunc(d.declared, func(c claim) bool { return c.name != "" && c.name == d.guest.Name() })
	birth, born := past.birth(d.vmid)
	brokenOff := born && !birth.Succeeded() &&
		(lock == "clone" && birth.Type == pve.CloneTask || lock == "create" && birth.Type == createTask && len(d.guest.References) == 0)
	use, used := past.useSince(birth)
	const adopt = "the configuration has it and the state does not, but %s: import it, or destroy it yourself"
	switch {
	case !brokenOff && lock != "":
		return "it has the lock " + lock + ", and no task shows that it was left half made", false
	case !brokenOff && !wanted:
		return notInState, false
	case brokenOff && used:
		return fmt.Sprintf("it has the lock %s, but has been used (%s)", lock, use), false
	case brokenOff:
		return fmt.Sprintf("its making broke off (%s), and it was never started", birth), true
	case !born || birth.Type == "qmrestore" || !s.history.reaches(d.guest.Node, birth):
		return fmt.Sprintf(adopt, "no task list shows that it is unused"), false
	case used:
		return fmt.Sprintf(adopt, "it has been used ("+use.String()+")"), false
	case !s.isTerraforms(birth.Who()):
		return fmt.Sprintf(adopt, "nothing shows that Terraform, and not a person, made it ("+birth.String()+")"), false
	case birth.Type == createTask && len(d.guest.Volumes()) > 0 && !birth.blank:
		return fmt.Sprintf(adopt, "its disks may have been imported ("+birth.String()+")"), false
	case s.now.Sub(time.Unix(int64(max(birth.Start, birth.End)), 0)) < recordingTime:
		return "it was made minutes ago, and an apply may be about to record it", false
	}
	return fmt.Sprintf("it was made for the configuration (%s), and never recorded or started", birth), true
}

// isTerraforms reports whether a login has made a guest that a state has. root@pam does not count,
// since it is also everybody who uses qm.
func (s *scene) isTerraforms(login string) bool {
	return login != "root@pam" && slices.ContainsFunc(s.entries, func(entry claim) bool {
		birth, born := s.history.about(entry.vmid, "").birth(entry.vmid)
		return born && birth.Who() == login
	})
}

// reasonToKeep returns what speaks for a guest whatever its past, or "".
func (s *scene) reasonToKeep(d *dossier) string {
	reasons := cherished(*d.guest, *d.listed, s.census, s.replicated)
	switch {
	case d.listed.Status != pve.Stopped:
		return "it is " + d.listed.Status
	case len(reasons) > 0:
		return reasons[0]
	case len(d.guest.Snapshots) > 0:
		return "it has snapshots"
	}
	return ""
}

// cherished returns the signs, in the configurations, that a guest must not be destroyed.
func cherished(guest census.Guest, listed pve.Guest, all *census.Census, replicated []pve.Replication) []string {
	var reasons []string
	for _, sign := range []struct {
		holds  bool
		reason string
	}{
		{guest.Container, "it is a container"},
		{guest.Config.Is("template"), "it is a template"},
		{guest.Config.Is("protection"), "it is protected"},
		{listed.HAState != "", "it is an HA resource"},
		{slices.ContainsFunc(replicated, func(job pve.Replication) bool { return job.Guest == guest.VMID }), "it is replicated"},
	} {
		if sign.holds {
			reasons = append(reasons, sign.reason)
		}
	}
	return append(reasons, all.SharedDisks(guest)...)
}

// decideEntries judges the state entries of an id that no guest has.
func (s *scene) decideEntries(d *dossier, past history) {
	_, knownHere := past.find(madeOrDestroyed)
	for _, entry := range d.entries {
		_, member := s.cluster.Node(entry.node)
		switch {
		case !member:
			d.say(isKept, "%s has it on %q, which is no node of this cluster", entry.root, entry.node)
		case entry.workspace != "":
			d.say(isKept, "the inventory does not list the workspace %s", entry.workspace)
		case entry.entangled:
			d.say(isKept, "%s has a deposed object, which only an apply can remove alone", entry.address)
		case !knownHere && !s.hasSibling(entry):
			d.say(isUnknown, "no guest of %s is in this cluster, so its state may be about another", entry.root)
		default:
			continue
		}
		return
	}
	d.dead = d.entries
	d.say(isDead, "no node has a guest with this id")
	s.sift(d)
}

// hasSibling reports whether the provider that made an entry is known to work on this cluster.
func (s *scene) hasSibling(entry claim) bool {
	return slices.ContainsFunc(s.entries, func(other claim) bool {
		if other.root != entry.root || other.workspace != "" || other.provider != entry.provider {
			return false
		}
		guest, exists := s.census.Guest(other.vmid)
		uuid := guest.Config.UUID()
		return exists && guest.Name() == other.name && (other.uuid == "" || strings.EqualFold(other.uuid, uuid))
	})
}

// madeOrDestroyed leaves out a task that Proxmox refused, perhaps because the id's images were another's.
func madeOrDestroyed(d deed) bool {
	return slices.Contains([]string{createTask, destroyTask, "vzcreate", "vzdestroy"}, d.Type) && (d.Succeeded() || d.Status == "unexpected status")
}

// decideVolumes judges the volumes of an id that has neither a guest nor an entry. A pool may hold
// another cluster's disks, so something must tie the id to this one.
func (s *scene) decideVolumes(d *dossier, past history) {
	d.verdict = isDebris
	task, known := past.find(madeOrDestroyed)
	switch {
	case known:
		d.note("its guest is gone (%s)", task)
	case len(d.declared) > 0:
		d.note("the configuration wants this id, and no guest has it")
	case slices.ContainsFunc(d.volumes, func(v stored) bool { return len(s.census.Users(v.volume)) == 0 }):
		d.say(isKept, "nothing ties this id to this cluster, so it may be another's")
		return
	}
	if s.sift(d); d.verdict == isDebris && len(d.images) == 0 {
		d.verdict = isKept
	}
}

// plainImage is the name of a guest's own disk: no template's, and none of a Kubernetes driver.
var plainImage = regexp.MustCompile(`^vm-\d+-(?:disk-\d+|cloudinit|state-[\w-]+)$`)

// sift picks the images that may go with a guest or after one. One that is open or cannot be read
// overturns the verdict.
func (s *scene) sift(d *dossier) {
	for _, v := range d.volumes {
		others := s.census.OtherUsers(v.volume, d.vmid)
		attached := len(s.census.Users(v.volume)) > len(others)
		image, wasOpened := s.opened[v.volume]
		switch {
		case len(others) > 0:
			d.note("%s stays: it is %s", v.volume, others[0])
		case attached && !v.rbd:
		case !v.rbd:
			d.note("nothing refers to %s%s, but belay removes only RBD images", v.volume, strings.TrimSuffix(" on "+v.node, " on "))
		case !attached && !plainImage.MatchString(census.Name(v.volume)):
			d.note("%s stays: it is not named as a guest's own disk is", v.volume)
		case !wasOpened:
			d.verdict, d.unopened = isUnknown, append(d.unopened, v.volume)
		case image.err != nil:
			d.say(isUnknown, "%s is listed, and cannot be opened: %s", v.volume, fault.FirstLine(image.err))
		case len(image.watchers) > 0:
			d.say(isBusy, "%s is open at %s", v.volume, image.watchers[0].Address)
		case image.snapshots > 0 && attached:
			d.say(isUnmanaged, "but %s has snapshots or clones", v.volume)
		case image.snapshots > 0:
			d.note("%s stays: it has snapshots or clones", v.volume)
		case !attached:
			d.images = append(d.images, v.volume)
		}
	}
	if d.removable() && len(d.images) > 0 {
		d.note("nothing refers to, or has open, %s", phrase.List(d.images))
	}
}
