package cli_test

import (
	"context"

	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
)

// As the body of func main, this builds a hookonce with all its commands and one handler more.
func ExampleMain() {
	cli.Main(func(m *worker.Mux) {
		m.Handle("stripe:customer.deleted", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			tx.Alert(e.Key(), "A customer was deleted in Stripe. Close their account.")
			return nil
		})
	})
}
