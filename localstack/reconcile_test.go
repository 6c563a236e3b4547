package localstack

import (
	"testing"
	"time"
)

func (l lambdas) reconciles(t *testing.T) {
	differences := func() int {
		earlier := len(l.reconcile.logged("reconcile"))
		l.reconcile.runScheduled(t)
		eventually(t, "the run is logged", func() bool { return len(l.reconcile.logged("reconcile")) > earlier })
		return int(l.reconcile.logged("reconcile")[earlier].Get("differences").Int())
	}
	// The other tests book payments that the stand-in for Stripe does not have.
	known := differences()

	missed := paymentAt(time.Now().Add(-time.Hour))
	l.stripe.Publish(l.atStripe(t, missed))
	if found := differences(); found <= known {
		t.Fatalf("a missed event left %d differences of %d", found, known)
	}
	l.work(t, "events", 1)
	l.checkBooked(t, missed)
	checkCount(t, "orders", l.calls(missed.id), 1)
	checkCount(t, "differences after the repair", differences(), known)

	// A failed run must be a function error, which is what its alarm watches.
	store(t, apiKeyParameter, "rk_test_revoked")
	l.startFunction(t, "reconcile", 0).failure(t, l.reconcile.scheduled(t))
}
