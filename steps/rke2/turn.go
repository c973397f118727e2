package rke2

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/kubectl"
)

// turnRef is the ConfigMap that names the server which is joining. The API lets only one run, or
// one lane of a run, create it. It carries an end, so that a run which died holds nobody up for long.
var turnRef = kubectl.Ref{Resource: kubectl.ConfigMaps, Namespace: systemNamespace, Name: "belay-joining-server"}

var lostRace = regexp.MustCompile(`already exists|has been modified|not found|Conflict`)

// takeTurn waits until no other server is joining, and keeps the others waiting for at most hold.
func takeTurn(ctx context.Context, w step.Writer, api kubectl.Client, nodeName string, hold time.Duration) error {
	for try := 1; ; try++ {
		var held *configMap
		free, err := w.Poll(ctx, pollEvery, 4*hold, func() (free bool, err error) {
			if held, err = kubectl.Get[configMap](ctx, api, turnRef); held == nil || held.Data["node"] == nodeName {
				return true, err
			}
			until, _ := time.Parse(time.RFC3339, held.Data["until"]) // an end that cannot be read is past
			return w.Now().After(until), nil
		})
		if err != nil {
			return err
		} else if !free {
			return &step.Problem{
				Reason: "the server " + held.Data["node"] + " is still joining, and servers join one at a time",
				Fix:    fmt.Sprintf("If nothing is joining: kubectl -n %s delete configmap %s", turnRef.Namespace, turnRef.Name),
			}
		}
		mine, verb := newConfigMap(turnRef, map[string]string{"node": nodeName, "until": w.Now().Add(hold).UTC().Format(time.RFC3339)}), "create"
		if held != nil {
			mine.ResourceVersion, verb = held.ResourceVersion, "replace"
		}
		command := kubectl.Command(verb, "-f", "-")
		if command.Stdin, err = json.Marshal(mine); err != nil {
			return err
		}
		command.Repeatable = true
		result, err := w.To(api.Host()).Run(ctx, numbered("take the turn to join", try), command)
		if err != nil {
			return err
		} else if !lostRace.Match(result.Stderr) || try == 20 {
			return result.Err("kubectl " + verb)
		}
	}
}

// endTurn lets the next server join.
func endTurn(ctx context.Context, w step.Writer, api kubectl.Client, nodeName string) error {
	held, err := kubectl.Get[configMap](ctx, api, turnRef)
	if err != nil || held != nil && held.Data["node"] != nodeName {
		return err
	}
	return api.Delete(ctx, w, "end the turn to join", turnRef)
}
