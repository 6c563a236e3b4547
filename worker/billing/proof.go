package billing

import (
	"cmp"
	"time"
)

// cutoverMargin is how many seconds apart Stripe may date the events of one payment.
const cutoverMargin = 60

// rank says how much an event counts as evidence that its object was paid. The values are stored in records.
type rank int

const (
	bareLink rank = iota + 1 // invoice_payment.paid, which names neither customer nor metadata
	standIn                  // an event that reports the money, as the charge does for its PaymentIntent
	deciding                 // the event on which an endpoint would act, such as payment_intent.succeeded
)

// proof is the best evidence so far that an object was paid. If it is backfill, the old endpoint has acted on the
// object and hookonce must not. The zero proof means that the object is not known to be paid.
type proof struct {
	Rank     rank  `json:"rank"`
	At       int64 `json:"at"`
	Backfill bool  `json:"backfill,omitempty"`
}

// or returns the proof of the higher rank, and of two alike the earlier.
func (a proof) or(b proof) proof {
	if cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.At, a.At), compareBools(b.Backfill, a.Backfill)) < 0 {
		return b
	}
	return a
}

func (a proof) live() bool { return a.Rank != 0 && !a.Backfill }

// doubtful reports whether the deciding event, which has not arrived, may be from before the cutover.
func (a proof) doubtful(cutover time.Time) bool {
	return a.live() && a.Rank < deciding && a.At < cutover.Unix()+cutoverMargin
}

// sessionProof also takes the money as evidence, since no event of the session reports a manual capture.
func (p *purchase) sessionProof() proof {
	if p.session.Merge.Paid.Rank != 0 {
		return p.session.Merge.Paid
	}
	if payment := p.payment(p.session.Payment); payment != nil && payment.Announced {
		return payment.Merge.Paid
	}
	if p.session.ID != "" && p.invoice.AmountPaid > 0 {
		return p.invoice.Merge.Paid
	}
	return proof{}
}

// proof returns the evidence that decides the purchase's credits and emails: the session's, else the invoice's, else
// a payment's. A subscription goes by its invoices, so its session only stands in for the first of them.
func (p *purchase) proof() proof {
	session := p.session.Merge.Paid
	if p.session.Mode == "subscription" && p.invoice.ID != "" {
		session.Rank = min(session.Rank, standIn)
	}
	best := p.invoice.Merge.Paid.or(session)
	if session.Rank == deciding {
		best = session
	}
	if best.Rank == 0 {
		for _, payment := range p.payments {
			best = best.or(payment.Merge.Paid)
		}
	}
	return best
}
