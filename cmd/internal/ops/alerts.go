package ops

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker"
)

// Alert is something that a handler has left for an operator.
type Alert struct {
	ID      string `json:"id"`
	Message string `json:"message"`
	// Event is the key of the event whose handler raised it.
	Event string    `json:"event"`
	Time  time.Time `json:"time"`

	// version is zero in an Alert that has only its ID.
	version int64
}

func viewAlert(r table.Record) Alert {
	field := gjson.ParseBytes(r.Data).Get
	return Alert{ID: r.ID, Message: field("message").Str, Event: field("event").Str, Time: r.Created, version: r.Version}
}

// Position is the alert's place in Alerts.
func (a Alert) Position() Position { return Position{a.Time, a.ID} }

// Alerts lists the open alerts, newest first.
func (s *Stack) Alerts(ctx context.Context, page Page) iter.Seq2[Alert, error] {
	w := window{Page: page}
	return pick(s.table.RecordsFrom(ctx, w.from(), worker.KindAlert), viewAlert, w, func(Alert) bool { return true })
}

// Alert returns one open alert.
func (s *Stack) Alert(ctx context.Context, id string) (Alert, error) {
	r, err := s.Record(ctx, worker.KindAlert, id)
	return viewAlert(table.Record(r)), err
}

// DismissAlerts deletes alerts. Each was read before, or has only its ID. One that a handler has raised
// anew since it was read stays.
func (s *Stack) DismissAlerts(ctx context.Context, alerts []Alert, dryRun bool) iter.Seq2[Change, error] {
	return each(alerts, func(a Alert) (Change, error) {
		change := Change{ID: a.ID, Outcome: Dismissed}
		r, err := s.Record(ctx, worker.KindAlert, a.ID)
		if err == nil && a.version != 0 && a.version != r.Version {
			return change.with(Refused, "it has been raised anew meanwhile; look at it again"), nil
		}
		if err == nil && !dryRun {
			err = s.commit(ctx, s.table.PutRecord(table.Record(r), nil))
		}
		switch {
		case errors.Is(err, ErrNotFound):
			return change.with(Refused, "not found; it may have been resolved or dismissed"), nil
		case errors.Is(err, table.ErrChanged):
			return change.with(Refused, changedMeanwhile), nil
		default:
			return change, err
		}
	})
}
