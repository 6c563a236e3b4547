package main

import (
	"context"

	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
)

func main() { cli.Main(billing.Register, orders) }

func orders(m *worker.Mux) {
	m.Emits("shop:order.placed")
	m.Handle("stripe:invoice.paid", func(ctx context.Context, e event.Event, tx *worker.Tx) error {
		var invoice struct{ ID string }
		if err := e.Decode(&invoice); err != nil {
			return worker.Permanent(err)
		}
		if tx.Once("order:" + invoice.ID) {
			tx.Emit(worker.Fact{Type: "shop:order.placed", Data: invoice})
		}
		return nil
	})
}
