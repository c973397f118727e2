package rke2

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
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/rke2"
	"github.com/belay-run/belay/steps/internal/survey"
)

// snapshotRecord is an ETCDSnapshotFile. One in S3 names the node that sent it, or else "s3".
type snapshotRecord struct {
	Spec struct {
		SnapshotName, NodeName, Location string
		S3                               *struct{}
	}
	Status struct {
		CreationTime time.Time
		ReadyToUse   bool
		Error        struct{ Message string }
	}
}

// foreign reports whether an upload is from none of the nodes. RKE2 records all that it finds in its
// bucket's folder, which another cluster may share.
func (r snapshotRecord) foreign(nodes []kubectl.Node) bool {
	sender := r.Spec.NodeName
	return r.Spec.S3 != nil && sender != "s3" && !slices.ContainsFunc(nodes, func(n kubectl.Node) bool { return n.Name == sender })
}

// backup is one copy of a snapshot, or an attempt at one. The zero value is none.
type backup struct {
	place      string
	age        time.Duration
	node, file string // empty if it is off the servers
	failure    string
}

func (b backup) String() string { return fmt.Sprintf("is %s old: %s", phrase.Span(b.age), b.place) }

func (b backup) within(limit time.Duration) bool { return b.place != "" && b.age <= limit }

func (b backup) seconds() int64 {
	if b.place == "" {
		return -1
	}
	return int64(max(b.age, 0).Seconds())
}

// backups are those of one cluster, newest first.
type backups struct {
	made, failed []backup
	now          time.Time
}

func (all *backups) sort() {
	for _, list := range [][]backup{all.made, all.failed} {
		slices.SortStableFunc(list, func(a, b backup) int { return cmp.Or(cmp.Compare(a.age, b.age), cmp.Compare(a.node, b.node)) })
	}
}

func readBackups(ctx context.Context, r step.Reader) (*backups, error) {
	api, err := kubectl.Any(ctx, r)
	if err != nil {
		return nil, err
	}
	records, err := kubectl.List[snapshotRecord](ctx, api, kubectl.Snapshots, kubectl.Filter{})
	if errors.Is(err, kubectl.ErrNoResource) {
		return nil, &step.Problem{Reason: "this release of RKE2 keeps no ETCDSnapshotFile records", Fix: "Look on each server: rke2 etcd-snapshot ls"}
	} else if err != nil {
		return nil, err
	}
	nodes, err := kubectl.List[kubectl.Node](ctx, api, kubectl.Nodes, kubectl.Filter{})
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(record snapshotRecord) bool { return record.foreign(nodes) })
	all := new(backups)
	if all.now, err = api.Now(ctx); err != nil {
		return nil, err
	}
	for _, record := range records {
		b := backup{place: record.Spec.Location, age: all.now.Sub(record.Status.CreationTime)}
		attempt := "the upload of " + record.Spec.SnapshotName
		if record.Spec.S3 == nil {
			b.node, b.file = record.Spec.NodeName, strings.TrimPrefix(record.Spec.Location, "file://")
			b.place, attempt = b.file+" on "+b.node, "the snapshot "+record.Spec.SnapshotName
		}
		if record.Status.ReadyToUse {
			all.made = append(all.made, b)
		} else {
			b.failure = fmt.Sprintf("%s failed %s ago: %s", attempt, phrase.Span(b.age), cmp.Or(record.Status.Error.Message, "RKE2 gives no reason"))
			all.failed = append(all.failed, b)
		}
	}
	all.sort()
	return all, nil
}

// folderScript prints the time of change and the name of each file in $1 that has content. Its
// second stat is that of BSD and macOS.
const folderScript = `cd -- "$1" && ls >/dev/null || exit
set --
for file in ./*; do
	case $file in *.token | *.log | *.part | *.tmp) continue ;; esac
	if [ -f "$file" ] && [ -s "$file" ]; then set -- "$@" "$file"; fi
done
[ $# = 0 ] || stat -L -c '%Y %n' "$@" 2>/dev/null || stat -L -f '%m %N' "$@"`

var (
	listedFile = regexp.MustCompile(`(?m)^(\d{1,12}) \./(.*)$`)
	timeInName = regexp.MustCompile(`-([1-9]\d{9})(\.[a-z0-9.]+)?$`)
)

// addFolder takes the files of a folder for copies. An earlier time in a name counts, since copying
// an old snapshot again does not make it new.
func (all *backups) addFolder(ctx context.Context, r step.Reader, dir string) error {
	listing, err := must.Query(ctx, r, "listing "+dir+" on "+r.Host().Name, step.Sh(folderScript, dir))
	if err != nil {
		return err
	}
	for _, file := range listedFile.FindAllStringSubmatch(listing, -1) {
		seconds, _ := strconv.ParseInt(file[1], 10, 64) // the patterns allow only what fits
		if named := timeInName.FindStringSubmatch(file[2]); named != nil {
			taken, _ := strconv.ParseInt(named[1], 10, 64)
			seconds = min(seconds, taken)
		}
		// A file from the future would stay fresh, whatever became of the copying.
		if age := all.now.Sub(time.Unix(seconds, 0)); age > -time.Hour {
			all.made = append(all.made, backup{place: path.Join(dir, file[2]) + " on " + r.Host().Name, age: age})
		}
	}
	all.sort()
	return nil
}

func (all *backups) newestOffNode() backup {
	if i := slices.IndexFunc(all.made, func(b backup) bool { return b.node == "" }); i >= 0 {
		return all.made[i]
	}
	return backup{}
}

// newest returns the newest backup that is off the servers or is seen on one. The error tells of a
// newer one that could not be looked for.
func (all *backups) newest(ctx context.Context, r step.Reader, report *step.Report) (_ backup, unseen error) {
	servers, lost := serversByNode{r: r, unread: kubectl.Servers(r), hosts: map[string]string{}}, 0
	defer func() {
		if lost > 0 {
			report.Warn("RKE2 has records of %s whose files are gone", phrase.Count(lost, "newer snapshot"))
		}
	}()
	for _, b := range all.made {
		if b.node == "" {
			return b, unseen
		}
		switch there, err := servers.has(ctx, b); {
		case err != nil:
			unseen = cmp.Or(unseen, fmt.Errorf("look for %s: %w", b.place, err))
		case there:
			return b, unseen
		default:
			lost++
		}
	}
	return backup{}, unseen
}

// lastFailure describes the newest failure that no success in the same place has followed.
func (all *backups) lastFailure() string {
	for _, failed := range all.failed {
		if !slices.ContainsFunc(all.made, func(b backup) bool { return b.node == failed.node && b.age < failed.age }) {
			return failed.failure
		}
	}
	return ""
}

// serversByNode learns the names of the servers' Nodes, as far as it has to.
type serversByNode struct {
	r      step.Reader
	unread []step.Host
	hosts  map[string]string
	silent error // of a server whose Node is unknown
}

func (s *serversByNode) has(ctx context.Context, b backup) (bool, error) {
	for ; s.hosts[b.node] == "" && len(s.unread) > 0; s.unread = s.unread[1:] {
		node, err := rke2.NodeName(ctx, s.r.On(s.unread[0].Name))
		s.hosts[node], s.silent = s.unread[0].Name, cmp.Or(s.silent, err)
	}
	if s.hosts[b.node] == "" {
		return false, cmp.Or(s.silent, errors.New("no server of the inventory is that node"))
	}
	// Not Stat, which would read the whole snapshot for its checksum.
	files, err := survey.Take(ctx, s.r.On(s.hosts[b.node]), survey.Request{Names: []string{b.file}})
	return files[b.file].Regular, err
}
