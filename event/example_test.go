package event_test

import (
	"fmt"
	"log"

	"github.com/hookonce/hookonce/event"
)

func ExampleFromStripe() {
	e, err := event.FromStripe([]byte(`{
		"id": "evt_1", "object": "event", "type": "invoice.paid", "created": 1700000000, "livemode": false,
		"data": {"object": {"id": "in_1", "object": "invoice", "amount_paid": 5000}}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	var invoice struct {
		AmountPaid int64 `json:"amount_paid"`
	}
	if err := e.Decode(&invoice); err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.Key(), e.Name(), invoice.AmountPaid)
	// Output: stripe:evt_1 stripe:invoice.paid 5000
}
