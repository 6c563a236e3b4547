package main

import (
	"context"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
)

// audit emits a fact for every event.
func audit(m *worker.Mux) {
	m.Emits("shop:seen")
	m.Use(func(next worker.Handler) worker.Handler {
		return func(ctx context.Context, e event.Event, tx *worker.Tx) error {
			tx.Emit(worker.Fact{Type: "shop:seen", Data: map[string]string{"receipt": e.ID}})
			return next(ctx, e, tx)
		}
	})
}
