package billing

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// The files reuse IDs and contradict each other, so each is checked alone, and must only not fail among the rest.
func TestEveryPublicEventGoesThrough(t *testing.T) {
	t.Parallel()
	together := workertest.NewWith(t, worker.Config{Welcome: true}, Register)
	var events, captured int
	paths, _ := filepath.Glob(filepath.Join(awstest.Corpus(t), "*stripe*", "*.json"))
	for _, path := range paths {
		text := readFile(t, path)
		var e fields
		if err := json.Unmarshal(text, &e); err != nil {
			t.Fatal(err)
		}
		if e["object"] != "event" {
			continue
		}
		events++
		together.Deliver(parsed(t, renamed(e))...)

		alone, object := newBooks(t).apply(e), gjson.GetBytes(text, "data.object")
		if object.Get("object").Str != "charge" {
			continue
		}
		id := cmp.Or(object.Get("payment_intent").Str, object.Get("id").Str)
		equal(t, path+"'s amount", alone.payment(id).Amount, object.Get("amount_captured").Int())
		equal(t, path+"'s amount_refunded", alone.payment(id).AmountRefunded, object.Get("amount_refunded").Int())
		if object.Get("captured").Bool() {
			captured++
			var among Payment
			together.Record(KindPayment, id, &among)
			equal(t, path+"'s status among the rest", among.Status, StatusSucceeded)
		}
	}
	if events < 50 || captured < 5 {
		t.Errorf("found only %d events and %d captured charges", events, captured)
	}
}

func TestStripesOwnObjectsAreReadInTheNewestLayout(t *testing.T) {
	t.Parallel()
	objects := gjson.GetBytes(readFile(t, filepath.Join(awstest.Corpus(t), "stripe-openapi", "fixtures3.json")), "resources").Map()
	object := func(name string) fields { return objects[name].Value().(map[string]any) }

	b := newBooks(t).apply(
		stripeEvent("invoice.paid", 0, object("invoice").with(fields{"id": "in_1", "status": "paid"})),
		stripeEvent("customer.subscription.updated", 0, object("subscription").with(fields{"id": "sub_1"})),
		stripeEvent("refund.created", 0, object("refund").with(fields{"charge": "ch_1"})),
		stripeEvent("charge.dispute.created", 0, object("dispute").with(fields{"charge": "ch_1"})))
	equal(t, "the invoice's subscription", recordOf[Invoice](b, KindInvoice, "in_1").Subscription, "subscription")
	equal(t, "current_period_end", b.subscription("sub_1").CurrentPeriodEnd, objects["subscription"].Get("items.data.0.current_period_end").Int())
	equal(t, "seats", b.subscription("sub_1").Seats, 1)
	equal(t, "amount_refunded", b.payment("ch_1").AmountRefunded, 100)
	equal(t, "the dispute", b.payment("ch_1").Dispute, "warning_needs_response")
}
