package billing

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
)

// directPayment is a PaymentIntent or a bare charge, sometimes a hold that is captured in part.
func (w *world) directPayment(b buyer) {
	o := w.newBargain(b)
	s := w.newSale(b, o.metadata, "")
	if w.oneIn(4) {
		s.id = s.chargeID
	}
	if w.oneIn(4) {
		s.held += 1 + w.Int64N(5000)
	}
	if days := pick(w, "", "30d", "365d"); days != "" && o.credits > 0 {
		o.metadata["credits_expire"], w.expiries[s.id] = days, days
	}
	w.capture(s, false)
	w.grant(order{bargain: o, sales: []*sale{s}})
}

func (w *world) session(b buyer, metadata fields) fields {
	return fields{
		"id": w.newID("cs"), "mode": "payment", "currency": "usd", "customer": nullIfEmpty(b.id), "metadata": metadata,
		"customer_details": fields{"email": "checkout@example.com"}, "payment_status": "paid", "payment_intent": nil, "invoice": nil,
	}
}

// complete sends a session's event. With asking on, Stripe lists its lines.
func (w *world) complete(eventType string, session fields, lines ...line) {
	w.account.SetList(fmt.Sprint("/v1/checkout/sessions/", session["id"], "/line_items"), w.listed(lines)...)
	w.send("checkout.session."+eventType, session)
}

// guestPayment is a Payment Link, whose buyer has no customer.
func (w *world) guestPayment(buyer) {
	o, lines := w.newBargain(buyer{id: pick(w, "user_a", "user_b")}), w.newLines()
	s := w.newSale(buyer{}, fields{}, "")
	session := w.session(buyer{}, o.metadata).with(fields{"amount_total": s.amount, "payment_intent": s.id, "client_reference_id": o.owner})
	w.capture(s, true)
	w.complete("completed", session, lines...)
	w.facts[fmt.Sprint(factCheckoutPaid, " ", session["id"])] = 1
	if w.asking {
		o.credits = cmp.Or(creditsOf(lines), o.credits)
	}
	w.grant(order{bargain: o, sales: []*sale{s}})
}

func (w *world) checkoutPayment(b buyer) {
	o := w.newBargain(b)
	if w.oneIn(6) {
		session := w.session(b, o.metadata).with(fields{"amount_total": 0, "payment_status": "no_payment_required"})
		w.complete("completed", session)
		w.facts[fmt.Sprint(factCheckoutPaid, " ", session["id"])] = 1
		w.grant(order{bargain: o})
		return
	}

	invoiceID := pick(w, "", "", w.newID("in"))
	metadata := append(w.spread(o, 2), fields{})
	if invoiceID != "" {
		metadata = w.spread(o, 3)
	}
	s := w.newSale(b, metadata[0], invoiceID)
	session := w.session(b, metadata[1]).with(fields{"amount_total": s.amount, "payment_intent": s.id})
	unpaid := session.with(fields{"payment_status": "unpaid"})
	session["invoice"] = nullIfEmpty(pick(w, "", invoiceID))

	switch pick(w, "card", "card", "delayed", "bounced", "held") {
	case "card":
		w.capture(s, true)
		w.complete("completed", session)
	case "delayed":
		w.complete("completed", unpaid)
		w.capture(s, true)
		w.complete("async_payment_succeeded", session)
	case "held":
		w.complete("completed", unpaid)
		s.amount -= w.Int64N(50)
		w.capture(s, true)
	case "bounced":
		w.complete("completed", unpaid)
		w.complete("async_payment_failed", unpaid)
		return
	}
	if invoiceID != "" {
		w.payInvoice(fields{"id": invoiceID, "billing_reason": "manual", "metadata": metadata[2]}, b, nil, s)
	}
	w.facts[fmt.Sprint(factCheckoutPaid, " ", session["id"])] = 1
	w.grant(order{bargain: o, invoice: invoiceID, sales: []*sale{s}})
}

// oneOffInvoice is paid outside Stripe, by one payment or, from basil on, by several.
func (w *world) oneOffInvoice(b buyer) {
	o := w.newBargain(b)
	invoice := fields{"id": w.newID("in"), "billing_reason": "manual", "metadata": o.metadata}
	lines := w.newLines()
	if o.credits == 0 {
		o.credits = w.visibleCredits(lines)
	}
	parts := w.IntN(2)
	if w.basil {
		parts = w.IntN(4)
	}
	var sales []*sale
	for range parts {
		s := w.newSale(b, pick(w, fields{}, o.metadata), invoice["id"].(string))
		if o.credits > 0 && w.oneIn(3) {
			s.metadata = fields{"credits": "7"}
			if o.metadata["credits_for"] != nil {
				s.metadata["credits_for"] = "outranked"
			}
		}
		w.capture(s, false)
		sales = append(sales, s)
	}
	var total int64
	outside := pick(w, 0, 900) // from the customer's balance
	if parts == 0 {
		outside = 900
		if invoice["amount_paid"] = pick(w, 0, 900); !w.basil {
			invoice = invoice.with(fields{"paid_out_of_band": true, "payment_intent": w.newID("pi")})
		}
	}
	for _, s := range sales {
		total += s.amount
	}
	for attempt := range w.IntN(3) {
		w.send("invoice.payment_failed", invoice.with(fields{"status": "open", "currency": "usd", "amount_paid": 0, "attempt_count": attempt + 1}))
	}
	w.payInvoice(invoice.with(fields{"total": total + int64(outside)}), b, lines, sales...)
	w.grant(order{bargain: o, invoice: invoice["id"].(string), sales: sales, outside: int64(outside)})
}

// payInvoice sends a paid invoice, given in the older layout, in the world's own.
func (w *world) payInvoice(invoice fields, b buyer, lines []line, sales ...*sale) {
	var paid int64
	for _, s := range sales {
		paid += s.amount
		if !w.basil {
			invoice = invoice.with(fields{"payment_intent": s.id, "charge": s.chargeID})
			continue
		}
		link := fields{
			"id": w.newID("inpay"), "object": "invoice_payment", "invoice": invoice["id"], "amount_paid": s.amount, "currency": "usd",
			"status": "paid", "payment": fields{"type": "payment_intent", "payment_intent": s.id},
		}
		w.account.Add(canonical(link))
		w.send("invoice_payment.paid", link)
	}
	invoice = fields{"status": "paid", "amount_paid": paid, "currency": "usd", "customer": b.id, "customer_email": b.email}.with(invoice)
	if details, ok := invoice["subscription_details"].(fields); ok && w.basil {
		parent := fields{"subscription_details": details.with(fields{"subscription": invoice["subscription"]})}
		invoice = invoice.without("subscription", "subscription_details").with(fields{"parent": parent})
	}
	w.account.SetList(fmt.Sprint("/v1/invoices/", invoice["id"], "/lines"), w.listed(lines)...)
	invoice["lines"] = w.inEvent(lines)
	w.send("invoice.paid", invoice)
	w.send("invoice.payment_succeeded", invoice)
	w.facts[fmt.Sprint(factInvoicePaid, " ", invoice["id"])] = 1
}

// plan is the truth about one subscription.
type plan struct {
	status        string
	seats, extras int64
	periodEnd     int64
	cancelling    bool
	cancelAt      int64
}

// subscriber tells one subscription's life.
type subscriber struct {
	*world
	id      string
	buyer   buyer
	bargain bargain
	plan    plan
	perSeat int64 // the metadata seats of its main price, or zero
}

func (w *world) subscription(b buyer) {
	s := &subscriber{world: w, id: w.newID("sub"), buyer: b, bargain: w.newBargain(b), perSeat: pick[int64](w, 0, 1, 5)}
	s.plan = plan{status: pick(w, "incomplete", "incomplete", "trialing", "active"), seats: 1 + w.Int64N(3), periodEnd: noon + 1e6}
	w.send("customer.subscription.created", s.object())
	s.bill("subscription_create", s.plan.status == "trialing", w.oneIn(2))
	if s.plan.status == "incomplete" {
		s.change(func(p *plan) { p.status = "active" })
	}

	for range w.IntN(9) {
		switch w.IntN(8) {
		case 0:
			s.change(func(p *plan) { p.status, p.periodEnd = "active", p.periodEnd+1e6 })
			s.bill("subscription_cycle", w.oneIn(5), false)
		case 1:
			s.change(func(p *plan) { p.extras = w.Int64N(3) })
			s.bill("subscription_update", false, false)
		case 2:
			s.change(func(p *plan) { p.status = pick(w, "active", "past_due", "unpaid") })
		case 3:
			s.change(func(p *plan) { p.cancelAt = pick(w, 0, p.periodEnd) })
		case 4:
			s.change(func(p *plan) { p.cancelling = !p.cancelling })
		default:
			s.change(func(p *plan) { p.seats = 1 + w.Int64N(3) })
		}
	}
	if w.oneIn(4) {
		s.plan.status = "canceled"
		w.send("customer.subscription.deleted", s.object())
	}
	if s.perSeat > 0 {
		s.plan.seats, s.plan.extras = s.plan.seats*s.perSeat, 0
	}
	w.subscriptions[s.id] = s.plan
}

func (s *subscriber) object() fields {
	object := fields{"id": s.id, "status": s.plan.status, "customer": s.buyer.id, "cancel_at_period_end": s.plan.cancelling, "metadata": s.bargain.metadata}
	items := []fields{{"id": "si_seats", "quantity": s.plan.seats, "price": fields{"id": "price_seat", "product": "prod_team"}}}
	if object["cancel_at"] = nil; s.plan.cancelAt > 0 {
		object["cancel_at"] = s.plan.cancelAt
	}
	if s.perSeat > 0 {
		items[0]["price"].(fields)["metadata"] = fields{"seats": fmt.Sprint(s.perSeat)}
	}
	if s.plan.extras > 0 {
		items = append(items, fields{"id": "si_extras", "quantity": s.plan.extras, "price": fields{"id": "price_extra", "product": "prod_team"}})
	}
	for _, item := range items {
		holder := object
		if s.basil {
			holder = item
		}
		holder["current_period_end"] = s.plan.periodEnd
	}
	return object.with(fields{"items": fields{"data": items}})
}

// change sends an update, with the previous values of the fields that it changed.
func (s *subscriber) change(edit func(*plan)) {
	previous := s.object()
	edit(&s.plan)
	current := s.object()
	maps.DeleteFunc(previous, func(name string, value any) bool { return reflect.DeepEqual(value, current[name]) })
	s.send("customer.subscription.updated", current)
	last := &s.events[len(s.events)-1]
	*last = withPrevious(*last, previous).with(fields{"request": fields{"id": s.newID("req")}})
}

func (s *subscriber) bill(reason string, free, throughCheckout bool) {
	invoiceID, status := s.newID("in"), "no_payment_required"
	var sales []*sale
	var amount int64
	if !free {
		sales = append(sales, s.newSale(s.buyer, fields{}, invoiceID))
		s.capture(sales[0], throughCheckout)
		amount, status = sales[0].amount, "paid"
	}
	s.payInvoice(fields{
		"id": invoiceID, "billing_reason": reason, "subscription": s.id, "subscription_details": fields{"metadata": s.bargain.metadata},
	}, s.buyer, nil, sales...)

	if throughCheckout {
		session := s.session(s.buyer, pick(s.world, fields{}, s.bargain.metadata)).with(fields{
			"mode": "subscription", "subscription": s.id, "invoice": invoiceID, "amount_total": amount, "payment_status": status,
		})
		if s.oneIn(2) {
			session["client_reference_id"] = s.newID("user")
			s.owners[s.buyer.id] = cmp.Or(s.owners[s.buyer.id], session["client_reference_id"].(string))
			s.second++
		}
		s.complete("completed", session)
		s.facts[fmt.Sprint(factCheckoutPaid, " ", session["id"])] = 1
	}
	allowance := s.bargain
	if reason == "subscription_update" {
		allowance.credits = 0
	}
	s.grant(order{bargain: allowance, invoice: invoiceID, sales: sales})
}
