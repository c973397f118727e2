package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/prompt"
)

var modelCases = flag.Int("model-cases", 24, "how many runbooks TestTheModel generates")

// TestTheModel generates runbooks, and has an operator run, kill, edit, resume and roll them back at random.
// Whatever happens, each piece of work is done once, in order, with its services stopped and the right
// secret; and a rollback takes back just that, the last first, as the runbook then said.
func TestTheModel(t *testing.T) {
	cases := *modelCases
	if testing.Short() {
		cases /= 6
	}
	for seed := range cases {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			w := worldOf(t, lab.HostSpec{Name: "a", Groups: []string{"web"}, NoSystemd: true}, lab.HostSpec{Name: "b", Groups: []string{"web"}, NoSystemd: true})
			n := &night{world: w, random: random, runbook: drawSketch(random, "s", 0)}
			n.Answer = n.look
			defer func() {
				if t.Failed() {
					t.Log(n.edition(), n.screens)
				}
			}()
			n.play()
		})
	}
}

const modelToken = "m0del-t0ken"

var modelHosts = []string{"a", "b"}

// night is one case of the model.
type night struct {
	world
	random  *rand.Rand
	runbook *sketch

	edits, kills int
	undoing      bool
	screens      string
}

func (n *night) chance(in int) bool { return n.random.IntN(in) == 0 }

// edition writes the included runbooks as they now are, and returns the first.
func (n *night) edition() string {
	files := map[string]string{}
	text := tokenVariable + n.runbook.hcl(n.edits, nil, files)
	for name, included := range files {
		n.Write(name, included)
	}
	return text
}

func (n *night) lines(host, path string) []string {
	text, _ := n.cluster.Host(host).ReadFile(path) // it is made by its first line
	return strings.Fields(text)
}

func (n *night) exists(host, path string) bool {
	return n.cluster.Host(host).Do("test -e "+path) == nil
}

var askedAbout = regexp.MustCompile(`^(?:.*/)?(stop-|start-)?(s\d*)(?: \(attempt \d+\))?(?:\[(\w)\])? on (\w):`)

// look is an operator who answers by looking at the host.
func (n *night) look(q prompt.Question) string {
	about := askedAbout.FindStringSubmatch(q.Context)
	if about == nil {
		n.t.Errorf("unexpected question: %s\n%s", q.Context, q.Text)
		return q.Choices[len(q.Choices)-1]
	}
	inEffect := n.exists(about[4], "/made-"+about[2]+about[3])
	if about[1] != "" {
		inEffect = n.exists(about[4], "/down-"+about[2]) == (about[1] == "stop-")
	}
	if inEffect != n.undoing {
		return journal.OutcomeDone
	}
	return journal.OutcomeRedo
}

// process runs belay once, and may kill it.
func (n *night) process(start func() *belaytest.Outcome) (outcome *belaytest.Outcome) {
	if n.kills < 4 && n.chance(2) {
		n.kills++
		outcome, _ = n.Kill(4+n.random.IntN(20*len(n.runbook.work())+20), start)
	} else {
		outcome = start()
	}
	n.screens += "\n" + outcome.Screen
	return outcome.Hides(modelToken)
}

func (n *night) status(run *belaytest.Outcome) journal.RunStatus {
	return n.Store().Summary(run.ID).Status
}

func (n *night) play() {
	const token = "token=" + modelToken
	var repairs []func()
	for _, host := range modelHosts {
		n.do(host, "echo "+modelToken+" >/token")
	}
	for _, step := range n.runbook.steps() {
		if host := modelHosts[n.random.IntN(2)]; step.broken {
			n.do(host, "touch /broken-"+step.name)
			repairs = append(repairs, func() { n.do(host, "rm /broken-"+step.name) })
		}
	}
	run := n.process(func() *belaytest.Outcome { return n.Run(n.edition(), token) })
	for turn := 0; n.status(run) != journal.RunDone && !n.chance(8); turn++ {
		if turn > len(n.runbook.steps())+8 {
			n.t.Fatal("the run does not come to an end")
		} else if len(repairs) > 0 {
			repairs[0]()
			repairs = repairs[1:]
		}
		if n.chance(6) {
			n.Resume(run, "token=mistyped").Rejected()
		}
		edited := ""
		if n.chance(4) {
			n.edits++
			edited = n.edition()
		}
		if n.process(func() *belaytest.Outcome { return n.ResumeWith(run, edited, token) }).Err != nil && edited != "" {
			n.process(func() *belaytest.Outcome { return n.Resume(run, token) }) // a step that is under way cannot be edited
		}
	}
	n.judgeRun(n.status(run) == journal.RunDone)

	n.undoing = true
	kills := n.kills
	back := n.process(func() *belaytest.Outcome { return n.Rollback(run, token) })
	for turn := 0; back.Err == nil && n.status(back) == journal.RunKilled && turn < 8; turn++ {
		n.process(func() *belaytest.Outcome { return n.Resume(back, token) })
	}
	n.judgeRollback(n.status(run) == journal.RunRolledBack, kills)
}

func (n *night) judgeRun(done bool) {
	for _, host := range modelHosts {
		var got []string
		for _, entry := range n.lines(host, "/log") {
			name, _, _ := strings.Cut(entry, ".")
			got = append(got, name)
		}
		if want := n.runbook.work(); !slices.Equal(got, want[:min(len(got), len(want))]) || done && len(got) < len(want) {
			n.t.Errorf("%s did %q, want %q", host, got, want)
		}
		if complaints := n.lines(host, "/complaints"); len(complaints) > 0 {
			n.t.Errorf("%s: %q", host, complaints)
		}
		if done && n.cluster.Host(host).Do("ls / | grep down-") == nil {
			n.t.Errorf("the run is done, and a service is still stopped on %s", host)
		}
	}
}

// judgeRollback allows one change to stay for each kill: these hosts have no jobs, so its outcome was lost.
func (n *night) judgeRollback(whole bool, kills int) {
	for _, host := range modelHosts {
		did, undid := n.lines(host, "/log"), n.lines(host, "/undone")
		slices.Reverse(did)
		want := slices.DeleteFunc(slices.Clone(did), func(entry string) bool { return !slices.Contains(undid, entry) })
		if left := len(did) - len(want); !slices.Equal(undid, want) || left > min(kills, 1) || whole && left > 0 {
			n.t.Errorf("%s undid %q, want %q (rolled back whole: %v)", host, undid, did, whole)
		}
		if whole && n.cluster.Host(host).Do("ls / | grep down-") == nil {
			n.t.Errorf("the run is rolled back, and a service is still stopped on %s", host)
		}
	}
}
