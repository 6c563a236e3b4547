package records_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/records"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

type order struct{ Status string }

func Example() {
	ctx := context.Background()
	awsConfig, name, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	w, err := worker.New(ctx, worker.Config{AWS: awsConfig, Name: name}, func(m *worker.Mux) {
		m.Handle("sqs:*", func(_ context.Context, _ event.Event, tx *worker.Tx) error {
			tx.Put("order", "1", order{"shipped"})
			return nil
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Apply(ctx, workertest.SQS("shipped")); err != nil {
		log.Fatal(err)
	}

	// Any program that may read the table can do the rest.
	client := records.New(awsConfig, name)
	for _, id := range []string{"1", "2"} {
		var o order
		version, err := client.Get(ctx, "order", id, &o)
		fmt.Println(id, version > 0, o, err)
	}
	for record, err := range client.List(ctx, "order") {
		fmt.Println(record.ID, string(record.Data), err)
	}
	// Output:
	// 1 true {shipped} <nil>
	// 2 false {} <nil>
	// 1 {"Status":"shipped"} <nil>
}
