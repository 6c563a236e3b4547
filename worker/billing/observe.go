package billing

import (
	"cmp"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
)

// observation is what one event says about a purchase, in the same form whatever the API version.
type observation struct {
	at       int64 // the Unix time of Stripe's event; zero for a timer or an answer
	backfill bool
	created  int64 // when the PaymentIntent was created, in its own event

	// The objects that the event names belong to one purchase. An observation that names none books nothing.
	paymentID, invoiceID, sessionID string
	morePayments                    []string

	payment paymentObservation
	invoice invoiceObservation
	session sessionObservation

	// adjusts marks news of money that went back, which must never set off an order.
	adjusts bool
	// ends names a wait that is over, on the record that the observation names.
	ends  waitName
	owner ownerClaim
	notes emailNotes
}

// paymentObservation is the part of an observation that is about the payment. A zero field says nothing.
type paymentObservation struct {
	from        source
	paid        rank // not zero if the event reports the capture itself
	captured    int64
	currency    string
	presentment Presentment
	customer    string
	email       address
	metadata    map[string]string

	held                    int64 // the whole of a partly captured hold, before basil
	refundedTotal, released int64
	refundID, disputeID     string
	refund                  *refund
	dispute                 *dispute
}

// source ranks the objects that tell of a payment. Where they disagree, the greater is believed.
// The values are stored in records.
type source int

const (
	fromInvoice source = iota + 1
	fromSession
	fromInvoicePayment
	fromCharge
	fromIntent
)

// A reader turns an event's object into an observation, and leaves any fault in the object.
type reader func(o *object, eventType string, at int64) observation

// observe reads an event whose type is in readers.
func observe(e event.Event) (observation, error) {
	o, at := parseObject(string(e.Content())), e.Time.Unix()
	seen := readers[e.Type](o, e.Type, at)
	seen.at = at
	return seen, o.err
}

// PaymentOf returns the ID of the payment record that one of Stripe's objects belongs to, or "".
func PaymentOf(stripeObject []byte) string { return paymentOf(gjson.ParseBytes(stripeObject)) }

func paymentOf(value gjson.Result) string {
	switch value.Get("object").Str {
	case "payment_intent":
		return idOf(value)
	case "charge":
		return cmp.Or(idOf(value.Get("payment_intent")), idOf(value))
	case "invoice_payment":
		value = value.Get("payment")
	}
	return cmp.Or(idOf(value.Get("payment_intent")), idOf(value.Get("charge")))
}

// paidEvent returns the observation as evidence of the given rank.
func (o observation) paidEvent(r rank) paidEvent {
	if r == 0 {
		return paidEvent{}
	}
	return paidEvent{Rank: r, At: o.at, Backfill: o.backfill}
}

// buyer returns the customer and the address that the event's own object gives.
func (o observation) buyer() (customer, email string) {
	switch {
	case o.session.details != nil:
		return o.session.details.Customer, o.session.details.Email
	case o.invoice.details != nil:
		return o.invoice.details.Customer, o.invoice.details.Email
	default:
		return o.payment.customer, o.payment.email.Text
	}
}

// withoutLinks returns the observation of the event's own object alone.
func (o observation) withoutLinks() observation {
	switch {
	case o.session.details != nil:
		o.paymentID, o.invoiceID = "", ""
	case o.invoice.details != nil || o.paymentID == "":
		o.paymentID, o.morePayments = "", nil
	default:
		o.invoiceID = ""
	}
	return o
}

func readIntent(o *object, _ string, _ int64) observation {
	seen := observation{paymentID: o.id("id"), invoiceID: o.link("invoice"), notes: emailNotes{Description: o.text("description")}}
	seen.payment = readPayment(o, fromIntent, "amount_received")
	seen.payment.paid, seen.created = deciding, o.get("created").Int()
	if !o.statusIs("succeeded") {
		return observation{}
	}
	if seen.payment.captured == 0 {
		o.fail(errors.New("the PaymentIntent succeeded, but amount_received is 0"))
	}
	return seen
}

func readCharge(o *object, eventType string, _ int64) observation {
	seen := observation{
		paymentID: o.id("payment_intent", "id"),
		invoiceID: o.link("invoice"),
		notes:     emailNotes{Description: o.text("description"), ReceiptURL: o.text("receipt_url")},
	}
	payment := readPayment(o, fromCharge, "amount_captured")
	payment.email = payment.email.or(address{o.get("billing_details").Get("email").Str, ofCard})
	payment.refundedTotal = o.numberOrZero("amount_refunded")

	if eventType == "charge.succeeded" || eventType == "charge.captured" {
		payment.paid = deciding
		if o.link("payment_intent") != "" {
			payment.paid = secondary
		}
	}
	switch uncaptured := o.numberOrZero("amount") - payment.captured; {
	case eventType == "charge.refunded":
		payment.refundedTotal, seen.adjusts = o.number("amount_refunded"), true
	case eventType == "charge.captured" && payment.refundedTotal >= uncaptured:
		payment.released = uncaptured
	}
	// A hold is "paid" too, and a failed attempt shares its PaymentIntent with the charge that succeeds.
	if !o.flag("captured", true) || !o.flag("paid", true) || !o.statusIs("succeeded", "paid") {
		return observation{}
	}
	if payment.captured == 0 {
		o.fail(errors.New("the charge is captured, but amount_captured is 0"))
	}
	seen.payment = payment
	return seen
}

// readPayment reads what a PaymentIntent and a charge have in common.
func readPayment(o *object, from source, capturedField string) paymentObservation {
	payment := paymentObservation{
		from:        from,
		captured:    o.amountIn(capturedField),
		currency:    o.currency(),
		presentment: readPresentment(o),
		customer:    o.link("customer"),
		email:       address{o.text("receipt_email"), forReceipts},
		metadata:    readMetadata(o.get("metadata")),
	}
	// Only versions before basil have the field invoice, and only they book the rest of a hold as a refund.
	if amount := o.numberOrZero("amount"); amount > payment.captured && o.get("invoice").Exists() {
		payment.held = amount
	}
	return payment
}

func readPresentment(o *object) Presentment {
	details := o.get("presentment_details")
	amount, currency := details.Get("presentment_amount").Int(), details.Get("presentment_currency").Str
	if amount <= 0 || !isCurrency(currency) {
		return Presentment{}
	}
	return Presentment{Amount: amount, Currency: currency}
}

func readRefund(o *object, eventType string, at int64) observation {
	ofCashBalance := o.get("charge").Raw == "null" && o.link("payment_intent") == ""
	if ofCashBalance || o.text("reason") == "expired_uncaptured_charge" {
		return observation{} // No payment's money went back.
	}
	state := &refund{Amount: o.number("amount"), Created: o.get("created").Int()}
	if status := o.text("status"); status == "failed" || status == "canceled" || eventType == "refund.failed" {
		state.FailedAt = max(at, 1)
	}
	return observation{
		paymentID: o.id("payment_intent", "charge"),
		payment:   paymentObservation{currency: o.currency(), refundID: o.id("id"), refund: state},
		adjusts:   true,
	}
}

func readDispute(o *object, _ string, at int64) observation {
	state := &dispute{Status: o.text("status"), Amount: o.number("amount"), At: at}
	if state.Status == "" {
		o.refuse("status", "text", o.get("status"))
	}
	return observation{
		paymentID: o.id("payment_intent", "charge"),
		// The oldest API versions give a dispute no ID, as a charge could have only one.
		payment: paymentObservation{currency: o.currency(), disputeID: o.link("id"), dispute: state},
		adjusts: true,
	}
}

// paidThrough is what a session or an invoice knows of the payment that paid it.
func paidThrough(from source, r rank, amount int64, currency string) paymentObservation {
	if amount == 0 {
		r = 0
	}
	return paymentObservation{from: from, paid: r, captured: amount, currency: currency}
}
