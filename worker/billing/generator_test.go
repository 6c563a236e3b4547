package billing

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

// world plays Stripe. It writes the events of random sales, and keeps its own account of what they come to.
type world struct {
	*rand.Rand
	basil, asking bool
	account       *stripetest.Account
	second        int64
	ids           int
	events        []fields

	payments      []*sale
	credits       map[string]int64
	subscriptions map[string]plan
	expiries      map[string]string // credits_expire of the purchases that granted, by invoice or payment
	owners        map[string]string // by customer
	emails        int
	facts         map[string]int // the once-only facts, by type and record
}

// sale is the truth about one payment.
type sale struct {
	id, chargeID, invoice string
	buyer                 buyer
	metadata              fields
	receiptEmail          any
	billingEmail          any

	held, amount, refunded, released int64
	dispute                          string
	withheld                         int64
}

type buyer struct {
	id    string
	email any // on the customer, and so on invoices; nil for some
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), basil: seed%2 == 0, asking: seed%4 < 2, account: stripetest.New(t),
		expiries: map[string]string{}, owners: map[string]string{},
		credits: map[string]int64{}, subscriptions: map[string]plan{}, facts: map[string]int{},
	}
	buyers := []buyer{w.newBuyer(), w.newBuyer()}
	stories := []func(buyer){w.directPayment, w.checkoutPayment, w.checkoutPayment, w.guestPayment, w.oneOffInvoice, w.subscription, w.pricedSubscription}
	for range 1 + w.IntN(3) {
		pick(w, stories...)(pick(w, buyers...))
	}
	return w
}

func (w *world) newBooks(t *testing.T) *books {
	b := newBooks(t)
	if b.owner = clientReference; w.asking {
		b.ask(w.account)
	}
	return b
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

// newID gives IDs whose order says nothing of their age.
func (w *world) newID(prefix string) string {
	w.ids++
	return fmt.Sprintf("%s_%02d%d", prefix, w.IntN(100), w.ids)
}

// send adds an event. More often than not it shares its second with the one before.
func (w *world) send(eventType string, object fields) {
	if w.oneIn(3) {
		w.second += 1 + w.Int64N(30)
	}
	w.events = append(w.events, stripeEvent(eventType, w.second, object))
}

// deliveries returns the events shuffled, with some repeated, and some of those under a new ID.
func (w *world) deliveries() []fields {
	var all []fields
	for _, e := range w.events {
		all = append(all, e)
		for w.oneIn(4) {
			all = append(all, pick(w, e, renamed(e)))
		}
	}
	w.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func (w *world) newBuyer() buyer {
	b := buyer{id: w.newID("cus"), email: pick[any](w, nil, "customer@example.com")}
	w.send("customer.created", fields{"id": b.id, "email": b.email})
	if b.email != nil {
		w.emails++
	}
	return b
}

// bargain is the credits of one purchase, and the metadata that says so.
type bargain struct {
	credits  int64
	owner    string
	metadata fields
}

func (w *world) newBargain(b buyer) bargain {
	o := bargain{owner: b.id, metadata: fields{"order": w.newID("order")}}
	if !w.oneIn(5) {
		o.credits = 1 + w.Int64N(1000)
		o.metadata["credits"] = fmt.Sprint(o.credits)
	}
	if w.oneIn(3) {
		o.owner = pick(w, "team_a", "team_b")
		o.metadata["credits_for"] = o.owner
	}
	return o
}

// spread puts a bargain's metadata on some of n objects, and on one at least.
func (w *world) spread(o bargain, n int) []fields {
	metadata, sure := make([]fields, n), w.IntN(n)
	for i := range metadata {
		metadata[i] = pick(w, fields{}, fields{"note": "unrelated"}, o.metadata)
	}
	metadata[sure] = o.metadata
	return metadata
}

// order is the truth about one purchase.
type order struct {
	bargain
	invoice string
	sales   []*sale
	outside int64 // the part of the price that no payment paid
}

// grant lets refunds, disputes and credit notes befall a paid purchase, and notes what they leave of its credits.
func (w *world) grant(o order) {
	price, returned := o.outside, int64(0)
	for _, s := range o.sales {
		w.refunds(s)
		if o.invoice != "" && s.refunded < s.amount && w.oneIn(4) {
			returned += w.creditNote(o.invoice, s, w.Int64N(o.outside/2+1))
		}
		w.disputes(s)
		price, returned = price+s.amount, returned+min(s.refunded+s.withheld, s.amount)
	}
	if o.invoice != "" && price > 0 && w.oneIn(3) {
		returned += w.creditNote(o.invoice, nil, 1+w.Int64N(price))
	}
	w.credits[o.owner] += o.credits - o.credits*min(returned, price)/max(price, 1)
}

// creditNote credits an amount to the customer's balance, and refunds more if it is given a sale. It returns what it
// gives back beyond that refund.
func (w *world) creditNote(invoice string, s *sale, toBalance int64) int64 {
	note := fields{"id": w.newID("cn"), "invoice": invoice, "currency": "usd", "status": "issued", "total": toBalance}
	if s != nil {
		w.second++
		refund := w.refund(s, 1+w.Int64N(s.amount-s.refunded))
		amount := refund["amount"].(int64)
		s.refunded, note["total"] = s.refunded+amount, toBalance+amount
		w.send("refund.created", refund)
		w.send("charge.refunded", w.charge(s))
		if note["refund"] = refund["id"]; w.basil {
			note = note.without("refund").with(fields{"refunds": []fields{{"refund": refund["id"], "amount_refunded": amount}}})
		}
	}
	w.send("credit_note.created", note)
	if s == nil && w.oneIn(4) {
		w.send("credit_note.voided", note.with(fields{"status": "void"}))
		return 0
	}
	return toBalance
}

func (w *world) newSale(b buyer, metadata fields, invoice string) *sale {
	amount := 100 + w.Int64N(20000)
	return &sale{
		id: w.newID("pi"), chargeID: w.newID("ch"), invoice: invoice, buyer: b, metadata: metadata, held: amount, amount: amount,
		receiptEmail: pick[any](w, nil, nil, "receipts@example.com", "not an address"),
		billingEmail: pick[any](w, nil, nil, "cardholder@example.com"),
	}
}

// intentID is null for a charge that was made without a PaymentIntent.
func (s *sale) intentID() any {
	if s.id == s.chargeID {
		return nil
	}
	return s.id
}

func (w *world) paymentFields(s *sale) fields {
	common := fields{
		"amount": s.held, "currency": "usd", "customer": nullIfEmpty(s.buyer.id), "metadata": s.metadata,
		"receipt_email": s.receiptEmail, "status": "succeeded",
	}
	if !w.basil {
		common["invoice"] = nullIfEmpty(s.invoice)
	}
	return common
}

func nullIfEmpty(id string) any {
	if id == "" {
		return nil
	}
	return id
}

func (w *world) charge(s *sale) fields {
	return w.paymentFields(s).with(fields{
		"id": s.chargeID, "payment_intent": s.intentID(), "amount_captured": s.amount, "amount_refunded": s.refunded + s.released,
		"captured": true, "paid": true, "billing_details": fields{"email": s.billingEmail},
	})
}

// capture sends the events of a payment that succeeds. addressElsewhere says that its session gives an address.
func (w *world) capture(s *sale, addressElsewhere bool) {
	if s.intentID() != nil && w.oneIn(4) {
		w.send("charge.failed", w.charge(s).with(fields{"id": w.newID("ch"), "status": "failed", "captured": false, "paid": false, "amount_captured": 0}))
	}
	if s.held > s.amount {
		w.send("charge.succeeded", w.charge(s).with(fields{"captured": false, "amount_captured": 0}))
		if !w.basil {
			s.released = s.held - s.amount
			w.send("refund.created", w.refund(s, s.released))
		}
		w.send("charge.captured", w.charge(s))
	} else {
		w.send("charge.succeeded", w.charge(s))
	}
	if s.intentID() != nil {
		w.send("payment_intent.succeeded", w.paymentFields(s).with(fields{"id": s.id, "amount_received": s.amount}))
	}
	if w.oneIn(2) {
		w.send("charge.updated", w.charge(s))
	}

	w.payments = append(w.payments, s)
	w.facts[factPaymentPaid+" "+s.id] = 1
	if addressElsewhere || s.receiptEmail == "receipts@example.com" || s.billingEmail != nil || s.buyer.email != nil {
		w.emails++
	}
}

func (w *world) refund(s *sale, amount int64) fields {
	return fields{
		"id": w.newID("re"), "amount": amount, "currency": "usd", "created": noon + w.second,
		"charge": s.chargeID, "payment_intent": s.intentID(), "status": "pending",
	}
}

func (w *world) refunds(s *sale) {
	// Older accounts hear of a refund only through the charge, until it fails. Ties would then be undecidable.
	totalsOnly := !w.basil && w.oneIn(2)
	apart := func() {
		if totalsOnly {
			w.second++
		}
	}
	var doomed []fields
	fail := func() {
		for _, refund := range doomed {
			apart()
			s.refunded -= refund["amount"].(int64)
			w.send(pick(w, "refund.failed", "refund.updated", "charge.refund.updated"), refund.with(fields{"status": pick(w, "failed", "canceled")}))
		}
		doomed = nil
	}
	for s.refunded < s.amount && w.oneIn(2) {
		apart()
		left := s.amount - s.refunded
		refund := w.refund(s, pick(w, left, 1+w.Int64N(left)))
		s.refunded += refund["amount"].(int64)
		w.send("charge.refunded", w.charge(s))
		if !totalsOnly {
			w.send("refund.created", refund)
			w.send("refund.updated", refund.with(fields{"status": "succeeded"}))
		}
		if w.oneIn(3) {
			doomed = append(doomed, refund)
		}
		if w.oneIn(2) {
			fail()
		}
	}
	fail()
	if w.oneIn(3) {
		apart()
		w.send("charge.updated", w.charge(s))
	}
}

// disputes opens up to two disputes, each of all the money or of a part.
func (w *world) disputes(s *sale) {
	for n := 0; n < 2 && w.oneIn(3); n++ {
		course := pick(w,
			[]string{"needs_response", "under_review", "won"},
			[]string{"needs_response", "under_review", "lost"},
			[]string{"needs_response", "lost", "won"},
			[]string{"warning_needs_response", "warning_under_review", "warning_closed"},
			[]string{"warning_needs_response", "needs_response", "lost"})
		course = course[:1+w.IntN(len(course))]
		amount, last := pick(w, s.amount, 1+w.Int64N(s.amount)), course[len(course)-1]
		object := fields{"id": w.newID("dp"), "amount": amount, "currency": "usd", "charge": s.chargeID, "payment_intent": s.intentID()}
		w.second++
		for i, status := range course {
			w.send("charge.dispute."+[]string{"created", "updated", "closed"}[i], object.with(fields{"status": status}))
		}
		switch endedWell := last == "won" || last == "warning_closed"; {
		case !endedWell:
			s.withheld += amount
			s.dispute = last
		case s.withheld == 0:
			s.dispute = last
		}
	}
}
