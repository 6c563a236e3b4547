package reconcile

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

const (
	kindEvent = "event"
	// maxTypes is what Stripe's filter takes.
	maxTypes = 20
	// stripeRetries is how long Stripe may still deliver an event, with some hours to spare.
	stripeRetries = 3*24*time.Hour + 6*time.Hour
)

// compareEvents finds the events of the booked types that have not been applied. A repair also looks at those
// from before a short window that are still on their way, since it would otherwise make a synthetic event for the same change.
func (r *run) compareEvents(ctx context.Context) error {
	since := r.Since
	if onTheirWay := r.Now.Add(-stripeRetries); r.Repair && onTheirWay.Before(since) {
		since = onTheirWay
	}
	for types := range slices.Chunk(billing.EventTypes(), maxTypes) {
		err := r.list(ctx, events, r.createdFrom(since, url.Values{"types[]": types}), func(page []gjson.Result) error {
			found, err := concurrently(ctx, page, r.checkEvent)
			if err != nil {
				return err
			}
			for i, findings := range found {
				if len(findings) > 0 {
					r.noteUnapplied(page[i])
				}
			}
			r.count(events, len(page))
			return r.settle(ctx, slices.Concat(found...))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkEvent(ctx context.Context, listed gjson.Result) ([]finding, error) {
	e, err := event.FromStripe([]byte(listed.Raw))
	if err != nil {
		return nil, fmt.Errorf("read Stripe's events: %w", err)
	}
	claim, err := r.table.Claim(ctx, e.Key())
	if err != nil {
		return nil, err
	}
	if claim != nil && claim.State == table.Applied {
		return r.checkBooked(ctx, e)
	}
	f := finding{Difference: Difference{Kind: kindEvent, ID: e.ID, Field: e.Type, Expected: table.Applied, Found: none}}
	if claim != nil {
		f.Found, f.Remedy = claim.State, Retry
		return []finding{f}, nil
	}
	e.Backfill = e.Time.Before(r.StartAt)
	f.repair = func(context.Context) ([]event.Event, error) { return []event.Event{e}, nil }
	return []finding{f}, nil
}

// checkBooked finds an event that was applied by a worker without billing. A synthetic event for its object
// would run that worker's own handlers a second time, so none is made.
func (r *run) checkBooked(ctx context.Context, e event.Event) ([]finding, error) {
	// An event is older than its records, so only a record that is missing altogether says anything.
	differences, err := r.compareEvent(ctx, e)
	if err != nil || len(differences) == 0 || differences[0].Found != "" {
		return nil, err
	}
	if record, err := r.table.Record(ctx, differences[0].Kind, differences[0].ID); err != nil || record.LastChange() > 0 {
		return nil, err
	}
	return []finding{{Difference: Difference{Kind: kindEvent, ID: e.ID, Field: e.Type, Expected: "booked", Found: "unbooked", Remedy: Manual}}}, nil
}

// noteUnapplied records what a real event will mend, so that no synthetic event is made for it. If a silent synthetic
// event were applied first, the real one would send no email. A route would also deliver both, under different keys.
func (r *run) noteUnapplied(listed gjson.Result) {
	eventType, object := listed.Get("type").Str, listed.Get("data.object")
	var subjects []subject
	switch {
	case eventType == "charge.updated", eventType == "invoice.payment_failed":
	case strings.Contains(eventType, "refund"):
		subjects = []subject{refundsSubject(paymentOf(object))}
	case strings.Contains(eventType, "dispute"), strings.HasPrefix(eventType, "customer."), strings.HasPrefix(eventType, "credit_note."):
		subjects = []subject{subjectOf(idOf(object))}
	case strings.HasPrefix(eventType, "checkout."), strings.HasPrefix(eventType, "invoice."):
		subjects = []subject{subjectOf(idOf(object)), subjectOf(paymentOf(object))}
	default:
		subjects = []subject{subjectOf(paymentOf(object))}
	}
	for _, s := range subjects {
		r.unapplied[s] = max(r.unapplied[s], listed.Get("created").Int())
	}
}

// recent knows the objects that have changed since the end of the window. Stripe's objects do not say when they
// last changed, so it takes that from the events.
type recent struct {
	from    time.Time
	changed map[string]bool
}

// listingLag is how far each update reaches back before the newest event seen, for events listed out of order.
const listingLag = 15 * time.Second

func (r *recent) update(ctx context.Context, scope Scope) error {
	return scope.list(ctx, events, url.Values{"created[gte]": {number(r.from.Unix())}}, func(page []gjson.Result) error {
		for _, listed := range page {
			object := listed.Get("data.object")
			for _, id := range []string{idOf(object), paymentOf(object)} {
				r.changed[strings.Clone(id)] = id != ""
			}
			r.from = latest(r.from, timeOf(listed, "created").Add(-listingLag))
		}
		return nil
	})
}

func (r *recent) includes(ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return r.changed[id] })
}
