package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/hookonce/hookonce/internal/awsconf"
	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// What can become of a message, besides the states of a claim.
const (
	duplicate    = "duplicate"
	retry        = "retry"
	deadLettered = "dead_letter"
)

// consumers returns a consumer for each queue that the worker reads.
func (w *Worker) consumers(ctx context.Context) (consumers []*queue.Consumer, err error) {
	for _, kind := range queue.Kinds {
		q, err := w.queues.Open(ctx, kind)
		if err != nil {
			return nil, err
		}
		consumers = append(consumers, &queue.Consumer{
			Queue: q, Visibility: w.cfg.Visibility, Poll: min(w.cfg.RetryBase, w.cfg.Visibility, awsconf.MaxPoll), Log: w.cfg.Log,
			Handle: func(ctx context.Context, m queue.Message) time.Duration { return w.handle(ctx, kind, m) },
		})
	}
	return consumers, nil
}

// handle returns zero once the message may be deleted, or else how long to wait for the next try.
func (w *Worker) handle(ctx context.Context, from queue.Kind, m queue.Message) (retryIn time.Duration) {
	began := time.Now()
	var outcome string
	job, err := from.Read(m)
	switch {
	case errors.Is(err, queue.ErrNewerFormat):
		outcome = retry
	case err != nil:
		outcome, err = w.deadLetter(ctx, from, m, err)
	default:
		outcome, err = w.settle(ctx, job)
	}

	attrs := []slog.Attr{slog.String("key", job.Event.Key()), slog.String("type", job.Event.Type), slog.String("outcome", outcome)}
	if job.Event.ID == "" {
		attrs[0], attrs[1] = slog.String("message", m.ID), slog.String("queue", string(from))
	}
	level := slog.LevelInfo
	if err != nil {
		attrs, level = append(attrs, slog.String("error", err.Error())), slog.LevelError
	}
	w.outcomes.WithLabelValues(outcome).Inc()
	switch outcome {
	case retry:
		retryIn, level = backoff.Delay(w.cfg.RetryBase, queue.MaxBackoff, m.Receives), slog.LevelWarn
	case table.Applied, table.Unhandled:
		w.commits.Observe(time.Since(began).Seconds())
	}
	w.cfg.Log.LogAttrs(ctx, level, "event", attrs...)
	return retryIn
}

// deadLetter moves a message that can never be read to its dead-letter queue.
func (w *Worker) deadLetter(ctx context.Context, from queue.Kind, m queue.Message, reason error) (outcome string, cause error) {
	dead, err := w.queues.OpenDead(ctx, from)
	if err == nil {
		err = dead.Adopt(ctx, m, reason.Error())
	}
	if err != nil {
		return retry, errors.Join(reason, err)
	}
	return deadLettered, reason
}
