package reconcile

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/worker/billing"
)

// sessionLifetime is how long before its payment a Checkout Session can have been created.
const sessionLifetime = 24 * time.Hour

func (s Scope) completedSessions(expand ...string) url.Values {
	return s.createdFrom(s.Since.Add(-sessionLifetime), url.Values{"status": {"complete"}, "expand[]": expand})
}

// compareSessions matters to a payment too: its metadata and its address often stand on the session alone.
func (r *run) compareSessions(ctx context.Context) error {
	return r.compare(ctx, sessions, r.completedSessions("data.payment_intent.latest_charge", "data.invoice"), r.checkSession)
}

var sessionStatuses = map[string]string{"paid": billing.StatusPaid, "no_payment_required": billing.StatusFree}

func (r *run) checkSession(ctx context.Context, session gjson.Result) ([]finding, error) {
	// A session does not say when it was completed, and may have stood open for a day.
	happened := latest(timeOf(session, "created"),
		timeOf(session, "payment_intent.latest_charge.created"), timeOf(session, "invoice.status_transitions.paid_at"))
	if session.Get("mode").Str == "setup" || !r.inWindow(happened) {
		return nil, nil
	}
	var booked billing.Checkout
	if _, err := r.record(ctx, billing.KindCheckout, idOf(session), &booked); err != nil {
		return nil, err
	}
	status := cmp.Or(sessionStatuses[session.Get("payment_status").Str], billing.StatusPending)
	// Billing can be ahead of a session, as it learns from the payment that it was paid or has failed.
	if booked.Status == status || booked.Status == billing.StatusPaid || booked.Status != "" && status == billing.StatusPending {
		return nil, nil
	}

	paymentID := paymentOf(session)
	if paymentID != "" {
		// A hold or a debit is paid days after its charge was created, and only a real event tells when.
		var payment billing.Payment
		if _, err := r.record(ctx, billing.KindPayment, paymentID, &payment); err != nil {
			return nil, err
		}
		happened = latest(happened, time.Unix(max(payment.PaidAt, r.unapplied[subjectOf(paymentID)]), 0))
	}
	eventType := "checkout.session.completed"
	if booked.Status != "" {
		eventType = "checkout.session.async_payment_succeeded"
	}
	f := firstDifference(billing.KindCheckout, idOf(session), field{"status", status, booked.Status})
	f.linked = []string{paymentID, idOf(session.Get("invoice"))}
	return r.repairedBy(f, synthetic{eventType: eventType, object: session, state: status, happened: happened}), nil
}

// compareInvoices matters to credits: those of a subscription come with its invoices alone.
func (r *run) compareInvoices(ctx context.Context) error {
	return r.compare(ctx, invoices, r.createdFrom(r.Since, url.Values{"status": {"paid"}}), r.checkInvoice)
}

func (r *run) checkInvoice(ctx context.Context, invoice gjson.Result) ([]finding, error) {
	happened := latest(timeOf(invoice, "created"), timeOf(invoice, "status_transitions.paid_at"))
	if invoice.Get("status").Str != "paid" || !r.inWindow(happened) {
		return nil, nil
	}
	var booked billing.Invoice
	if _, err := r.record(ctx, billing.KindInvoice, idOf(invoice), &booked); err != nil {
		return nil, err
	}
	f := firstDifference(billing.KindInvoice, idOf(invoice), field{"status", billing.StatusPaid, booked.Status})
	if f == nil {
		return nil, nil
	}
	return r.repairedBy(f, synthetic{eventType: "invoice.paid", object: invoice, happened: happened}), nil
}

// checkInvoiceOf covers an invoice that was created before the window and paid within it.
func (r *run) checkInvoiceOf(ctx context.Context, charge gjson.Result) ([]finding, error) {
	id := idOf(charge.Get("invoice"))
	if id == "" || r.reported[subjectOf(id)] {
		return nil, nil
	}
	var booked billing.Invoice
	if _, err := r.record(ctx, billing.KindInvoice, id, &booked); err != nil || booked.Status == billing.StatusPaid {
		return nil, err
	}
	invoice, err := r.get(ctx, invoices, id)
	if err != nil {
		return nil, err
	}
	return r.checkInvoice(ctx, invoice)
}

func (s Scope) inWindow(t time.Time) bool { return !t.Before(s.Since) && t.Before(s.Until()) }
