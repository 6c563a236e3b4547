// Command orders is hookonce with an order service, which is written on tasks and timers.
//
// A payment whose metadata has a "sku" and a "seller" becomes an order. The service asks the warehouse to ship it,
// and pays the seller once it has shipped. If it is out of stock, or has not shipped in time, the buyer is refunded.
// Billing books the payment whatever becomes of the order.
//
// Besides hookonce's settings it needs WAREHOUSE_URL, WAREHOUSE_TOKEN, and a STRIPE_SECRET_KEY that may write
// refunds and transfers. SHIP_WITHIN changes the 48 hours that the warehouse has.
package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
)

func main() {
	cli.Main(billing.Register, func(m *worker.Mux) {
		s := service{
			warehouse: api{os.Getenv("WAREHOUSE_URL"), os.Getenv("WAREHOUSE_TOKEN")},
			stripe:    api{cmp.Or(os.Getenv("STRIPE_API_BASE"), "https://api.stripe.com"), os.Getenv("STRIPE_SECRET_KEY")},
		}
		if s.warehouse.url == "" || s.warehouse.token == "" || s.stripe.token == "" {
			m.Fail(errors.New("set WAREHOUSE_URL, WAREHOUSE_TOKEN and STRIPE_SECRET_KEY"))
		}
		var err error
		if s.shipWithin, err = time.ParseDuration(cmp.Or(os.Getenv("SHIP_WITHIN"), "48h")); err != nil || s.shipWithin <= 0 {
			m.Fail(errors.New("SHIP_WITHIN: give a duration such as 48h"))
		}
		s.register(m)
	})
}
