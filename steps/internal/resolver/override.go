package resolver

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/repair"
	"github.com/belay-run/belay/steps/internal/survey"
)

// holder is what keeps a set of run-time settings.
type holder string

const (
	global       holder = "global" // systemd-resolved, from its files: a restart does all
	networkdLink holder = "networkd"
	otherLink    holder = "link"
	record       holder = "record"
)

// override is a change to settings that live in memory, and are made anew at each boot.
type override struct {
	Of     holder `json:"of"`
	Before scope  `json:"before"`
	After  scope  `json:"after"`
	// PinDomains sets a link's domains even if they are right, so that a new lease cannot
	// change them.
	PinDomains bool `json:"pin_domains,omitempty"`
	// The whole of a record.
	OldText step.Bytes `json:"old_text,omitempty"`
	NewText step.Bytes `json:"new_text,omitempty"`
}

func (o override) forward() repair.Actions { return o.set("set", o.After, o.NewText) }

func (o override) backward() repair.Actions {
	// Handing a link back drops its run-time domains too, be they from an earlier rollback.
	o.PinDomains = o.PinDomains || o.Of == networkdLink
	return o.set("reset", o.Before, o.OldText)
}

func (o override) set(verb string, to scope, text step.Bytes) repair.Actions {
	resolvectl := func(what, setting string, values []string) repair.Action {
		name := verb + " the " + what + " of " + to.Name + " to " + listed(values)
		if len(values) == 0 {
			values = []string{""}
		}
		return repair.Run(name, step.Exec(slices.Concat([]string{"resolvectl", setting, to.Name}, values)...))
	}
	switch o.Of {
	case global:
		return nil
	case record:
		add := step.Exec("resolvconf", "-a", to.Name)
		add.Stdin = text
		return repair.Actions{repair.Run(verb+" resolvconf's record "+to.Name+" to "+listed(slices.Concat(to.Servers, to.Domains)), add)}
	}
	actions := repair.Actions{resolvectl("nameservers", "dns", to.Servers)}
	if o.PinDomains || !same(o.Before.Domains, o.After.Domains) {
		actions = append(actions, resolvectl("domains", "domain", to.Domains))
	}
	return actions
}

// current returns the holder's settings, which are empty if it is gone.
func (o override) current(ctx context.Context, r step.Reader) (scope, error) {
	var scopes []scope
	var err error
	if o.Of == record {
		var files survey.Files
		files, err = survey.Take(ctx, r, survey.Request{Public: resolvconfRecords})
		for _, f := range files.Match(resolvconfRecords...) {
			scopes = append(scopes, readRecord(f))
		}
	} else {
		scopes, err = readResolved(ctx, r)
	}
	if i := slices.IndexFunc(scopes, func(s scope) bool { return s.Name == o.Before.Name }); i >= 0 {
		return scopes[i], nil
	}
	return scope{}, err
}

// await gives systemd-resolved a moment to hear from systemd-networkd.
func (o override) await(ctx context.Context, r step.Reader, want scope) (bool, error) {
	if o.Of != networkdLink {
		return true, nil
	}
	return r.Poll(ctx, 200*time.Millisecond, 2*time.Second, func() (bool, error) {
		now, err := o.current(ctx, r)
		return now.equal(want), err
	})
}

func (o override) apply(ctx context.Context, w step.Writer) error {
	if err := o.forward().Apply(ctx, w); err != nil {
		return err
	}
	_, err := o.await(ctx, w, o.After)
	return err
}

// undo prefers to hand a link back to systemd-networkd, so that it follows its lease again.
// That falls short after a reboot, when systemd-networkd has loaded the changed files.
func (o override) undo(ctx context.Context, w step.Writer) error {
	if o.Of == networkdLink {
		revert := repair.Run("hand "+o.Before.Name+" back to systemd-networkd", step.Exec("resolvectl", "revert", o.Before.Name))
		if err := revert.Apply(ctx, w); err != nil {
			return err
		}
		if back, err := o.await(ctx, w, o.Before); back || err != nil {
			return err
		}
	}
	if err := o.backward().Apply(ctx, w); err != nil {
		return err
	}
	_, err := o.await(ctx, w, o.Before)
	return err
}
