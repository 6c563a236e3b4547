package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

// newExampleWorker runs on the embedded AWS. A program passes its handlers to cli.Main, or
// calls worker.New with the result of the SDK's config.LoadDefaultConfig.
func newExampleWorker(ctx context.Context, register func(*worker.Mux)) *worker.Worker {
	awsConfig, name, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	w, err := worker.New(ctx, worker.Config{AWS: awsConfig, Name: name}, register)
	if err != nil {
		log.Fatal(err)
	}
	return w
}

// A handler changes a record, and a repeated event does not reach it.
func Example() {
	ctx := context.Background()
	w := newExampleWorker(ctx, func(m *worker.Mux) {
		m.Handle("sns:restocked", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			var delivery, stock struct {
				Product string `json:"product"`
				Units   int    `json:"units"`
			}
			if err := e.Decode(&delivery); err != nil {
				return worker.Permanent(err)
			}
			if _, err := tx.Get("stock", delivery.Product, &stock); err != nil {
				return err
			}
			stock.Product = delivery.Product
			stock.Units += delivery.Units
			tx.Put("stock", delivery.Product, stock)
			fmt.Println("in stock:", stock.Units)
			return nil
		})
	})

	monday := workertest.SNS("restocked", `{"product": "mug", "units": 10}`)
	tuesday := workertest.SNS("restocked", `{"product": "mug", "units": 5}`)
	for _, e := range []event.Event{monday, monday, tuesday} {
		if err := w.Apply(ctx, e); errors.Is(err, dedupe.ErrDuplicate) {
			fmt.Println("a repeat")
		} else if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// in stock: 10
	// a repeat
	// in stock: 15
}

// Stripe reports one paid invoice in two events. A business key lets only the first act.
func ExampleTx_Once() {
	ctx := context.Background()
	ship := func(_ context.Context, e event.Event, tx *worker.Tx) error {
		var invoice struct {
			ID string `json:"id"`
		}
		if err := e.Decode(&invoice); err != nil {
			return worker.Permanent(err)
		}
		fmt.Println(e.Type, tx.Once("ship:"+invoice.ID))
		return nil
	}
	w := newExampleWorker(ctx, func(m *worker.Mux) {
		m.Handle("stripe:invoice.paid", ship)
		m.Handle("stripe:invoice.payment_succeeded", ship)
	})

	for _, eventType := range []string{"invoice.payment_succeeded", "invoice.paid"} {
		if err := w.Apply(ctx, workertest.Stripe(eventType, `{"id": "in_1"}`)); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// invoice.payment_succeeded true
	// invoice.paid false
}
