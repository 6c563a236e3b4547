package stripetest

import (
	"fmt"
	"time"

	"github.com/hookonce/hookonce/event"
)

// Each method changes the account's objects, and returns the events that Stripe should have created. The objects
// of one purchase share a name: pi_NAME, ch_NAME, cs_NAME, in_NAME and sub_NAME, of cus_NAME at NAME@example.com.
// A purchase is $20 for 100 credits.

// Event returns an event with the object as it stands.
func (a *Account) Event(eventType, id string, at time.Time) event.Event {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.made++
	e, err := event.FromStripe(encode(Object{
		"id": fmt.Sprint("evt_", a.made), "object": "event", "type": eventType, "created": at.Unix(),
		"livemode": false, "data": Object{"object": a.objects[id]},
	}))
	if err != nil {
		panic(err)
	}
	return e
}

func credits() Object { return Object{"credits": "100"} }

// Pay is a PaymentIntent that carries the metadata and the address itself, and was created a day before it was paid.
func (a *Account) Pay(name string, at time.Time) []event.Event {
	return a.pay(name, at, Object{"metadata": credits(), "receipt_email": name + "@example.com"})
}

func (a *Account) pay(name string, at time.Time, fields Object) []event.Event {
	intent, charge := "pi_"+name, "ch_"+name
	for _, id := range []string{intent, charge} {
		a.Set(id, Object{"status": "succeeded", "amount": 2000, "currency": "usd", "customer": "cus_" + name, "metadata": Object{}})
		a.Set(id, fields)
	}
	a.Set(intent, Object{"object": "payment_intent", "created": at.AddDate(0, 0, -1).Unix(), "amount_received": 2000, "latest_charge": charge})
	a.Set(charge, Object{
		"object": "charge", "created": at.Unix(), "payment_intent": intent,
		"paid": true, "captured": true, "amount_captured": 2000, "amount_refunded": 0,
	})
	return []event.Event{a.Event("charge.succeeded", charge, at), a.Event("payment_intent.succeeded", intent, at)}
}

// Checkout is a purchase whose metadata and address stand on a session, which was opened 20 hours before it was paid.
func (a *Account) Checkout(name string, at time.Time) []event.Event {
	a.Set("cs_"+name, Object{
		"object": "checkout.session", "created": at.Add(-20 * time.Hour).Unix(), "status": "complete", "mode": "payment",
		"payment_status": "paid", "amount_total": 2000, "currency": "usd", "customer": "cus_" + name, "payment_intent": "pi_" + name,
		"customer_details": Object{"email": name + "@example.com"}, "metadata": credits(),
	})
	return append(a.pay(name, at, nil), a.Event("checkout.session.completed", "cs_"+name, at))
}

// Renew is a subscription's invoice, which alone has the metadata and the address, and was created ten days before it was paid.
func (a *Account) Renew(name string, at time.Time) []event.Event {
	a.Set("in_"+name, Object{
		"object": "invoice", "created": at.AddDate(0, 0, -10).Unix(), "status": "paid", "status_transitions": Object{"paid_at": at.Unix()},
		"total": 2000, "amount_paid": 2000, "currency": "usd", "customer": "cus_" + name, "customer_email": name + "@example.com",
		"payment_intent": "pi_" + name, "charge": "ch_" + name, "billing_reason": "subscription_cycle",
		"subscription": "sub_" + name, "subscription_details": Object{"metadata": credits()},
	})
	return append(a.pay(name, at, Object{"invoice": "in_" + name}), a.Event("invoice.paid", "in_"+name, at))
}

// Refund gives back part of a payment, as re_NAME_AMOUNT.
func (a *Account) Refund(name string, amount int, at time.Time) []event.Event {
	refund := fmt.Sprint("re_", name, "_", amount)
	a.Set(refund, Object{
		"object": "refund", "created": at.Unix(), "status": "succeeded", "amount": amount, "currency": "usd",
		"charge": "ch_" + name, "payment_intent": "pi_" + name,
	})
	a.addRefunded(name, amount)
	return []event.Event{a.Event("refund.created", refund, at), a.Event("charge.refunded", "ch_"+name, at)}
}

// FailRefund undoes the refund of that amount.
func (a *Account) FailRefund(name string, amount int, at time.Time) []event.Event {
	refund := fmt.Sprint("re_", name, "_", amount)
	a.Set(refund, Object{"status": "failed"})
	a.addRefunded(name, -amount)
	return []event.Event{a.Event("refund.failed", refund, at)}
}

func (a *Account) addRefunded(name string, amount int) {
	a.Set("ch_"+name, Object{"amount_refunded": a.Get("ch_" + name)["amount_refunded"].(int) + amount})
}

// Dispute opens a payment's dispute, or moves it to a status.
func (a *Account) Dispute(name, status string, at time.Time) []event.Event {
	dispute, eventType := "dp_"+name, "charge.dispute.updated"
	if a.Get(dispute) == nil {
		eventType = "charge.dispute.created"
		a.Set(dispute, Object{
			"object": "dispute", "created": at.Unix(), "amount": 2000, "currency": "usd", "charge": "ch_" + name, "payment_intent": "pi_" + name,
		})
	}
	a.Set(dispute, Object{"status": status})
	return []event.Event{a.Event(eventType, dispute, at)}
}

// CreditNote credits part of an invoice outside Stripe, as cn_NAME. Without an amount it voids that note.
func (a *Account) CreditNote(name string, amount int, at time.Time) []event.Event {
	note := "cn_" + name
	if amount == 0 {
		a.Set(note, Object{"status": "void", "voided_at": at.Unix()})
		return []event.Event{a.Event("credit_note.voided", note, at)}
	}
	a.Set(note, Object{
		"object": "credit_note", "created": at.Unix(), "status": "issued", "type": "post_payment", "invoice": "in_" + name,
		"customer": "cus_" + name, "amount": amount, "total": amount, "out_of_band_amount": amount, "currency": "usd",
	})
	return []event.Event{a.Event("credit_note.created", note, at)}
}

// Subscribe starts a subscription, or changes its seats. No seats cancel it.
func (a *Account) Subscribe(name string, seats int, at time.Time) []event.Event {
	subscription, eventType := "sub_"+name, "customer.subscription.updated"
	if a.Get(subscription) == nil {
		eventType = "customer.subscription.created"
		a.Set(subscription, Object{
			"object": "subscription", "created": at.Unix(), "status": "active", "customer": "cus_" + name, "metadata": credits(),
			"current_period_start": at.Unix(), "current_period_end": at.AddDate(1, 0, 0).Unix(), "cancel_at_period_end": false,
		})
	}
	if seats == 0 {
		eventType = "customer.subscription.deleted"
		a.Set(subscription, Object{"status": "canceled", "ended_at": at.Unix()})
	} else {
		a.Set(subscription, Object{"items": Object{"data": []Object{{"id": "si_" + name, "price": Object{"id": "price_team"}, "quantity": seats}}}})
	}
	return []event.Event{a.Event(eventType, subscription, at)}
}
