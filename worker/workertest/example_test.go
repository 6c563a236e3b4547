package workertest_test

import (
	"fmt"

	"github.com/hookonce/hookonce/worker/workertest"
)

// In a test, give such an event to workertest.New(t, yourHandlers).Deliver.
func ExampleStripe() {
	e := workertest.Stripe("invoice.paid", map[string]any{"id": "in_1", "amount_paid": 2000})
	fmt.Println(e.Name(), string(e.Content()))
	// Output: stripe:invoice.paid {"amount_paid":2000,"id":"in_1"}
}
