package outbox_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/outbox"
	"github.com/hookonce/hookonce/worker/workertest"
)

// printer delivers to addresses such as "printer:kitchen". A ticket that is printed twice is cooked
// twice, so its target is not Idempotent, and hookonce never repeats an attempt that may have printed.
type printer struct{ tickets chan string }

func (printer) Target(address string) (outbox.Target, bool) {
	return outbox.Target{Label: address}, strings.HasPrefix(address, "printer:")
}

func (p printer) Send(_ context.Context, m outbox.Message) error {
	p.tickets <- fmt.Sprintf("%s prints %s", m.Address, m.Body)
	return nil
}

func ExampleSender() {
	ctx := context.Background()
	awsConfig, name, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	kitchen := printer{make(chan string, 1)}
	cfg := worker.Config{AWS: awsConfig, Name: name, Visibility: 2 * time.Second, Outbox: outbox.Config{Routes: "sqs:*=printer:kitchen"}}
	w, err := worker.New(ctx, cfg, func(m *worker.Mux) { m.Sender(kitchen) })
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Apply(ctx, workertest.SQS("one soup")); err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	go func() { fmt.Println(<-kitchen.tickets); stop() }()
	if err := w.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: printer:kitchen prints one soup
}
