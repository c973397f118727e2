package launch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
	"github.com/hashicorp/hcl/v2"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// subscripts are the hosts and items in the path of a step's key, without which it is an address.
var subscripts = regexp.MustCompile(`\[.*?\]/`)

// matchUp checks that an edited runbook can take over a run, and returns how it differs.
//
// A step is known by its address. One that has run must still be there, of the same kind, in the
// same order, and with nothing new before it that would now run out of turn. One that is under
// way must be as it was, since its plan and its job were made from that text.
func (e Env) matchUp(stored journal.Event, restore restorer, edited *prepared, history *journal.History) (journal.Text, error) {
	setup := restore(stored).Body.(*journal.Setup)
	loader := e.Loader()
	loader.Dir, loader.Recorded = setup.Dir, map[string]string{}
	for _, source := range setup.Sources {
		loader.Recorded[source.Path] = string(source.Text)
	}
	original, diags := loader.Runbook(setup.Sources[0].Path)
	if original == nil {
		return "", Mistakes(loader, diags)
	}
	m := matcher{mask: e.Secrets.Mask, was: stepsOf(original), now: stepsOf(edited.runbook), ran: map[string]bool{}, open: map[string]bool{}}
	done := map[string]bool{}
	for _, attempt := range history.Attempts() {
		address := subscripts.ReplaceAllString(attempt.Step, "/")
		m.ran[address] = m.ran[address] || attempt.Done() || attempt.Open()
		done[address] = done[address] || attempt.Done()
		m.open[address] = m.open[address] || attempt.Open() && attempt.Applied == nil
	}
	if err := Mistakes(edited.world.Loader, m.compare()); err != nil {
		return "", err
	}
	for _, was := range m.was {
		differs := func(now addressed) bool { return now.address == was.address && m.mask(now.Text) != m.mask(was.Text) }
		if done[was.address] && slices.ContainsFunc(m.now, differs) {
			edited.notices = append(edited.notices, fmt.Sprintf("the edit of %s does NOT apply where that step has finished, nor to its hosts and items; for that, start a new run", was.address))
		}
	}
	return journal.Text(diffSources(stored.Body.(*journal.Setup).Sources, edited.world, e.Secrets.Mask)), nil
}

type addressed struct {
	address string
	*config.Step
}

func stepsOf(rb *config.Runbook) []addressed {
	var steps []addressed
	for address, block := range rb.Walk() {
		if s, ok := block.(*config.Step); ok {
			steps = append(steps, addressed{address, s})
		}
	}
	return steps
}

type matcher struct {
	mask      func(string) string
	was, now  []addressed
	ran, open map[string]bool // by address
}

func (m matcher) compare() hcl.Diagnostics {
	var diags hcl.Diagnostics
	refuse := func(at *hcl.Range, detail string, args ...any) {
		diags = append(diags, &hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "The edit does not match the run", Detail: fmt.Sprintf(detail, args...), Subject: at,
		})
	}
	find := func(steps []addressed, address string) int {
		return slices.IndexFunc(steps, func(s addressed) bool { return s.address == address })
	}
	last := -1 // in the edited runbook, the last step that has run
	for _, was := range m.was {
		if !m.ran[was.address] {
			continue
		}
		i := find(m.now, was.address)
		if i < 0 {
			refuse(nil, "The step %q has run, and the edited runbook does not have it. Keep its name and its place; it will not run again.", was.address)
			continue
		}
		switch now := m.now[i]; {
		case now.Kind.Name != was.Kind.Name:
			refuse(&now.Range, "The step %q has run as a %s. Keep it, and add a step of the new kind after it.", was.address, was.Kind.Name)
		case i < last:
			refuse(&now.Range, "The step %q has run after %q. Keep the order of steps that have run.", was.address, m.now[last].address)
		case now.HasSubject() != was.HasSubject() && strings.Contains(was.address, "/") || now.Repeats() != was.Repeats():
			refuse(&now.Range, "The step %q has run, so it can neither gain nor lose on or for_each.", was.address)
		case m.open[was.address] && m.mask(now.Text) != m.mask(was.Text):
			refuse(&now.Range, "The step %q is under way as it was written. Resume without this edit, or leave the step out with --skip.", was.address)
		}
		last = max(last, i)
	}
	for _, now := range m.now[:last+1] {
		if find(m.was, now.address) < 0 {
			refuse(&now.Range, "The new step %q stands before %q, which has run. Put it after that.", now.address, m.now[last].address)
		}
	}
	return diags
}

// diffSources compares the runbooks file by file. The first is the same runbook whatever its path.
func diffSources(was []journal.Source, world *config.World, mask func(string) string) string {
	var diff strings.Builder
	for i, path := range world.Paths() {
		old := journal.Source{Path: path}
		if j := slices.IndexFunc(was, func(s journal.Source) bool { return s.Path == path }); i == 0 {
			old = was[0]
		} else if j >= 0 {
			old = was[j]
		}
		diff.WriteString(udiff.Unified(old.Path+" (as it ran)", path, string(old.Text), mask(string(world.Text(path)))))
	}
	return diff.String()
}
