package customers_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/reconcile"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

func TestReconcileAgreesAfterAForgetAndItsRepairsBringNothingBack(t *testing.T) {
	t.Parallel()
	s, stripe, at := newShop(t), stripetest.New(t), time.Now().Add(-time.Hour)
	// The stories put a purchase's name into its IDs, so the address has to be told from them.
	const address = "k@example.com"
	known := slices.Concat(stripe.Checkout("k", at), stripe.Refund("k", 500, at))
	stripe.Publish(known...)
	s.deliver(known...)

	// The stack has missed the customer's own event, their subscription and another payment.
	stripe.Set("cus_k", stripetest.Object{"object": "customer", "created": at.Unix(), "email": address, "metadata": stripetest.Object{"user": "user_1"}})
	stripe.Subscribe("k", 3, at)
	stripe.Set("sub_k", stripetest.Object{"metadata": stripetest.Object{"contact": address}})
	stripe.Pay("missed", at)
	for _, id := range []string{"pi_missed", "ch_missed"} {
		stripe.Set(id, stripetest.Object{"customer": "cus_k", "receipt_email": address})
	}
	if err := s.forget(address); err != nil {
		t.Fatal(err)
	}

	differences := func(repair bool) (found []reconcile.Difference) {
		must(reconcile.Run(t.Context(), reconcile.Config{
			Scope: reconcile.Scope{Stripe: stripe.Client(), Now: time.Now()}, AWS: s.AWS, Name: s.Name, Owner: "user",
			StartAt: at.AddDate(0, -1, 0), Repair: repair, Report: func(d reconcile.Difference) { found = append(found, d) },
		}))
		return found
	}
	if found := differences(true); len(found) < 3 {
		t.Fatalf("it repairs only %+v", found)
	}
	s.deliver()
	if found, left := differences(false), traces(t, s.Name, address); len(found)+len(left) > 0 || len(s.mailbox.Emails()) != 1 {
		t.Errorf("the differences are %+v, the address is in %v, and %d emails went", found, left, len(s.mailbox.Emails()))
	}
}
