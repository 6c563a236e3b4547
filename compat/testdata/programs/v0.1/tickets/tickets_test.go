package main

import (
	"testing"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/workertest"
)

func newShop(t *testing.T) *workertest.Stack {
	t.Helper()
	shop := workertest.New(t, tickets)
	shop.CreateTable(showsTable, "id")
	return shop
}

func checkout(change, session, paymentStatus string) event.Event {
	return workertest.Stripe("checkout.session."+change, map[string]any{
		"id": session, "payment_status": paymentStatus, "client_reference_id": "user_7", "metadata": map[string]string{"show": "matinee"},
	})
}

func TestPaidSessionGetsATicket(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	shop.Deliver(checkout("completed", "cs_1", "paid"))

	var got ticket
	if want := (ticket{Session: "cs_1", Show: "matinee", Holder: "user_7"}); !shop.Record("ticket", "cs_1", &got) || got != want {
		t.Errorf("the ticket is %+v, want %+v", got, want)
	}
}

func TestUnpaidAndOtherAccountsSessionsGetNone(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	connected := checkout("completed", "cs_2", "paid")
	connected.Account = "acct_1"
	shop.Deliver(checkout("completed", "cs_1", "unpaid"), connected)

	if issued := shop.Records("ticket"); len(issued) != 0 {
		t.Errorf("issued %s, want none", issued)
	}
}

func TestEachPurchaseCountsOnceInEveryOrder(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	shop.EveryOrder([]event.Event{
		checkout("completed", "cs_debit", "unpaid"),
		checkout("async_payment_succeeded", "cs_debit", "paid"),
		checkout("completed", "cs_card", "paid"),
		checkout("completed", "cs_card", "paid"), // the same news under another event ID
	})

	if shows := shop.Items(showsTable); len(shows) != 1 || shows[0]["sold"] != 2.0 {
		t.Errorf("the shows are %v, want one with two tickets sold", shows)
	}
	if facts := shop.Facts(ticketIssued); len(facts) != 2 {
		t.Errorf("%d facts, want two", len(facts))
	}
}
