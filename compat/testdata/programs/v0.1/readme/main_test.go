package main

import (
	"testing"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/workertest"
)

func TestOneOrderPerInvoice(t *testing.T) {
	stack := workertest.New(t, orders)
	stack.EveryOrder([]event.Event{
		workertest.Stripe("invoice.paid", `{"id": "in_1", "customer": "cus_1"}`),
		workertest.Stripe("invoice.paid", `{"id": "in_1", "customer": "cus_1"}`),
	})
	if facts := stack.Facts("shop:order.placed"); len(facts) != 1 {
		t.Errorf("%d orders, want one", len(facts))
	}
}
