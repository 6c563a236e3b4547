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
		var order struct {
			ID       string `json:"id"`
			Customer string `json:"customer"`
		}
		if err := e.Decode(&order); err != nil {
			return worker.Permanent(err)
		}
		if tx.Once("order:" + order.ID) {
			version := tx.Put("order", order.ID, order)
			tx.Emit(worker.Fact{Type: "shop:order.placed", Version: version, Data: order})
		}
		return nil
	})
}
