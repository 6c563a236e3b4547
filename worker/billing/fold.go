package billing

import (
	"cmp"
	"slices"
)

// sessionRecord is a Checkout as it is stored.
type sessionRecord struct {
	Checkout
	Merge struct {
		progress
		catalog
		At int64 `json:"at"` // the time of the event that gave the details

		// Reference is the session's client_reference_id, if HOOKONCE_OWNER made that the owner of a guest's credits.
		Reference string `json:"reference,omitempty"`
	} `json:"merge"`
}

func (s *sessionRecord) listing() listing { return listing{s.Lines, s.MoreLines, s.Merge.catalog} }

// sessionLifecycle lists a session's statuses in the only direction in which they move.
var sessionLifecycle = []string{StatusPending, StatusFailed, StatusFree, StatusPaid}

func settled(sessionStatus string) bool {
	return sessionStatus == StatusPaid || sessionStatus == StatusFree
}

// fold takes in an observation whose objects are all part of the purchase, and works out every field afresh.
func (p *purchase) fold(o observation, s settings) {
	wasPaid, wasSettled := p.invoice.Status == StatusPaid, settled(p.session.Status)
	if payment := p.payment(o.paymentID); payment != nil {
		payment.merge(o)
	}
	if p.invoice.ID != "" {
		p.invoice.merge(o)
		p.invoice.Session, p.invoice.Payments = p.session.ID, nil
		for _, payment := range p.payments {
			p.invoice.Payments = append(p.invoice.Payments, payment.ID)
		}
	}
	if p.session.ID != "" {
		p.mergeSession(o, s)
	}
	p.keepErased(s.erased)
	for _, payment := range p.payments {
		payment.describe(p.session.Checkout, p.invoice.Invoice)
	}

	// Stripe is asked for the lines once, when their record is first known to be paid.
	updateLinesWait(&p.invoice.Merge.Waits, p.invoice.listing(), s.asking && !wasPaid && p.invoice.Status == StatusPaid)
	updateLinesWait(&p.session.Merge.Waits, p.session.listing(), s.asking && !wasSettled && settled(p.session.Status))
	p.updateWaits(o, s)
	if !p.grantWaits() {
		p.placeGrant(s)
	}
}

func (p *purchase) mergeSession(o observation, s settings) {
	session, seen := &p.session, o.session
	if seen.details != nil {
		session.Payment = cmp.Or(session.Payment, o.paymentID)
		if session.Status == "" || newer(*seen.details, o.at, session.CheckoutDetails, session.Merge.At) {
			session.CheckoutDetails, session.Merge.At = *seen.details, o.at
		}
		if s.owner == clientReference && !session.Erased {
			session.Merge.Reference = max(session.Merge.Reference, seen.details.ClientReferenceID)
		}
		if slices.Index(sessionLifecycle, seen.status) > slices.Index(sessionLifecycle, session.Status) {
			session.Status = seen.status
		}
		if settled(seen.status) {
			session.Merge.Paid = session.Merge.Paid.or(o.proof(deciding))
		}
	}
	l := session.listing().merge(seen.listing)
	session.Lines, session.MoreLines, session.Merge.catalog = l.Lines, l.More, l.catalog

	// A session that completed unpaid is paid once its money is in. An event that cannot send the order leaves it
	// pending, so that reconcile finds the order missing.
	session.Invoice = p.invoice.ID
	evidence, payment := p.sessionProof(), p.payment(session.Payment)
	moneyIsIn := payment != nil && payment.Announced || p.invoice.Status == StatusPaid && p.invoice.AmountPaid > 0
	if moneyIsIn && (evidence.Backfill || !o.backfill && !o.adjusts) {
		session.Status = StatusPaid
	}
	if settled(session.Status) {
		session.PaidAt = evidence.At
	}
}

func updateLinesWait(w *waits, l listing, asked bool) {
	w.update(forLines, (asked || (*w)[forLines] != 0) && !l.complete())
}

// updateWaits begins and ends the waits that hold back a grant or a fact.
func (p *purchase) updateWaits(o observation, s settings) {
	// From basil on, a payment and its invoice look like two purchases until an event links them. The payments of a
	// subscription have no metadata, so they cannot have granted. History has no timers, so it cannot wait.
	invoice := &p.invoice
	invoice.Merge.Waits.update(forPayments, p.lacksPayments() && invoice.Subscription == "" && !invoice.Merge.Paid.Backfill)

	parts := p.parts()
	doubtful := p.proof().doubtful(s.cutover) ||
		slices.ContainsFunc(parts, func(r part) bool { return r.Paid.doubtful(s.cutover) && !r.Sent })
	for i, record := range parts {
		record.Waits.update(forDecision, doubtful && i == 0)
		if record.ID == cmp.Or(o.invoiceID, o.sessionID, o.paymentID) {
			record.Waits.end(o.ends)
		}
	}
}

// lacksPayments reports whether the invoice took money that none of its known payments accounts for.
func (p *purchase) lacksPayments() bool {
	return p.invoice.Status == StatusPaid && !p.invoice.Merge.Linked && p.captured() < p.invoice.AmountPaid
}

// undecided reports whether effects that rest on a proof must wait for the deciding event.
func (p *purchase) undecided(evidence proof) bool {
	return evidence.Rank < deciding && p.parts()[0].Waits.on(forDecision)
}

// grantWaits reports whether news that may change the grant is expected shortly. The grant then stays as it is.
func (p *purchase) grantWaits() bool {
	return p.invoice.Merge.Waits.on(forLines) || p.invoice.Merge.Waits.on(forPayments) ||
		p.session.Merge.Waits.on(forLines) || p.undecided(p.proof())
}

// placeGrant puts the purchase's one grant on the record that should hold it, and takes any other away.
func (p *purchase) placeGrant(s settings) {
	grant, parts := p.grant(), p.parts()
	grant.Backfill = grant.Backfill && !s.restored(p.proof())
	for _, record := range parts {
		// Credits that could be spent do not turn into history, whatever a late event says.
		if record.grant.Owner != "" && !record.grant.Backfill {
			grant.Backfill = false
		}
		*record.grant = Grant{}
	}
	*parts[0].grant = grant
}
