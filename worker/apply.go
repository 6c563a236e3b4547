package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/outbox"
)

// handlerTimeout bounds one run of an event's handlers.
const handlerTimeout = 30 * time.Second

// Apply commits one event that the caller has verified, without a queue and without retries. It
// returns dedupe.ErrDuplicate for a repeat, and a handler's error with nothing stored. The event's
// effects are left to the sweep of Run or Sweep.
func (w *Worker) Apply(ctx context.Context, e event.Event) error {
	_, err := w.apply(ctx, queue.Job{Event: e}, func([]outbox.Effect) {})
	return err
}

// apply returns the state that the event was stored with, and gives its committed effects to start.
func (w *Worker) apply(ctx context.Context, job queue.Job, start func([]outbox.Effect)) (state string, err error) {
	e := w.markBackfill(job.Event)
	handlers := w.mux.matching(e.Name())
	err = w.guard.Apply(ctx, commit.Request{Event: e, Replaces: job.Retries, Cache: job.Cache}, func(tx *commit.Tx) error {
		e := tx.Event()
		staged := &Tx{tx: tx, worker: w, event: e}
		if err := w.run(ctx, handlers, staged); errors.Is(err, dedupe.ErrDuplicate) {
			return errors.New(err.Error()) // a handler cannot make its event count as a repeat
		} else if err != nil {
			return err
		}
		if len(handlers) == 0 {
			tx.Claim.State = table.Unhandled
		}
		tx.HoldPayload = len(tx.Claim.Effects) > 0 // an earlier attempt's; released below
		if e.Backfill {
			return nil
		}
		var effects []outbox.Effect
		for _, effect := range append(w.outbox.Routes.Forward(e), staged.effects...) {
			if slices.Contains(tx.Claim.Effects, effect.ID) {
				continue
			}
			tx.Write(w.outbox.Stage(&effect))
			tx.Claim.Effects = append(tx.Claim.Effects, effect.ID)
			tx.HoldPayload = tx.HoldPayload || effect.HoldsPayload()
			effects = append(effects, effect)
		}
		tx.AfterCommit(func() { start(effects) })
		return nil
	})
	if job.Retries != "" && (err == nil || errors.Is(err, dedupe.ErrDuplicate)) {
		if err := w.table.ReleasePayload(ctx, e.Key()); err != nil {
			return "", fmt.Errorf("%w: %w", dedupe.ErrUnavailable, err)
		}
	}
	if len(handlers) == 0 {
		return table.Unhandled, err
	}
	return table.Applied, err
}

// markBackfill marks an event from before the cutover. The mark is stored, so that no later replay sends it unasked.
func (w *Worker) markBackfill(e event.Event) event.Event {
	e.Backfill = e.Backfill || e.Time.Before(w.cfg.StartAt)
	return e
}

// run calls the handlers in a goroutine of their own, so that one that ignores its context can be
// left behind. That is safe, since nothing that it stages afterwards is committed.
func (w *Worker) run(stopped context.Context, handlers []Handler, tx *Tx) error {
	if len(handlers) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(stopped, handlerTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		err := errors.New("a handler ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("a handler panicked: %v", cause)
				w.cfg.Log.Error("handler panicked", "key", tx.event.Key(), "stack", string(debug.Stack()))
			}
			done <- err
		}()
		for _, h := range handlers {
			if failure := h(ctx, tx.event, tx); failure != nil {
				err = failure
				return
			}
		}
		err = nil
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("a handler did not return in time: %w", ctx.Err())
	}
}
