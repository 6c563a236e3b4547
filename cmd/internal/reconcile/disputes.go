package reconcile

import (
	"context"
	"net/url"
	"time"

	"github.com/tidwall/gjson"
)

// compareDisputes reads them all, since one is decided months after it was created.
func (r *run) compareDisputes(ctx context.Context) error {
	return r.compare(ctx, disputes, r.createdFrom(time.Time{}, url.Values{}), r.checkDispute)
}

func (r *run) checkDispute(ctx context.Context, dispute gjson.Result) ([]finding, error) {
	s := synthetic{eventType: "charge.dispute.updated", object: dispute, happened: r.Until(), current: true}
	differences, err := r.differences(ctx, s)
	if err != nil || len(differences) == 0 {
		return nil, err
	}
	status, booked := dispute.Get("status").Str, differences[0].Found
	// A dispute returns to a status when evidence is asked for again, and then has a new deadline.
	s.state = status + booked + dispute.Get("evidence_details.due_by").Raw
	if booked == "" {
		s.eventType, s.happened = "charge.dispute.created", timeOf(dispute, "created")
	}
	if status == "won" || status == "lost" || status == "warning_closed" {
		s.eventType = "charge.dispute.closed"
	}
	if s.happened.Before(r.Since) {
		return nil, nil
	}
	return r.mendedBy(s, differences), nil
}
