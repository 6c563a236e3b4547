package billing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hookonce/hookonce/worker"
)

// maxInvoicePayments lets a purchase, with an email for each payment, fit one transaction of 100 items.
const maxInvoicePayments = 30

// maxAdjustments bounds an invoice's credit notes and a payment's disputes, and so the size of their records.
const maxAdjustments = 200

// errNoRoom is a link that Stripe can make but a purchase cannot hold. The event is then booked without it.
var errNoRoom = errors.New("the invoice has no room for a further payment or Checkout Session")

// purchase is every record of one sale: at most one Checkout Session, at most one invoice, and the payments.
// Two purchases become one when an event names an object of each. Its methods read and write nothing else.
type purchase struct {
	session  sessionRecord    // its ID is empty if there is none
	invoice  invoiceRecord    // its ID is empty if there is none
	payments []*paymentRecord // sorted by ID; several only under an invoice
}

// commonMerge is the bookkeeping that the records of a purchase have in common.
type commonMerge struct {
	Began int       `json:"began"`          // the format in which the record was first stored
	Paid  paidEvent `json:"paid,omitzero"`  // the best evidence of payment in the record's own events
	Sent  bool      `json:"sent,omitempty"` // the record's .paid fact has been emitted
	Waits waits     `json:"waits,omitempty"`

	// Deltas sums the deltas that billing:credits.changed has carried for the purchase, by owner.
	Deltas map[string]int64 `json:"told,omitempty"`
}

// part is any one record of a purchase.
type part struct {
	recordRef
	grant *Grant
	*commonMerge
}

// parts returns the records, with the one that should hold the grant first.
func (p *purchase) parts() []part {
	all := make([]part, 0, len(p.payments)+2)
	if i := &p.invoice; i.ID != "" {
		all = append(all, part{recordRef{KindInvoice, i.ID}, &i.Grant, &i.Merge.commonMerge})
	}
	for _, payment := range p.payments {
		all = append(all, part{recordRef{KindPayment, payment.ID}, &payment.Grant, &payment.Merge.commonMerge})
	}
	if s := &p.session; s.ID != "" {
		all = append(all, part{recordRef{KindCheckout, s.ID}, &s.Grant, &s.Merge.commonMerge})
	}
	return all
}

// payment returns the purchase's payment with this ID, or nil.
func (p *purchase) payment(id string) *paymentRecord {
	for _, payment := range p.payments {
		if payment.ID == id {
			return payment
		}
	}
	return nil
}

// captured returns the money that the payments have taken.
func (p *purchase) captured() (sum int64) {
	for _, payment := range p.payments {
		sum += payment.Amount
	}
	return sum
}

// load adds the named records to p, and all that they are linked to. It skips an empty ID, and begins a record
// that does not exist. Links are stored at both ends, so any object of a purchase leads to all the others.
func (p *purchase) load(tx transaction, sessionID, invoiceID string, paymentIDs ...string) error {
	if sessionID != "" && sessionID != p.session.ID {
		if err := p.loadSession(tx, sessionID); err != nil {
			return err
		}
	}
	if invoiceID != "" && invoiceID != p.invoice.ID {
		if err := p.loadInvoice(tx, invoiceID); err != nil {
			return err
		}
	}
	for _, id := range paymentIDs {
		if id != "" && p.payment(id) == nil {
			if err := p.loadPayment(tx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *purchase) loadSession(tx transaction, id string) error {
	if p.session.ID != "" {
		if p.invoice.ID != "" || slices.ContainsFunc(p.payments, func(payment *paymentRecord) bool { return payment.Invoice != "" }) {
			return errNoRoom // Each part of an invoice can be paid through a session of its own.
		}
		return contradiction("Checkout Sessions", p.session.ID, id)
	}
	if _, err := get(tx, KindCheckout, id, &p.session); err != nil {
		return err
	}
	return p.load(tx, "", p.session.Invoice, p.session.Payment)
}

func (p *purchase) loadInvoice(tx transaction, id string) error {
	if p.invoice.ID != "" {
		return contradiction("invoices", p.invoice.ID, id)
	}
	if _, err := get(tx, KindInvoice, id, &p.invoice); err != nil {
		return err
	}
	return p.load(tx, p.invoice.Session, "", p.invoice.Payments...)
}

func (p *purchase) loadPayment(tx transaction, id string) error {
	if len(p.payments) == maxInvoicePayments {
		return errNoRoom
	}
	payment := &paymentRecord{}
	if _, err := get(tx, KindPayment, id, payment); err != nil {
		return err
	}
	p.payments = append(p.payments, payment)
	slices.SortFunc(p.payments, func(a, b *paymentRecord) int { return cmp.Compare(a.ID, b.ID) })
	return p.load(tx, payment.Session, payment.Invoice)
}

// contradiction refuses a link that Stripe cannot make. To guess would risk a second grant.
func contradiction(objects, first, second string) error {
	return worker.Permanent(fmt.Errorf("billing booked nothing: the event gives one purchase two %s, %s and %s", objects, first, second))
}

// checkSize fails an event that a record has no room for, since to drop it would leave wrong credits in silence.
func (p *purchase) checkSize() error {
	tooMany := func(payment *paymentRecord) bool { return len(payment.Merge.Disputes) > maxAdjustments }
	if len(p.invoice.Merge.Notes) > maxAdjustments || slices.ContainsFunc(p.payments, tooMany) {
		return worker.Permanent(fmt.Errorf("billing booked nothing: a record holds at most %d credit notes or disputes", maxAdjustments))
	}
	return nil
}
