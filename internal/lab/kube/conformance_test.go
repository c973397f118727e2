package kube_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/lab/kube"
)

// transcript holds commands, in the form of those in ../testdata, each with what the real
// kubectl prints for it against a real API server that has no controllers. Under the tag
// real it is played on that too.
const transcript = "testdata/kubectl.txt"

// play runs the commands in order. It returns the transcript with the answers that they got.
func play(t *testing.T, sh func(script string) (output string, status int), check bool) string {
	t.Helper()
	text, err := os.ReadFile(transcript)
	if err != nil {
		t.Fatal(err)
	}
	var played strings.Builder
	for _, exchange := range strings.Split("\n"+strings.TrimSuffix(string(text), "\n"), "\n$ ")[1:] {
		script, want, _ := strings.Cut(strings.ReplaceAll(exchange, "\n> ", "\x00")+"\n", "\n")
		output, status := sh("{\n" + strings.ReplaceAll(script, "\x00", "\n") + "\n} 2>&1")
		got := steady(output)
		if status != 0 {
			got += fmt.Sprintf("[exit %d]\n", status)
		}
		command := "$ " + strings.ReplaceAll(script, "\x00", "\n> ") + "\n"
		if check && got != want {
			t.Errorf("%s--- want\n%s--- got\n%s", command, want, got)
		}
		played.WriteString(command + got)
	}
	return played.String()
}

// steady puts JSON on one line, without ids, times, and the status of a built-in type.
func steady(output string) string {
	var o kube.Object
	if json.Unmarshal([]byte(output), &o) != nil {
		return output
	}
	for _, item := range append(o.Parts("items"), o) {
		for _, field := range []string{"uid", "resourceVersion", "creationTimestamp"} {
			item.Set(nil, "metadata", field)
		}
		if item.Text("apiVersion") == "v1" {
			item.Set(nil, "status")
		}
	}
	line, _ := json.Marshal(o)
	return string(line) + "\n"
}

func TestSimulatedKubectlConforms(t *testing.T) {
	w := newWorld(t, kube.Spec{})
	play(t, func(script string) (string, int) { return w.sh("admin", script) }, true)
}
