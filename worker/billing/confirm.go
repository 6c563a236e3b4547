package billing

import (
	"cmp"
	"time"

	"github.com/hookonce/hookonce/worker"
)

// Values of Payment.Confirmation. The two about the address can change again, and so can
// before_cutover while it rests on a charge alone.
const (
	confirmationQueued          = "queued"
	confirmationNoAddress       = "no_address"
	confirmationUnusableAddress = "unusable_address"
	confirmationMailOff         = "mail_off"
	confirmationBeforeCutover   = "before_cutover"
)

// customerAddressWindow is how long after a payment its customer's address may stand in, in seconds.
// Someone who adds an address months later should not get a pile of old receipts.
const customerAddressWindow = int64(24 * time.Hour / time.Second)

// confirmPurchase sends each confirmation that the merge made possible: an invoice may bring the address for
// several payments at once.
func (b booking) confirmPurchase(p *purchase, r report) error {
	customer, email := r.buyer()
	if b.mayMail() && r.payment.announces && r.paymentID != "" && customer != "" && !worker.UsableAddress(email) {
		if err := b.awaitCustomer(customer, r.paymentID); err != nil {
			return err
		}
	}
	for _, payment := range p.payments {
		extras := confirmationExtras{invoiceNumber: p.invoice.Number}
		if payment.ID == r.paymentID || r.invoice != nil {
			extras.description, extras.receiptURL = r.description, r.receiptURL
		}
		if err := b.confirm(&payment.Payment, extras); err != nil {
			return err
		}
	}
	return nil
}

// confirm sends a payment's one email if it is due, and notes the outcome on the payment.
func (b booking) confirm(p *Payment, extras confirmationExtras) error {
	justAnnounced := p.Announced && p.Confirmation == ""
	waiting := p.Confirmation == confirmationNoAddress || p.Confirmation == confirmationUnusableAddress
	switch {
	case justAnnounced && b.event.Backfill:
		p.Confirmation = confirmationBeforeCutover
	case justAnnounced && !b.mail.on():
		p.Confirmation = confirmationMailOff
	case (justAnnounced || waiting) && b.mayMail():
		return b.sendConfirmation(p, extras)
	}
	return nil
}

// mayMail reports whether an email staged by this event would be sent.
func (b booking) mayMail() bool {
	return b.mail.on() && !b.event.Backfill
}

func (b booking) sendConfirmation(p *Payment, extras confirmationExtras) error {
	to := p.Email
	if !worker.UsableAddress(to) && p.Customer != "" && b.event.Time.Unix() <= p.PaidAt+customerAddressWindow {
		var customer customerRecord
		if _, err := b.tx.Get(KindCustomer, p.Customer, &customer); err != nil {
			return err
		}
		to = cmp.Or(customer.Email, to)
	}
	if !worker.UsableAddress(to) {
		p.Confirmation = confirmationNoAddress
		if p.Email != "" {
			p.Confirmation = confirmationUnusableAddress
		}
		return nil
	}

	email, err := b.mail.confirmation(to, *p, extras)
	if err != nil {
		return err
	}
	b.tx.Email(email)
	p.Confirmation = confirmationQueued
	return nil
}
