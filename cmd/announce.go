package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/door"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/notify"
)

func (f *runFlags) addMetrics(set *pflag.FlagSet) {
	set.StringVar(&f.metricsFile, "metrics-file", "", "write how it ended to this `FILE`, for Prometheus")
}

// announce tells the webhooks and the metrics how a run ended. That they fail changes nothing.
func (a *app) announce(ctx context.Context, flags *runFlags, result launch.Result, outcome *notify.Outcome) {
	if outcome.Run == "" && flags.sources.Runbook != "" { // it could not start, which a timer must not keep quiet
		now := time.Now()
		*outcome = notify.Outcome{Runbook: config.RunbookName(flags.sources.Runbook), Status: journal.RunFailed, Started: now, Ended: now}
	}
	if flags.metrics != nil && outcome.Runbook != "" {
		if err := flags.metrics.Write(outcome); err != nil {
			a.warn(fmt.Errorf("--metrics-file was not written: %w", err))
		}
	}
	if ctx.Err() == nil { // a second Ctrl-C leaves at once
		a.warn(notify.Post(ctx, result.Notify, outcome, door.SystemClock{}.Sleep))
	}
}
