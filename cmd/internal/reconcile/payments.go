package reconcile

import (
	"context"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/billing"
)

// compareCharges finds payments by their charges, since a PaymentIntent can be created long before it is paid.
func (r *run) compareCharges(ctx context.Context) error {
	return r.compare(ctx, charges, r.createdFrom(r.Since, url.Values{"expand[]": {"data.payment_intent"}}), r.checkCharge)
}

func (r *run) checkCharge(ctx context.Context, charge gjson.Result) ([]finding, error) {
	if !captured(charge) {
		return nil, nil
	}
	var booked billing.Payment
	if _, err := r.record(ctx, billing.KindPayment, paymentOf(charge), &booked); err != nil {
		return nil, err
	}
	ofInvoice, err := r.checkInvoiceOf(ctx, charge)
	return slices.Concat(r.checkPayment(charge, booked), r.checkRefunded(charge, booked), ofInvoice), err
}

func (r *run) checkPayment(charge gjson.Result, booked billing.Payment) []finding {
	id := paymentOf(charge)
	amount := field{name: "amount", expected: money(charge.Get("amount_captured").Int(), charge.Get("currency").Str)}
	if booked.Announced {
		amount.found = money(booked.Amount, booked.Currency)
	}
	if f := firstDifference(billing.KindPayment, id, amount); f != nil {
		f.repair = func(ctx context.Context) ([]event.Event, error) { return r.announce(ctx, charge, booked) }
		return []finding{*f}
	}

	// Another object's event can announce a payment without these two, and both decide credits.
	var lacking []field
	if booked.Invoice == "" {
		lacking = append(lacking, field{name: "invoice", expected: idOf(charge.Get("invoice"))})
	}
	if booked.Metadata["credits"] == "" {
		lacking = append(lacking, field{name: "metadata.credits", expected: charge.Get("metadata.credits").Str})
	}
	f := firstDifference(billing.KindPayment, id, lacking...)
	if f == nil {
		return nil
	}
	update := beforeRefunds("charge.updated", charge, 0)
	update.state = f.Field + f.Expected
	return r.repairedBy(f, update)
}

// announce makes the events of a capture. For a payment that has been announced they only correct the amount,
// and are silent, so that no route hears of it twice.
func (r *run) announce(ctx context.Context, charge gjson.Result, booked billing.Payment) ([]event.Event, error) {
	capture := beforeRefunds("charge.succeeded", charge, 0)
	if rest := charge.Get("amount").Int() - charge.Get("amount_captured").Int(); rest > 0 {
		// Before basil, Stripe books the rest of a partly captured hold as a refund, which must cost no credits.
		all, err := r.refundsOf(ctx, charge)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(all, func(refund gjson.Result) bool { return refund.Get("amount").Int() == rest }) {
			rest = 0
		}
		capture = beforeRefunds("charge.captured", charge, rest)
	}
	capture.state, capture.silent = charge.Get("amount_captured").Raw, booked.Announced

	intent := charge.Get("payment_intent")
	if intent.Get("status").Str != "succeeded" {
		return r.synthesize(capture)
	}
	return r.synthesize(capture, synthetic{
		eventType: "payment_intent.succeeded", object: intent, state: capture.state, happened: capture.happened, silent: capture.silent,
	})
}

// beforeRefunds is an event with the charge as it was when it was made. Its refunds come with their own times,
// which may lie on the other side of the cutover.
func beforeRefunds(eventType string, charge gjson.Result, released int64) synthetic {
	return synthetic{
		eventType: eventType, object: charge, happened: timeOf(charge, "created"),
		changes: map[string]any{"amount_refunded": released, "refunded": false},
	}
}
