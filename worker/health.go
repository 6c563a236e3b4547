package worker

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/table"
)

// watchHealth reports once a minute until ctx ends, as Lambda's sweep does.
func (w *Worker) watchHealth(ctx context.Context) {
	w.renewDeadLetters(ctx)
	for backoff.Sleep(ctx, time.Minute) == nil {
		w.renewDeadLetters(ctx)
		if err := w.reportHealth(ctx, w.outbox.Overdue()); err != nil && ctx.Err() == nil {
			w.cfg.Log.Warn("counts not read", "error", err)
		}
	}
}

// reportHealth logs the line that alarms watch.
func (w *Worker) reportHealth(ctx context.Context, overdue time.Duration) error {
	var (
		failed, dead, uncertain int
		counts                  errgroup.Group
	)
	counts.Go(func() (err error) { failed, err = w.table.CountEvents(ctx, table.Failed); return err })
	counts.Go(func() (err error) { dead, err = w.table.CountEffects(ctx, table.Dead); return err })
	counts.Go(func() (err error) { uncertain, err = w.table.CountEffects(ctx, table.Uncertain); return err })
	if err := counts.Wait(); err != nil {
		return err
	}
	w.cfg.Log.Info("sweep", "events_failed", failed, "effects_dead", dead, "effects_uncertain", uncertain,
		"overdue_seconds", int(overdue.Seconds()))
	return nil
}
