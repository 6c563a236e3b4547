package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/limit"
	"github.com/hookonce/hookonce/internal/pattern"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/stripeapi"
)

// missingTwin fetches the twin of a thin event or of a twin request. It returns nil if the twin is
// claimed already, or if no handler or route would get it.
func (w *Worker) missingTwin(ctx context.Context, e event.Event) (*event.Event, error) {
	thin, err := event.FromStripe(e.Body)
	if err != nil {
		return nil, Permanent(err)
	}
	name, _ := pattern.SnapshotTwin(thin.Name())
	if name == "" || !w.takes(name) {
		return nil, nil
	}
	id, err := w.twinID(ctx, thin)
	switch {
	case err != nil:
		return nil, err
	case id == "" && pattern.IsKnownSnapshot(name):
		return nil, Permanent(errors.New("Stripe names no snapshot twin for this thin event; run `hookonce reconcile --repair`, and then dismiss it"))
	case id == "" && !w.takes(thin.Name()):
		return nil, Permanent(fmt.Errorf("this thin event has no snapshot twin, and its type is newer than this release; "+
			"add a handler or a route for %s and retry it, or dismiss it", thin.Name()))
	case id == "":
		return nil, nil
	}
	if claimed, err := w.claimed(ctx, event.Stripe+":"+id); claimed || err != nil {
		return nil, err
	}
	twin, err := w.fetchTwin(ctx, thin, id)
	if err != nil {
		return nil, err
	}
	twin.Backfill = e.Backfill
	return &twin, nil
}

// twinID returns "" if Stripe names no twin. What Stripe pushes may lack the field that its API has.
func (w *Worker) twinID(ctx context.Context, thin event.Event) (string, error) {
	id := gjson.GetBytes(thin.Body, "snapshot_event").Str
	if id == "" {
		whole, err := w.askStripe(ctx, thin.Account, "/v2/core/events/", thin.ID)
		if id = gjson.GetBytes(whole, "snapshot_event").Str; err != nil || id == "" {
			return "", err
		}
	}
	return id, Permanent(limit.CheckLabel("snapshot_event", id))
}

func (w *Worker) fetchTwin(ctx context.Context, thin event.Event, id string) (event.Event, error) {
	body, err := w.askStripe(ctx, thin.Account, "/v1/events/", id)
	if err != nil {
		return event.Event{}, err
	}
	twin, err := event.FromStripe(body)
	if err == nil && (twin.ID != id || twin.Live != thin.Live || hasTwin(twin)) {
		err = errors.New("Stripe answered with another event")
	}
	if err = cmp.Or(err, queue.CheckEvent(twin), queue.CheckStorable(twin)); err != nil {
		return event.Event{}, Permanent(fmt.Errorf("the snapshot twin cannot be used: %w", err))
	}
	// A connected account's payment must not be booked as the platform's own, but a fetched event need not
	// name its account. Only the key's own events can be fetched without naming one.
	if twin.Account == "" && thin.Account != "" {
		if _, err = w.askStripe(ctx, "", "/v1/events/", id); stripeapi.NotFound(err) {
			twin.Account, err = thin.Account, nil
		}
	}
	return twin, err
}

func (w *Worker) askStripe(ctx context.Context, account, path, id string) ([]byte, error) {
	if w.cfg.Stripe == nil {
		return nil, Permanent(errors.New("a thin event is booked through its snapshot twin, which must be fetched from Stripe: " +
			"set HOOKONCE_ASK_STRIPE=on and STRIPE_API_KEY, and then run `hookonce events retry`"))
	}
	ctx, cancel := context.WithTimeout(ctx, handlerTimeout)
	defer cancel()
	body, err := w.cfg.Stripe.WithVersion(stripeapi.RecentVersion).WithAccount(account).Get(ctx, path+url.PathEscape(id), nil)
	if err != nil {
		err = fmt.Errorf("fetch the snapshot twin: %w", err)
	}
	if stripeapi.Refused(err) {
		return nil, Permanent(err)
	}
	return body, err
}
