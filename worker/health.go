package worker

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/table"
)

// watchHealth does for Run what Lambda's schedule does for Sweep, once a minute until ctx ends.
func (w *Worker) watchHealth(ctx context.Context) {
	// The random part tells apart the workers of one host.
	name := hostName() + "/" + strings.ToLower(rand.Text()[:4])
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { w.keepBeating(ctx, name) })

	for first := true; ctx.Err() == nil; first = false {
		counts, err := w.checkHealth(ctx, name)
		if err != nil && ctx.Err() == nil {
			w.cfg.Log.Warn("counts not read", "error", err)
		} else if err == nil && !first { // The outbox has not looked for overdue effects yet.
			w.logSweep(counts, w.outbox.Overdue())
		}
		w.renewDeadLetters(ctx)
		_ = backoff.Sleep(ctx, time.Minute)
	}
}

// reportHealth ends a scheduled Sweep.
func (w *Worker) reportHealth(ctx context.Context, overdue time.Duration) error {
	w.beat(ctx, hostName(), scheduledLife)
	counts, err := w.checkHealth(ctx, hostName())
	if err == nil {
		w.logSweep(counts, overdue)
	}
	return err
}

// waiting counts what waits for an operator in the whole stack.
type waiting struct{ failed, dead, uncertain, alerts int }

// logSweep logs the line that alarms read.
func (w *Worker) logSweep(n waiting, overdue time.Duration) {
	w.cfg.Log.Info("sweep", "events_failed", n.failed, "effects_dead", n.dead, "effects_uncertain", n.uncertain,
		"overdue_seconds", int(overdue.Seconds()), "alerts", n.alerts)
}

// checkHealth sets the stack's gauges, and warns of workers whose settings differ from those of this one.
func (w *Worker) checkHealth(ctx context.Context, name string) (n waiting, err error) {
	var (
		reads  errgroup.Group
		others []table.Heartbeat
	)
	reads.Go(func() (err error) { n.failed, err = w.table.CountEvents(ctx, table.Failed); return err })
	reads.Go(func() (err error) { n.dead, err = w.table.CountEffects(ctx, table.Dead); return err })
	reads.Go(func() (err error) { n.uncertain, err = w.table.CountEffects(ctx, table.Uncertain); return err })
	reads.Go(func() (err error) { n.alerts, err = w.table.CountRecords(ctx, KindAlert); return err })
	reads.Go(func() (err error) { others, err = w.table.Workers(ctx); return err })
	if err := reads.Wait(); err != nil {
		return n, err
	}
	// This worker's own heartbeat may not be in the index yet.
	differences := table.Disagreements(append(others, table.Heartbeat{Name: name, Settings: w.sharedSettings()}))
	for _, difference := range differences {
		w.cfg.Log.Warn("workers disagree", "difference", difference)
	}
	w.metrics.Gauge("hookonce_events_failed", "Events that failed and wait for an operator.").Set(float64(n.failed))
	w.metrics.Gauge("hookonce_effects_dead", "Effects that were given up and wait for an operator.").Set(float64(n.dead))
	w.metrics.Gauge("hookonce_effects_uncertain", "Emails that may or may not have gone out.").Set(float64(n.uncertain))
	w.metrics.Gauge("hookonce_alerts", "Alerts that handlers have raised.").Set(float64(n.alerts))
	w.metrics.Gauge("hookonce_settings_disagreeing", "Settings on which the running workers differ.").Set(float64(len(differences)))
	return n, nil
}
