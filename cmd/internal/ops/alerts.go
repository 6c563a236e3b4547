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
}

func viewAlert(r table.Record) Alert {
	return Alert{ID: r.ID, Message: gjson.GetBytes(r.Data, "message").Str, Event: gjson.GetBytes(r.Data, "event").Str, Time: r.Created}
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

// DismissAlerts deletes the alerts with the IDs. A handler can raise one again.
func (s *Stack) DismissAlerts(ctx context.Context, ids []string, dryRun bool) iter.Seq2[Change, error] {
	return each(distinct(ids), func(id string) (Change, error) {
		change := Change{ID: id, Outcome: Dismissed}
		r, err := s.Record(ctx, worker.KindAlert, id)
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
