package labsite

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
)

var (
	everyPoint = flag.Bool("every-point", false, "interrupt runs after every event that a resume goes by, and not after a sample of all events")
	pointSeed  = flag.Uint64("point-seed", 1, "the seed of that sample")
)

// Trial is a run to be interrupted.
type Trial struct {
	// World returns a new site and its cluster, as the run finds them.
	World func(*testing.T) (*belaytest.Site, *lab.Cluster)
	Start func(*belaytest.Site) *belaytest.Outcome
	// Ends is how it ends; by default done.
	Ends journal.RunStatus
	// Sample is how many points are tried without -every-point.
	Sample int
}

// Interrupt kills the run after one journal event after another, each time in a new world, and
// resumes it. The world must end as it does after a run that nothing interrupts.
func Interrupt(t *testing.T, trial Trial) {
	ends := trial.Ends
	if ends == "" {
		ends = journal.RunDone
	}
	site, cluster := trial.World(t)
	whole := trial.Start(site).Is(ends)
	want := state(t, cluster)

	// The first two events are written together, before anything else happens, and the last ends the run.
	first, counts := 3, func(journal.Event) bool { return true }
	if *everyPoint {
		first, counts = 1, movesOn
	}
	var points []int
	for _, e := range whole.Events[first-1 : len(whole.Events)-1] {
		if counts(e) {
			points = append(points, first+len(points))
		}
	}
	if sample := trial.Sample; !*everyPoint {
		if testing.Short() {
			sample = max(sample/4, 1)
		}
		rand.New(rand.NewPCG(*pointSeed, 0)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
		points = points[:min(sample, len(points))]
	}
	for _, point := range points {
		t.Run(fmt.Sprint("after ", point), func(t *testing.T) {
			t.Parallel()
			site, cluster := trial.World(t)
			killed, witness := site.KillAfter(point, counts, func() *belaytest.Outcome { return trial.Start(site) })
			last := killed
			if site.Answer = witness; killed.Err != nil {
				last = trial.Start(site).Is(ends) // it died before it had a journal
			} else if site.Store().Summary(killed.ID).Unfinished() {
				last = site.Resume(killed).Is(ends)
			}
			if diff := differences(want, state(t, cluster)); diff != "" {
				t.Errorf("the world differs (-uninterrupted +resumed):\n%s\n%s\n%s", diff, killed.Screen, last.Screen)
			}
		})
	}
}

// movesOn reports whether a resume after an event differs from one before it. After any other, such as
// a read or a line of output, it finds the same history.
func movesOn(e journal.Event) bool {
	switch body := e.Body.(type) {
	case *journal.Call:
		return body.Name != ""
	case *journal.CheckFinished:
		return body.Role == journal.RoleCheck
	case *journal.Steering, *journal.Choice, *journal.Answer, *journal.Danger, *journal.Recheck,
		*journal.Intent, *journal.WriteStarted, *journal.Applied, *journal.StepFinished:
		return true
	}
	return false
}

// state is what is on each machine, and how often it has booted, which leaves no other trace. It is taken
// once the cluster's controllers have caught up with the run.
func state(t *testing.T, cluster *lab.Cluster) map[string]map[string]string {
	if err := cluster.Clock().Sleep(t.Context(), 30*time.Second); err != nil {
		t.Fatal(err)
	}
	all := map[string]map[string]string{}
	for _, m := range append(cluster.Hosts(), cluster.Host("workstation")) {
		all[m.Name()] = m.Snapshot()
		// Longhorn rebuilds a replica on whichever node is ready when it comes to it.
		maps.DeleteFunc(all[m.Name()], func(path, _ string) bool { return strings.HasPrefix(path, "/var/lib/longhorn/replicas/") })
		maps.DeleteFunc(all[m.Name()], func(path, _ string) bool { // named after the run
			return strings.Contains(path, "/belay/kept/") || strings.Contains(path, "/belay/undo/")
		})
		all[m.Name()]["boots"] = fmt.Sprint(m.Boots())
	}
	return all
}

// differences leaves out the hundreds of files that agree.
func differences(want, got map[string]map[string]string) string {
	var text string
	for host := range want {
		expected, found := maps.Clone(want[host]), got[host]
		for name, value := range want[host] {
			if other, there := found[name]; there && other == value {
				delete(expected, name)
				delete(found, name)
			}
		}
		if diff := cmp.Diff(expected, found); diff != "" {
			text += host + ": " + diff
		}
	}
	return text
}
