package samples

import (
	"fmt"
	"time"
)

var stories = []struct {
	name string
	tell func(*teller)
}{
	{"payment", payment},
	{"checkout", checkout},
	{"renewal", renewal},
	{"refund", refund},
	{"dispute", dispute},
}

// payment is a single event: $20 for 100 credits.
func payment(t *teller) {
	t.ReceiptEmail = t.Email
	t.PaymentMetadata = map[string]string{"credits": "100", "order_id": t.id("order")}
	t.send("payment_intent.succeeded", "payment_intent")
}

// checkout is the same purchase through Checkout, where only the session carries the metadata.
func checkout(t *teller) {
	t.SaleMetadata = map[string]string{"credits": "100", "order_id": t.id("order")}
	t.send("charge.succeeded", "charge")
	t.send("payment_intent.succeeded", "payment_intent")
	t.send("checkout.session.completed", "session")
	t.send("charge.updated", "charge")
}

// renewal is a new month of a subscription with three seats and 500 credits.
func renewal(t *teller) {
	t.Description, t.Seats, t.Amount = "Subscription update", 3, 4500
	t.SaleMetadata = map[string]string{"credits": "500"}

	lastMonth := *t
	lastMonth.PeriodStart, lastMonth.PeriodEnd = time.Unix(t.Now, 0).AddDate(0, -1, 0).Unix(), t.Now
	previous := fmt.Appendf(nil, `{"items": {"data": [%s]}}`, lastMonth.render("subscription_item"))

	t.sendChange("customer.subscription.updated", "subscription", previous)
	t.send("charge.succeeded", "charge")
	t.send("payment_intent.succeeded", "payment_intent")
	t.send("invoice.paid", "invoice")
	t.send("invoice.payment_succeeded", "invoice")
	t.send("invoice_payment.paid", "invoice_payment")
}

// refund gives back a quarter of a payment, which leaves 75 credits.
func refund(t *teller) {
	payment(t)
	t.send("charge.succeeded", "charge")
	t.Refunded = t.Amount / 4
	t.send("refund.created", "refund")
	t.send("charge.refunded", "charge")
}

// dispute loses a payment to a chargeback, which leaves no credits.
func dispute(t *teller) {
	payment(t)
	t.send("charge.succeeded", "charge")
	t.DisputeStatus = "needs_response"
	t.send("charge.dispute.created", "dispute")
	t.DisputeStatus = "lost"
	t.send("charge.dispute.closed", "dispute")
}
