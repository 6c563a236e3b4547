package customers_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/outbox"
)

// shop is a running worker with billing, a mailbox, and a receiver that gets orders and refund events.
type shop struct {
	*awstest.Stack
	*customers.Directory

	t        *testing.T
	ops      *ops.Stack
	mailbox  *local.Mailbox
	receiver *local.Receiver
	// broken makes the handlers fail every event.
	broken atomic.Bool
}

// patience is how long a test waits for a worker.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newShop(t *testing.T, register ...func(*worker.Mux)) *shop {
	t.Helper()
	stack := awstest.New(t)
	s := &shop{
		Stack: stack, Directory: customers.New(stack.AWS, stack.Name), t: t, ops: ops.New(local.AWS(), stack.Name),
		mailbox: must(local.NewMailbox(t.Context(), nil)), receiver: local.NewReceiver(nil),
	}
	breakable := func(m *worker.Mux) {
		m.Handle("stripe:*", func(_ context.Context, e event.Event, _ *worker.Tx) error {
			if s.broken.Load() {
				return worker.Permanent(fmt.Errorf("cannot read %s", e.Content()))
			}
			return nil
		})
	}
	w := must(worker.New(t.Context(), worker.Config{
		AWS: local.AWS(), Name: stack.Name, Owner: "user", Log: slog.New(slog.DiscardHandler),
		Outbox: outbox.Config{
			Routes:        "billing:payment.*=" + s.receiver.URL + " stripe:charge.refunded=" + s.receiver.URL,
			SigningSecret: "whsec_" + strings.Repeat("A", 32), MailURL: s.mailbox.URL, MailFrom: "shop@example.com",
		},
	}, append(register, billing.Register, breakable)...))
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(t.Context()) })
	t.Cleanup(func() { running.Wait(); s.mailbox.Close(); s.receiver.Close() })
	return s
}

type fields = map[string]any

// stripeEvent is about an object that was made an hour ago, unless a change says otherwise.
func stripeEvent(eventType string, object fields, changes ...fields) event.Event {
	object["created"] = time.Now().Add(-time.Hour).Unix()
	for _, change := range changes {
		maps.Copy(object, change)
	}
	return must(event.FromStripe(must(json.Marshal(fields{
		"id": "evt_" + rand.Text(), "type": eventType, "created": time.Now().Unix(), "data": fields{"object": object},
	}))))
}

// payment is $20 for 100 credits, with the buyer's name in several places. A guest has the customer nil.
func payment(id string, customer any, name string, changes ...fields) event.Event {
	return stripeEvent("payment_intent.succeeded", fields{
		"id": id, "object": "payment_intent", "status": "succeeded", "amount": 2000, "amount_received": 2000, "currency": "usd",
		"customer": customer, "receipt_email": name + "@example.com", "description": "For " + name,
		"shipping": fields{"name": name}, "metadata": fields{"credits": "100", "gift_tag": name},
	}, changes...)
}

func refunded(paymentID string, customer any, name string) event.Event {
	return stripeEvent("charge.refunded", fields{
		"id": "ch_of_" + paymentID, "object": "charge", "payment_intent": paymentID, "status": "succeeded", "paid": true, "captured": true,
		"amount": 2000, "amount_captured": 2000, "amount_refunded": 500, "currency": "usd", "customer": customer,
		"billing_details": fields{"name": name, "email": name + ".card@example.com"}, "receipt_email": name + "@example.com",
		"metadata": fields{"credits": "100", "gift_tag": name},
	})
}

func customer(id, name, owner string) event.Event {
	return stripeEvent("customer.created", fields{"id": id, "object": "customer", "email": name + "@example.com", "name": name, "metadata": fields{"user": owner}})
}

// deliver waits for each event's claim, and then until nothing is left to do.
func (s *shop) deliver(events ...event.Event) {
	s.t.Helper()
	for _, e := range events {
		if err := must(s.Queues.Open(s.t.Context(), queue.Events)).Send(s.t.Context(), queue.Job{Event: e}); err != nil {
			s.t.Fatal(err)
		}
		awstest.Eventually(s.t, e.Key()+" is claimed", func() bool { return must(s.Table.Claim(s.t.Context(), e.Key())) != nil })
	}
	awstest.Eventually(s.t, "the stack is at rest", func() bool {
		status := must(s.ops.Status(s.t.Context()))
		return status.Queued+status.EffectsPending == 0
	})
}

func (s *shop) show(who string) customers.Person {
	s.t.Helper()
	person, err := s.Show(s.t.Context(), who)
	if err != nil {
		s.t.Fatalf("show %s: %v", who, err)
	}
	return person
}

func (s *shop) unknown(who string) bool {
	_, err := s.Show(s.t.Context(), who)
	return errors.Is(err, ops.ErrNotFound)
}

func (s *shop) forget(who string) error {
	plan, err := s.PlanForget(s.t.Context(), who)
	if err != nil {
		return err
	}
	plan.Settle = 0
	return s.Forget(s.t.Context(), plan)
}

// traces lists the items that hold a name in any case, packed or not, or the hash of one of its addresses.
func traces(t *testing.T, stack, name string) (keys []string) {
	t.Helper()
	for _, item := range must(dynamodb.NewFromConfig(local.AWS()).Scan(t.Context(), &dynamodb.ScanInput{TableName: &stack})).Items {
		var values []string
		for _, value := range item {
			switch value := value.(type) {
			case *types.AttributeValueMemberS:
				values = append(values, value.Value)
			case *types.AttributeValueMemberB:
				plain, _ := pack.Unpack(value.Value)
				values = append(values, string(plain), string(value.Value))
			}
		}
		text := strings.Join(values, " ")
		hashed := func(suffix string) bool { return strings.Contains(text, string(table.AddressName(name+suffix))) }
		if strings.Contains(strings.ToLower(text), name) || hashed("@example.com") || hashed(".card@example.com") {
			keys = append(keys, item["pk"].(*types.AttributeValueMemberS).Value)
		}
	}
	return keys
}

// summary has a line for each purchase, in the order of their IDs.
func summary(p customers.Person) string {
	var lines []string
	for _, p := range p.Purchases {
		lines = append(lines, fmt.Sprintf("%s %s %d %s email=%s events=%d effects=%d", p.ID, p.Status, p.Amount, p.Currency, p.Email, len(p.Events), len(p.Effects)))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
