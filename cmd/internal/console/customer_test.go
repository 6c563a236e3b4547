package console

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/outbox"
)

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// runWorker runs billing and more handlers, with a mailbox, until the test ends.
func (f fixture) runWorker(register ...func(*worker.Mux)) {
	f.t.Helper()
	mailbox, err := local.NewMailbox(f.t.Context(), nil)
	f.check(err)
	w, err := worker.New(f.t.Context(), worker.Config{
		AWS: f.AWS, Name: f.Name, RetryBase: 50 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
		Outbox: outbox.Config{MailURL: mailbox.URL, MailFrom: "shop@example.com"},
	}, append(register, billing.Register)...)
	f.check(err)
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(f.t.Context()) })
	f.t.Cleanup(func() { running.Wait(); mailbox.Close() })
}

// pay queues evt_1, in which jane@example.com pays $20 as pi_1. The customer is JSON, and null for a guest.
func (f fixture) pay(customer string) {
	f.t.Helper()
	e, err := event.FromStripe(fmt.Appendf(nil, `{"id":"evt_1","type":"payment_intent.succeeded","created":%d,"data":{"object":{
		"id":"pi_1","object":"payment_intent","created":%[1]d,"status":"succeeded","amount":2000,"amount_received":2000,"currency":"usd",
		"customer":%s,"receipt_email":"jane@example.com"}}}`, time.Now().Unix()-120, customer))
	f.check(err)
	events, err := f.Queues.Open(f.t.Context(), queue.Events)
	f.check(err)
	f.check(events.Send(f.t.Context(), queue.Job{Event: e}))
}

// await waits until a page has the part.
func (f fixture) await(path, part string) {
	f.t.Helper()
	awstest.Eventually(f.t, path+" has "+part, func() bool { return strings.Contains(f.ask("http://localhost"+path, nil).Body.String(), part) })
}

func (f fixture) wantNo(path string, parts ...string) {
	f.t.Helper()
	body := f.get(path)
	for _, part := range parts {
		if strings.Contains(body, part) {
			f.t.Errorf("%s has %q:\n%s", path, part, body)
		}
	}
}

func TestAGuestHasAPage(t *testing.T) {
	f := newFixture(t)
	f.runWorker()
	f.pay("null")
	f.await("/customer?who=pi_1", ">sent<")
	f.want("/customer?who=Jane@example.com", "<h1>jane@example.com</h1>", "None: a guest", "$20.00", ">succeeded<", "pi_1")
}

func TestAFailedEventShowsOnItsCustomersPage(t *testing.T) {
	f := newFixture(t)
	f.runWorker(func(m *worker.Mux) {
		m.Handle("stripe:*", func(context.Context, event.Event, *worker.Tx) error {
			return worker.Permanent(errors.New("out of <stock>"))
		})
	})
	f.pay(`"cus_1"`)
	f.await("/customer?who=jane@example.com", ">not booked<")
	f.want("/customer?who=cus_1", "$20.00", ">failed<", "out of &lt;stock&gt;", "evt_1", "pi_1")
	f.confirm(f.propose("/events/retry?id=evt_1", "Retry 1 event?"), "notice failed", "out of &lt;stock&gt;")
}

func TestAForgottenPersonsPagesSayErasedAndNotExpired(t *testing.T) {
	f := newFixture(t)
	f.runWorker()
	f.pay(`"cus_1"`)
	f.await("/customer?who=cus_1", ">sent<")
	directory := customers.New(f.AWS, f.Name)
	_, err := directory.Migrate(t.Context(), customers.Migration{Progress: func(int) {}})
	f.check(err)
	erasure, err := directory.PlanForget(t.Context(), "jane@example.com")
	f.check(err)
	f.check(directory.Forget(t.Context(), erasure))

	f.want("/search?q=jane@example.com", "Nothing matches")
	f.want("/customer?who=cus_1", "Personal data erased", "$20.00", "no longer kept")
	f.want("/event?id=evt_1", "erased")
	for _, path := range []string{"/", "/customer?who=cus_1", "/event?id=evt_1", "/record?kind=payment&id=pi_1", "/records", "/effects"} {
		f.wantNo(path, "jane", "30 days ago", "It caused no email")
	}
}

func TestAFlowsTasksAndTimersAreSeenWokenAndDismissed(t *testing.T) {
	f := newFixture(t)
	f.runWorker(func(m *worker.Mux) {
		m.Task("ship", func(context.Context, worker.Task) (any, error) { return nil, errors.New("the warehouse is closed") })
		m.Handle("stripe:payment_intent.succeeded", func(_ context.Context, _ event.Event, tx *worker.Tx) error {
			tx.Start("ship", "order 1")
			tx.After(48*time.Hour, "cancel", "order 1")
			return nil
		})
		for _, outcome := range []string{"task:ship.failed", "timer:cancel"} {
			m.Handle(outcome, func(context.Context, event.Event, *worker.Tx) error { return nil })
		}
	})
	f.pay(`"cus_1"`)
	f.await("/", "the warehouse is closed")
	f.want("/customer?who=cus_1", "task:ship", "timer:cancel", ">scheduled<")
	f.wantNo("/effects", "timer:cancel")

	timer := captures(`effect\?id=(\w+)`, f.get("/effects?state=scheduled"))[0]
	f.want("/effect?id="+timer, "Fire now", "in 47 h", "order 1")
	f.confirm(f.propose("/effects/retry?id="+timer, "Retry 1 effect?"), "1 scheduled")
	f.await("/event?id=timer:"+timer, ">applied<")

	task := captures(`effect\?id=(\w+)`, f.get("/effects?target=task:ship"))[0]
	awstest.Eventually(t, "the task is dismissed between two attempts", func() bool {
		f.confirm(f.propose("/effects/dismiss?id="+task, "Dismiss 1 effect?"))
		e, err := f.Table.Effect(t.Context(), task)
		return err == nil && e.Outcome == table.Dismissed
	})
	f.await("/event?id=task:"+task, "an operator dismissed the task")
	f.await("/effect?id="+task, "Ended in")
	f.wantNo("/effect?id="+task, `id="retry"`, `id="dismiss"`)
	f.want("/customer?who=cus_1", "task:"+task, "timer:"+timer)
}

func TestARecordsStatusIsNoClassName(t *testing.T) {
	f := newFixture(t)
	f.commit(f.Table.PutRecord(table.Record{Kind: "order", ID: "1"}, []byte(`{"status":"tray empty"}`)))
	f.want("/records?kind=order", ">tray empty<")
	f.wantNo("/records?kind=order", `empty"`)
}

func TestTheUncapturedPartOfAPaymentIsNoRefund(t *testing.T) {
	f := newFixture(t)
	f.commit(f.Table.PutRecord(table.Record{Kind: "payment", ID: "pi_1"}, []byte(`{"amount":1500,"currency":"usd","amount_refunded":600,"amount_released":500}`)))
	f.want("/records", "$1.00 refunded")
}
