package billing

import "cmp"

// rank says how much an event counts as evidence that its object was paid. The values are stored in records.
type rank int

const (
	linkOnly  rank = iota + 1 // invoice_payment.paid, which names neither customer nor metadata
	secondary                 // an event that reports the money, as the charge does for its PaymentIntent
	deciding                  // the event on which an endpoint would act, such as payment_intent.succeeded
)

// paidEvent is the event that best shows an object to be paid. If it is backfill, the old endpoint has acted on the
// object and hookonce must not. The zero value means that the object is not known to be paid.
type paidEvent struct {
	Rank     rank  `json:"rank"`
	At       int64 `json:"at"`
	Backfill bool  `json:"backfill,omitempty"`
}

// or returns the event of the higher rank, and of two alike the earlier.
func (a paidEvent) or(b paidEvent) paidEvent {
	if cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.At, a.At), compareBools(b.Backfill, a.Backfill)) < 0 {
		return b
	}
	return a
}

func (a paidEvent) live() bool { return a.Rank != 0 && !a.Backfill }

// sessionPaidEvent also takes the money as evidence, since no event of the session reports a manual capture.
func (p *purchase) sessionPaidEvent() paidEvent {
	if p.session.Merge.Paid.Rank != 0 {
		return p.session.Merge.Paid
	}
	if payment := p.payment(p.session.Payment); payment != nil && payment.Announced {
		return payment.Merge.Paid
	}
	if p.session.ID != "" && p.invoice.AmountPaid > 0 {
		return p.invoice.Merge.Paid
	}
	return paidEvent{}
}

// paidEvent returns the evidence that decides the purchase's credits and emails: the session's, else the invoice's, else
// a payment's. A subscription goes by its invoices, so its session only stands in for the first of them.
func (p *purchase) paidEvent() paidEvent {
	session := p.session.Merge.Paid
	if p.session.Mode == "subscription" && p.invoice.ID != "" {
		session.Rank = min(session.Rank, secondary)
	}
	best := p.invoice.Merge.Paid.or(session)
	if session.Rank == deciding {
		best = session
	} else if p.invoice.Subscription == "" {
		best.Rank = min(best.Rank, secondary) // The invoice may be that of a session whose event is still to come.
	}
	if best.Rank == 0 {
		for _, payment := range p.payments {
			best = best.or(payment.Merge.Paid)
		}
	}
	return best
}
