package billing

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

// shop is an account whose session cs_1 sells three packs, with 100 credits on the product.
func shop(t *testing.T) *stripetest.Account {
	t.Helper()
	account := stripetest.New(t)
	pack := fields{"id": "price_1", "object": "price", "product": "prod_1", "lookup_key": "pack", "metadata": fields{}}
	account.Add(canonical(pack), canonical(hundredCredits.with(fields{"id": "prod_1", "object": "product"})))
	account.SetList("/v1/checkout/sessions/cs_1/line_items", fields{"id": "li_1", "quantity": 3, "amount_total": 2000, "price": pack})
	return account
}

var aCheckout = stripeEvent("checkout.session.completed", 0, aSession.with(metadata("credits", "5")))

func TestAnOrderWaitsForItsLinesAndAsksOnce(t *testing.T) {
	t.Parallel()
	account := shop(t)
	stack := workertest.NewWith(t, worker.Config{Stripe: account.Client()}, Register)
	stack.Deliver(parsed(t, aCheckout)...)
	asked := len(account.Requests())
	stack.Deliver(parsed(t, renamed(aCheckout))...)
	stack.Advance(time.Hour)

	b := booksOf(t, stack)
	equal(t, "the lines told", b.told(factCheckoutPaid, "lines"), `[[{"id":"li_1","price":"price_1","product":"prod_1","lookup_key":"pack","quantity":3,"amount":2000}]]`)
	equal(t, "the deltas", b.told(factCreditsChanged, "delta"), "[300]")
	equal(t, "the requests for a duplicate", len(account.Requests()), asked)
}

func TestAnOrderGoesOutWithoutItsLinesAndALaterAnswerCorrectsTheGrant(t *testing.T) {
	t.Parallel()
	for status, wait := range map[int]time.Duration{http.StatusForbidden: 0, http.StatusInternalServerError: 5 * time.Minute} {
		account := shop(t)
		var mended atomic.Bool
		account.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			if !mended.Load() {
				stripetest.Refuse(w, status, "no")
			}
			return !mended.Load()
		})
		b := newBooks(t).ask(account).deliver(aCheckout).advance(4 * time.Minute)
		equal(t, "the facts about the session while it waits", b.count(factCheckoutPaid)+b.count(factCreditsChanged), 0)
		b.answer().advance(wait)
		equal(t, "the count of checkout.paid", b.count(factCheckoutPaid), 1)
		equal(t, "the alert", strings.Contains(b.alerts["lines:cs_1"], "has not given the lines"), true)

		mended.Store(true)
		b.apply()
		equal(t, "the deltas", b.told(factCreditsChanged, "delta"), "[5 295]")
		equal(t, "the orders and alerts", [2]int{b.count(factCheckoutPaid), len(b.alerts)}, [2]int{1, 0})
	}
}

func basilPack(id string) fields {
	line := fields{"id": "il_1", "amount": 2000, "quantity": 1, "pricing": fields{"price_details": fields{"price": "price_1", "product": "prod_1"}}}
	return stripeEvent("invoice.paid", 0, anInvoice.with(lines(line)).with(fields{"id": id, "amount_paid": 0, "total": 2000}))
}

func TestPricesAreCachedAndAPurchaseKeepsWhatItFirstRead(t *testing.T) {
	t.Parallel()
	account := shop(t)
	account.SetList("/v1/invoices/in_1/lines")
	b := newBooks(t).ask(account).apply(basilPack("in_1"))
	asked := len(account.Requests())
	balanceIs(200)(t, b.apply(basilPack("in_2")))
	equal(t, "the requests for a second invoice", len(account.Requests()), asked)

	edited := aLine("1", 2000, 1, "credits", "9999")
	balanceIs(200)(t, b.apply(stripeEvent("invoice.payment_succeeded", 1, anInvoice.with(lines(edited)).with(fields{"amount_paid": 0}))))
}

func TestAnotherAccountsPricesGrantNothing(t *testing.T) {
	t.Parallel()
	b := newBooks(t).ask(shop(t)).apply(basilPack("in_1")) // The account has such a price, but no such invoice.
	balanceIs(0)(t, b)
	equal(t, "the orders and alerts", [2]int{b.count(factInvoicePaid), len(b.alerts)}, [2]int{1, 1})
}

func TestAskingLinksAnInvoiceToItsPayment(t *testing.T) {
	t.Parallel()
	account := stripetest.New(t)
	account.Add(canonical(anInvoicePayment.with(fields{"object": "invoice_payment"})))
	inEveryOrderWith(t, func(b *books) { b.ask(account) }, []fields{
		stripeEvent("invoice.paid", 0, anInvoice.with(hundredCredits).with(lines(fields{"id": "il_1"}))),
		aSale,
		stripeEvent("refund.created", 10, aRefund),
	}, balanceIs(75))
}

func TestACutListOfItemsNeverGivesAWrongNumberOfSeats(t *testing.T) {
	t.Parallel()
	account := stripetest.New(t)
	var items []fields
	for n := range 5 {
		items = append(items, fields{"id": fmt.Sprint("si_", n), "object": "subscription_item", "subscription": "sub_1", "quantity": 2, "price": fields{"id": "price_1"}})
		account.Add(canonical(items[n]))
	}
	cut := fields{"items": fields{"data": items[:2], "has_more": true}}

	b := newBooks(t).apply(subscriptionEvent("created", 0, cut))
	equal(t, "seats without asking", strings.Contains(b.records["subscription/sub_1"], `"seats":null`), true)
	equal(t, "the alerts", len(b.alerts), 1)

	inEveryOrderWith(t, func(b *books) { b.ask(account) }, []fields{subscriptionEvent("created", 0, cut), subscriptionEvent("updated", 1, cut)},
		func(t *testing.T, b *books) {
			equal(t, "the seats told, apart from 10", strings.Trim(strings.ReplaceAll(b.told(factSubscriptionChanged, "seats"), "10 ", ""), "[]"), "10")
			equal(t, "seats", b.subscription("sub_1").Seats, 10)
			equal(t, "the alerts", len(b.alerts), 0)
		})
}

func TestTheLinesOfARecordAreBounded(t *testing.T) {
	t.Parallel()
	var many []fields
	for n := range 2 * maxLines {
		many = append(many, aLine(fmt.Sprint(n), 1, 1, "credits", "1", "credits_for", "cus_1", "note", strings.Repeat("x", 500)))
	}
	b := newBooks(t).apply(stripeEvent("invoice.paid", 0, anInvoice.with(lines(many...))))
	equal(t, "the lines kept, and the alerts", [2]int{len(b.invoice("in_1").Lines), len(b.alerts)}, [2]int{maxLines, 1})
	if size := len(b.records["invoice/in_1"]); size > 64<<10 {
		t.Errorf("the record takes %d bytes", size)
	}
}
