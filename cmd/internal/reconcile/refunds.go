package reconcile

import (
	"context"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/billing"
)

// compareRefunds covers the refunds of payments from before the window.
func (r *run) compareRefunds(ctx context.Context) error {
	query := r.createdFrom(r.Since, url.Values{"expand[]": {"data.charge"}})
	return r.compare(ctx, refunds, query, func(ctx context.Context, refund gjson.Result) ([]finding, error) {
		charge := refund.Get("charge")
		if !captured(charge) || r.inWindow(timeOf(charge, "created")) {
			return nil, nil
		}
		var booked billing.Payment
		if _, err := r.record(ctx, billing.KindPayment, paymentOf(charge), &booked); err != nil {
			return nil, err
		}
		return r.checkRefunded(charge, booked), nil
	})
}

func (r *run) checkRefunded(charge gjson.Result, booked billing.Payment) []finding {
	id, currency := paymentOf(charge), charge.Get("currency").Str
	f := firstDifference(billing.KindPayment, id,
		field{"amount_refunded", money(charge.Get("amount_refunded").Int(), currency), money(booked.AmountRefunded, currency)})
	if f == nil {
		return nil
	}
	f.subject = refundsSubject(id)
	f.repair = func(ctx context.Context) ([]event.Event, error) { return r.restateRefunds(ctx, charge, booked) }
	return []finding{*f}
}

// restateRefunds makes an event for each refund of a charge, since only a refund itself can tell of its failure.
// It leaves out those that are booked as they stand, of which routes have heard.
func (r *run) restateRefunds(ctx context.Context, charge gjson.Result, booked billing.Payment) ([]event.Event, error) {
	all, err := r.refundsOf(ctx, charge)
	if err != nil {
		return nil, err
	}
	record, err := r.table.Record(ctx, billing.KindPayment, paymentOf(charge))
	if err != nil {
		return nil, err
	}
	var restated []synthetic
	var standing string
	var newest time.Time
	for _, refund := range all {
		status, created := refund.Get("status").Str, timeOf(refund, "created")
		failed := status == "failed" || status == "canceled"
		if known := merged(record, "refunds.each", refund); !known.Exists() || failed && !known.Get("failed_at").Exists() {
			restated = append(restated, synthetic{eventType: "refund.updated", object: refund, state: status, happened: created, current: failed})
		}
		if !failed {
			standing, newest = standing+idOf(refund), latest(newest, created)
		}
	}
	if charge.Get("amount_refunded").Int() > booked.AmountRefunded {
		restated = append(restated, synthetic{
			eventType: "charge.refunded", object: charge, state: standing, happened: latest(newest, timeOf(charge, "created")),
		})
	}
	return r.synthesize(restated...)
}

func (r *run) refundsOf(ctx context.Context, charge gjson.Result) (all []gjson.Result, err error) {
	err = r.list(ctx, refunds, url.Values{"charge": {idOf(charge)}}, func(page []gjson.Result) error {
		all = append(all, page...)
		return nil
	})
	return all, err
}
