package billing

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

var histories = flag.Uint64("histories", 100, "how many random histories to try")

func TestAnyHistoryInAnyOrderComesToTheTruth(t *testing.T) {
	t.Parallel()
	for seed := range *histories {
		w := newWorld(t, seed)
		inOrder := w.newBooks(t).apply(w.events...)
		w.check(t, inOrder)
		for range 2 {
			shuffled := w.newBooks(t)
			for _, e := range w.deliveries() {
				if shuffled.deliver(e); w.oneIn(3) {
					shuffled.answer()
				}
				if w.oneIn(20) {
					shuffled.advance(time.Hour)
				}
			}
			w.check(t, shuffled.apply())
			if t.Failed() {
				t.Fatalf("with the seed %d", seed)
			}
			sameRecords(t, shuffled.records, inOrder.records)
		}
	}
}

// check compares the books with what the world knows to be true.
func (w *world) check(t *testing.T, b *books) {
	t.Helper()
	var captured int64
	for _, s := range w.payments {
		p := b.payment(s.id)
		captured += s.amount
		equal(t, s.id+" status", p.Status, StatusSucceeded)
		equal(t, s.id+" amount", p.Amount, s.amount)
		equal(t, s.id+" amount_refunded", p.AmountRefunded, s.refunded+s.released)
		equal(t, s.id+" amount_released", p.AmountReleased, s.released)
		equal(t, s.id+" dispute", p.Dispute, s.dispute)
		equal(t, s.id+" amount_disputed", p.AmountDisputed, s.withheld)
		equal(t, s.id+" invoice", p.Invoice, s.invoice)
	}
	for id, want := range w.subscriptions {
		s := b.subscription(id)
		equal(t, id+" status", s.Status, want.status)
		equal(t, id+" seats", s.Seats, want.seats+want.extras)
		equal(t, id+" current_period_end", s.CurrentPeriodEnd, want.periodEnd)
		equal(t, id+" cancel_at_period_end", s.CancelAtPeriodEnd, want.cancelling)
		equal(t, id+" cancel_at", s.CancelAt, want.cancelAt)
	}
	for id, want := range w.expiries {
		if grant := b.payment(id).Grant; strings.HasSuffix(want, "d") {
			equal(t, id+" expiry", fmt.Sprint((grant.ExpiresAt-grant.GrantedAt)/86400, "d"), want)
		} else {
			equal(t, id+" expiry", fmt.Sprint(b.invoice(id).Grant.ExpiresAt), want)
		}
	}
	for id, want := range w.owners {
		equal(t, id+" owner", recordOf[Customer](b, KindCustomer, id).Owner, want)
	}
	equal(t, "the alerts", fmt.Sprint(b.alerts), "map[]")
	equal(t, "the number of emails", len(b.emails), w.emails)

	var booked int64
	balances, grants, deltas := map[string]int64{}, map[string]int64{}, map[string]int64{}
	for key, text := range b.records {
		switch kind, id, _ := strings.Cut(key, "/"); kind {
		case KindCredits:
			balances[id] = gjson.Get(text, "balance").Int()
		case KindPayment:
			booked += gjson.Get(text, "amount").Int()
		}
		grants[gjson.Get(text, "grant.owner").Str] += gjson.Get(text, "grant.credits").Int()
	}
	equal(t, "all money booked", booked, captured)

	onceOnly := map[string]int{}
	for _, fact := range b.facts {
		data := gjson.ParseBytes(fact.Data.(json.RawMessage))
		switch id := data.Get("id").Str; fact.Type {
		case factPaymentPaid, factInvoicePaid, factCheckoutPaid:
			onceOnly[fact.Type+" "+id]++
		case factCreditsChanged:
			deltas[id] += data.Get("delta").Int()
		}
		if data.Get("merge").Exists() || data.Get("id").Str == "" {
			t.Errorf("%s has the data %s", fact.Type, data)
		}
	}
	equal(t, "the once-only facts", fmt.Sprint(onceOnly), fmt.Sprint(w.facts))
	equal(t, "the balances", nonZero(balances), nonZero(w.credits))
	equal(t, "the sums of the grants", nonZero(grants), nonZero(w.credits))
	equal(t, "the sums of the deltas", nonZero(deltas), nonZero(w.credits))
}

func nonZero(sums map[string]int64) string {
	sums = maps.Clone(sums)
	maps.DeleteFunc(sums, func(_ string, sum int64) bool { return sum == 0 })
	return fmt.Sprint(sums)
}
