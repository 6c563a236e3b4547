package dedupe_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/workertest"
)

// A line of a bank statement is booked once, however often the statement is imported.
func Example() {
	ctx := context.Background()
	awsConfig, tableName, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	guard := dedupe.New(awsConfig, tableName)
	line := event.Event{Source: "bank", ID: "statement-7-line-1", Type: "transfer", Time: time.Now()}
	for range 2 {
		fmt.Println(guard.Apply(ctx, line, func(tx *dedupe.Tx) error {
			tx.Put("transfer", line.ID, map[string]int{"amount": 2000})
			return nil
		}))
	}
	// Output:
	// <nil>
	// duplicate event
}
