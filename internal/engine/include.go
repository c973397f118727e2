package engine

import (
	"context"
	"strings"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
)

// include runs an included runbook once for each subject, one after another.
func (r *run) include(ctx context.Context, f frame, include *config.Include, rd round) {
	for _, host := range rd.hosts {
		key, scope := rd.on(host)
		entered := len(r.history.Choices(key, journal.ChoseEntered)) > 0
		if r.halted(ctx, f) {
			return
		} else if !entered && !r.admits(f, include, rd, host) {
			continue
		}
		if !entered && !f.always && !r.catchUp(ctx, f) {
			return
		}
		if stop := r.includeOn(ctx, f, include, key, scope, entered); stop != nil {
			r.abandon(f, include, key, stop)
		}
	}
}

func (r *run) includeOn(ctx context.Context, f frame, include *config.Include, key journal.Key, scope *config.Scope, entered bool) *halt {
	lane := journal.Lane{Key: key}
	site := site{lane: lane, scope: scope, prefix: f.address, uncertain: r.uncertain(key.Host)}
	inner, err := r.enter(f, include, key, scope)
	if err != nil {
		return r.failure(err)
	}
	if !entered {
		if stop := r.hold(r.patience(ctx, f), site, include.Before); stop != nil {
			return stop
		}
		if !r.planning {
			r.record(lane, &journal.Choice{Of: journal.ChoseEntered})
		}
	}

	r.runbook(ctx, inner)

	result := config.Result{Host: key.Host, Item: key.Item, Status: inner.scope.Status()}
	if r.stops > f.tolerated || r.cutShort || r.dropped[key.Host] {
		f.scope.Record(include, result)
		return nil
	}
	if result.Outputs, err = inner.scope.Outputs(); err != nil && r.survey == nil {
		return r.failure(err)
	}
	left := len(r.history.Choices(key, journal.ChoseLeft)) > 0
	if !left && r.survey == nil && result.Status != journal.WouldChange {
		site.scope, site.uncertain = scope.Nested(), r.uncertain(key.Host)
		site.scope.Record(include, result)
		if stop := r.hold(ctx, site, include.After); stop != nil {
			return stop
		}
		r.record(lane, &journal.Choice{Of: journal.ChoseLeft})
	}
	f.scope.Record(include, result)
	return nil
}

// enter returns the frame of an included runbook for one subject and item.
func (r *run) enter(f frame, include *config.Include, key journal.Key, scope *config.Scope) (frame, error) {
	var labels []string
	if include.Repeats() {
		labels = append(labels, key.Item)
	}
	if include.HasSubject() || f.subjects != nil {
		f.subjects, labels = []string{key.Host}, append(labels, key.Host)
	}
	f.path = key.Step + "/"
	if labels != nil {
		f.path = key.Step + "[" + strings.Join(labels, " ") + "]/"
	}
	f.address, f.batchPath = f.address+include.Name+"/", f.path
	var err error
	f.scope, err = scope.Enter(include)
	return f, err
}
