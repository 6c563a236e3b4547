package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/limit"
	"github.com/hookonce/hookonce/internal/pattern"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/tracing"
	"github.com/hookonce/hookonce/stripeapi"
)

// A thin event of Stripe's holds no object. Its twin is the snapshot event about the same change,
// which the worker fetches and queues as if Stripe had sent it. The twin has the snapshot's key, so
// it is applied once even if Stripe sends the snapshot too.

// twinRequest is the type of an event that stands for the fetching of a twin. It has the thin event's body.
const twinRequest = "stripe_twin"

func isTwinRequest(e event.Event) bool {
	return e.Source == event.Task && e.Type == twinRequest && strings.HasPrefix(e.ID, twinRequest)
}

func hasTwin(e event.Event) bool {
	if e.Source != event.Stripe || !strings.HasPrefix(e.Type, "v1.") {
		return isTwinRequest(e)
	}
	_, known := pattern.SnapshotTwin(e.Name())
	return known || gjson.GetBytes(e.Body, "snapshot_event").Str != ""
}

// settleThin is settle for an event that has a twin. The twin is queued before the event is claimed.
func (w *Worker) settleThin(ctx context.Context, job queue.Job) (outcome string, cause error) {
	e := job.Event
	if claimed, err := w.claimed(ctx, e.Key()); err != nil {
		return retry, err
	} else if claimed && job.Retries == "" {
		return duplicate, nil
	}
	err := w.queueTwin(ctx, e)
	switch {
	case errors.Is(err, commit.ErrUnavailable):
		return retry, err
	case err == nil && isTwinRequest(e):
		return w.closeTwinRequest(ctx, job)
	case err == nil:
		return w.settle(ctx, job)
	case isTwinRequest(e) || !w.takes(e.Name()):
		return w.settleFailure(ctx, job, err)
	}
	// The thin event's own handlers and routes must not wait, so the fetching becomes an event of its own.
	e.Source, e.Type, e.ID = event.Task, twinRequest, twinRequest+"."+e.ID
	if err := w.enqueue(ctx, e); err != nil {
		return retry, err
	}
	return w.settle(ctx, job)
}

// closeTwinRequest claims the request without running any handler or route.
func (w *Worker) closeTwinRequest(ctx context.Context, job queue.Job) (outcome string, cause error) {
	switch err := w.guard.Apply(ctx, commit.Request{Event: job.Event, Replaces: job.Retries}, func(*commit.Tx) error { return nil }); {
	case errors.Is(err, commit.ErrDuplicate):
		return duplicate, nil
	case err != nil:
		return retry, err
	default:
		return table.Applied, nil
	}
}

func (w *Worker) queueTwin(ctx context.Context, e event.Event) error {
	twin, needed, err := w.fetchTwin(ctx, e)
	if err != nil || !needed {
		return err
	}
	return w.enqueue(ctx, twin)
}

// fetchTwin reports that no twin is needed if it is claimed already, or if no handler or route would get it.
func (w *Worker) fetchTwin(ctx context.Context, e event.Event) (twin event.Event, needed bool, err error) {
	thin, err := event.FromStripe(e.Body)
	if err != nil {
		return twin, false, Permanent(err)
	}
	if !w.takes("stripe:" + strings.TrimPrefix(thin.Type, "v1.")) {
		return twin, false, nil
	}
	id := gjson.GetBytes(thin.Body, "snapshot_event").Str
	if id == "" {
		whole, err := w.askStripe(ctx, thin, "/v2/core/events/", thin.ID)
		if err != nil {
			return twin, false, err
		}
		if id = gjson.GetBytes(whole, "snapshot_event").Str; id == "" {
			return twin, false, Permanent(errors.New("Stripe names no snapshot twin for this thin event; run `hookonce reconcile --repair`, and then dismiss it"))
		}
	}
	if err := limit.CheckLabel("snapshot_event", id); err != nil {
		return twin, false, Permanent(err)
	}
	if claimed, err := w.claimed(ctx, event.Stripe+":"+id); claimed || err != nil {
		return twin, false, err
	}
	body, err := w.askStripe(ctx, thin, "/v1/events/", id)
	if err != nil {
		return twin, false, err
	}
	if twin, err = event.FromStripe(body); err == nil && (twin.ID != id || twin.Live != thin.Live || hasTwin(twin)) {
		err = errors.New("Stripe answered with another event")
	}
	if err = cmp.Or(err, queue.CheckEvent(twin), queue.CheckStorable(twin)); err != nil {
		return twin, false, Permanent(fmt.Errorf("the snapshot twin cannot be used: %w", err))
	}
	twin.Backfill = e.Backfill
	return twin, true, nil
}

func (w *Worker) askStripe(ctx context.Context, thin event.Event, path, id string) ([]byte, error) {
	if w.cfg.Stripe == nil {
		return nil, Permanent(errors.New("a thin event is booked through its snapshot twin, which must be fetched from Stripe: " +
			"set HOOKONCE_ASK_STRIPE=on and STRIPE_API_KEY, and then run `hookonce events retry`"))
	}
	ctx, cancel := context.WithTimeout(ctx, handlerTimeout)
	defer cancel()
	body, err := w.cfg.Stripe.WithVersion(stripeapi.RecentVersion).WithAccount(thin.Account).Get(ctx, path+url.PathEscape(id), nil)
	if err != nil {
		err = fmt.Errorf("fetch the snapshot twin: %w", err)
	}
	if stripeapi.Refused(err) {
		return nil, Permanent(err)
	}
	return body, err
}

// claimed reports whether a further delivery of the event would count as a duplicate.
func (w *Worker) claimed(ctx context.Context, key string) (bool, error) {
	claim, err := w.table.Claim(ctx, key)
	if err != nil {
		return false, fmt.Errorf("%w: %w", commit.ErrUnavailable, err)
	}
	return claim != nil && claim.State != table.Retrying, nil
}

func (w *Worker) enqueue(ctx context.Context, e event.Event) error {
	events, err := w.queues.Events(ctx)
	if err == nil {
		err = events.Send(ctx, queue.Job{Event: e, Trace: tracing.Parent(ctx)})
	}
	if err != nil {
		return fmt.Errorf("%w: %w", commit.ErrUnavailable, err)
	}
	return nil
}

// applyTwin is settleThin for Apply, which has no queue.
func (w *Worker) applyTwin(ctx context.Context, e event.Event) error {
	twin, needed, err := w.fetchTwin(ctx, e)
	if err != nil || !needed {
		return err
	}
	if err := w.Apply(ctx, twin); !errors.Is(err, commit.ErrDuplicate) {
		return err
	}
	return nil
}
