package node

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

func hostKeyKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "host_key",
		Summary: "Trust a rebuilt host's new SSH key, on proof",
		Details: `A key that has changed, or that is not on record, is trusted only if the same key is read from inside the host's VM, through the guest agent on its Proxmox node, or if it has the given fingerprint. A key that differs from that proof is refused.

With no proof to be had, it shows both fingerprints and the VM's recent tasks, and asks. --accept-new answers for a host that has no key on record, and no flag does for a key that has changed.

Only the host's own entries in known_hosts are replaced, hashed ones too, and the file is backed up first.`,
		Example: `step "host_key" "key" {
  on = "worker-1"
}`,
	}, hostKey{})
}

type hostKey struct {
	Fingerprint string        `arg:"fingerprint" doc:"The key's fingerprint, as ssh-keygen -l prints it on the host's console. Several may be given, with spaces between them."`
	VMID        int           `arg:"vmid" doc:"The host's VM. By default its vars.vmid, or else the only VM with the host's name."`
	Within      time.Duration `arg:"within" doc:"How long to wait for a host that is still booting, and for its guest agent."`
}

type hostKeyPlan struct {
	Key string `json:"key"`
	// Question is for the operator, where there is no proof.
	Question string `json:"question,omitempty"`
}

type hostKeyOutputs struct {
	Fingerprint string `json:"fingerprint" doc:"The fingerprint of the key that the host shows."`
	Trusted     bool   `json:"trusted" doc:"Whether that key is trusted."`
	Recorded    bool   `json:"recorded" doc:"Whether known_hosts has any key for the host. If so, one that is not trusted has changed."`
	Proof       string `json:"proof" doc:"For a key that is not trusted: matches or differs, or empty if there is none to be had."`
}

// What a proof says of a key.
const (
	proofMatches = "matches"
	proofDiffers = "differs"
)

func outputsOf(key step.HostKey) hostKeyOutputs {
	return hostKeyOutputs{Fingerprint: key.Fingerprint, Trusted: key.Trusted, Recorded: key.Trusted || len(key.Recorded) > 0}
}

type hostKeyFinding = step.Finding[hostKeyPlan, hostKeyOutputs]

var fingerprint = regexp.MustCompile(`SHA256:[A-Za-z0-9+/]{43}`)

func (h hostKey) Validate() []step.Mistake {
	if h.Fingerprint != "" && !fingerprint.MatchString(h.Fingerprint) {
		return []step.Mistake{{Arg: "fingerprint", Reason: `Give "SHA256:" and 43 characters, as ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub prints them.`}}
	}
	return nil
}

func (h hostKey) Inspect(ctx context.Context, r step.Reader) (hostKeyFinding, error) {
	var found hostKeyFinding
	var key step.HostKey
	var lastErr error
	if _, err := r.Poll(ctx, 3*time.Second, h.Within, func() (bool, error) {
		key, lastErr = r.HostKey(ctx)
		return !errors.Is(lastErr, step.ErrUnreachable), nil
	}); err != nil || lastErr != nil {
		return found, errors.Join(lastErr, err)
	}
	found.Plan.Key, found.Outputs, found.Summary = key.Key, outputsOf(key), key.Fingerprint
	if key.Trusted {
		return found, nil
	}
	trust := "trust the key " + key.Fingerprint
	if len(key.Recorded) > 0 {
		trust += " in place of " + strings.Join(key.Recorded, " and ")
	}
	mismatch := func(expected string) {
		found.Outputs.Proof = proofDiffers
		found.Refusals = append(found.Refusals, step.Problem{
			Reason: "the host shows another key than it should", Expected: expected, Seen: key.Fingerprint,
			Fix: "Another machine may have its address, or be intercepting the connection. Do not log in until you know which.",
		})
	}
	if given := fingerprint.FindAllString(h.Fingerprint, -1); len(given) > 0 {
		found.Outputs.Proof = proofMatches
		if found.Change("%s, whose fingerprint was given", trust); !slices.Contains(given, key.Fingerprint) {
			mismatch(strings.Join(given, " or ") + "; the host shows its " + strings.Fields(key.Key)[0] + " key")
		}
		return found, nil
	}

	guest, inside, err := h.readInside(ctx, r)
	switch {
	case ctx.Err() != nil:
		return found, ctx.Err()
	case err != nil && key.Acceptable:
		found.Change("%s, as --accept-new allows; there is no proof: %v", trust, err)
	case err != nil:
		found.Plan.Question = question(key, err, guest.history(ctx))
		found.Change("ask whether to %s, since there is no proof: %v", trust, err)
	case slices.Contains(inside, key.Key):
		found.Outputs.Proof = proofMatches
		found.Change("%s, which %s has too", trust, guest)
	default:
		mismatch(fmt.Sprintf("one of the %d keys inside %s", len(inside), guest))
	}
	return found, nil
}

func question(key step.HostKey, why error, history string) string {
	recorded := strings.Join(key.Recorded, "\n           ")
	if recorded == "" {
		recorded = "nothing"
	}
	return fmt.Sprintf(`The host's SSH key cannot be proved: %v
on record: %s
now shown: %s %s
%sCompare it on the host's console: ssh-keygen -lf /etc/ssh/ssh_host_*_key.pub
Trust the new key?`, why, recorded, strings.Fields(key.Key)[0], key.Fingerprint, history)
}

func (h hostKey) Apply(ctx context.Context, w step.Writer, plan hostKeyPlan) (hostKeyOutputs, error) {
	if plan.Question != "" {
		if yes, err := w.Ask(ctx, "ask about the key", plan.Question); err != nil {
			return hostKeyOutputs{}, err
		} else if !yes {
			return hostKeyOutputs{}, &step.Problem{Reason: "the operator does not trust the key; known_hosts is as it was"}
		}
	}
	if err := w.Trust(ctx, "replace the key in known_hosts", plan.Key); err != nil {
		return hostKeyOutputs{}, err
	}
	key, err := w.HostKey(ctx)
	return outputsOf(key), err
}
