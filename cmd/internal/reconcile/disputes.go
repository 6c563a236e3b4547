package reconcile

import (
	"context"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/worker/billing"
)

// compareDisputes reads them all, since one is decided months after it was created.
func (r *run) compareDisputes(ctx context.Context) error {
	return r.compare(ctx, disputes, r.createdFrom(time.Time{}, url.Values{}), r.checkDispute)
}

func (r *run) checkDispute(ctx context.Context, dispute gjson.Result) ([]finding, error) {
	record, err := r.table.Record(ctx, billing.KindPayment, paymentOf(dispute))
	if err != nil {
		return nil, err
	}
	// A payment shows only the gravest of its disputes, and keeps each one's state for its merge.
	booked := merged(record, "disputes", dispute)
	status := dispute.Get("status").Str
	s := synthetic{eventType: "charge.dispute.updated", object: dispute, state: status + booked.Raw, happened: r.Until(), current: true}
	if !booked.Exists() {
		s.eventType, s.happened = "charge.dispute.created", timeOf(dispute, "created")
	}
	if status == "won" || status == "lost" || status == "warning_closed" {
		s.eventType = "charge.dispute.closed"
	}

	f := firstDifference(billing.KindPayment, record.ID, field{"dispute", status, booked.Get("status").Str})
	if f == nil || s.happened.Before(r.Since) {
		return nil, nil
	}
	f.subject = subjectOf(idOf(dispute))
	return r.repairedBy(f, s), nil
}
