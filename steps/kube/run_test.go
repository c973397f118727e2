package kube_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/journal"
)

// it returns the step "it" on a host. Its arguments are parted by "; ".
func it(kind, host, args string) string {
	return fmt.Sprintf("step %q \"it\" {\non = %q\n%s\n}\n", kind, host, strings.ReplaceAll(args, "; ", "\n"))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// says is Says for text that the screen may have wrapped. What begins with "!" must not be there.
func says(t *testing.T, run *belaytest.Outcome, texts ...string) {
	t.Helper()
	screen := strings.Join(strings.Fields(run.Screen), " ")
	for _, text := range texts {
		if negated, absent := strings.CutPrefix(text, "!"); strings.Contains(screen, negated) == absent {
			t.Errorf("the screen fails %q:\n%s", text, run.Screen)
		}
	}
}

// untouched requires that a run wrote nothing.
func untouched(t *testing.T, run *belaytest.Outcome, texts ...string) {
	t.Helper()
	says(t, run, texts...)
	if slices.ContainsFunc(run.Events, func(e journal.Event) bool { _, is := e.Body.(*journal.WriteStarted); return is }) {
		t.Errorf("something was written:\n%s", run.Screen)
	}
}
