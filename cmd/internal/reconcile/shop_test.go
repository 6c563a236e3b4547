package reconcile

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/outbox"
)

const (
	day = 24 * time.Hour
	// owner is the value of HOOKONCE_OWNER.
	owner = "user_id"
)

var (
	now     = time.Now().Truncate(time.Second)
	since   = now.Add(-7 * day)
	cutover = now.Add(-3 * day)
)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// books is a stack with a worker whose effects stay in the table.
type books struct {
	*awstest.Stack

	t      testing.TB
	worker *worker.Worker
}

func newBooks(t testing.TB, startAt time.Time) *books {
	t.Helper()
	b := &books{Stack: awstest.New(t), t: t}
	var err error
	b.worker, err = worker.New(t.Context(), worker.Config{
		AWS: local.AWS(), Name: b.Name, StartAt: startAt, Owner: owner, Log: slog.New(slog.DiscardHandler),
		Outbox: outbox.Config{
			Routes: "billing:*=http://127.0.0.1/never-called", SigningSecret: "whsec_" + strings.Repeat("a", 32),
			MailURL: "ses://", MailFrom: "billing@example.com",
		},
	}, billing.Register)
	must(t, err)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// apply returns how many of the events were new.
func (b *books) apply(events ...event.Event) (applied int) {
	b.t.Helper()
	for _, e := range events {
		if err := b.worker.Apply(b.t.Context(), e); !errors.Is(err, dedupe.ErrDuplicate) {
			must(b.t, err)
			applied++
		}
	}
	return applied
}

// queued takes everything from the events queue.
func (b *books) queued() (events []event.Event) {
	b.t.Helper()
	client := sqs.NewFromConfig(local.AWS())
	at, err := client.GetQueueUrl(b.t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(queue.Events.Name(b.Name))})
	must(b.t, err)
	for messages := []types.Message{{}}; len(messages) > 0; {
		out, err := client.ReceiveMessage(b.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: at.QueueUrl, MaxNumberOfMessages: 10, VisibilityTimeout: 3600})
		must(b.t, err)
		messages = out.Messages
		for _, m := range messages {
			job, err := queue.Events.Read(queue.Message{Body: *m.Body})
			must(b.t, err)
			events = append(events, job.Event)
		}
	}
	slices.SortFunc(events, func(x, y event.Event) int { return strings.Compare(x.ID, y.ID) })
	return events
}

// state is the records without the merge's bookkeeping, each email, and each fact that is due once.
func (b *books) state() (lines []string) {
	b.t.Helper()
	for _, kind := range []string{billing.KindPayment, billing.KindInvoice, billing.KindCheckout, billing.KindCredits, billing.KindSubscription} {
		for record, err := range b.Table.Records(b.t.Context(), kind) {
			var fields map[string]any
			must(b.t, errors.Join(err, json.Unmarshal(record.Data, &fields)))
			delete(fields, "merge")
			text, _ := json.Marshal(fields)
			lines = append(lines, kind+" "+string(text))
		}
	}
	slices.Sort(lines)
	return append(lines, b.effects(func(e table.Effect) bool { return e.Lane == table.MailLane || strings.HasSuffix(e.Type, ".paid") })...)
}

func (b *books) effects(wanted func(table.Effect) bool) (lines []string) {
	b.t.Helper()
	for effect, err := range b.Table.Effects(b.t.Context(), table.Pending) {
		must(b.t, err)
		switch {
		case !wanted(effect):
		case effect.Lane == table.MailLane:
			lines = append(lines, effect.Target())
		default:
			lines = append(lines, effect.Type)
		}
	}
	slices.Sort(lines)
	return lines
}

// shop is a Stripe account, the books under test, and a twin of them that gets every event.
type shop struct {
	*stripetest.Account

	t           *testing.T
	books, twin *books
	now         time.Time
}

func newShop(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	return &shop{Account: stripetest.New(t), t: t, books: newBooks(t, cutover), twin: newBooks(t, cutover), now: now}
}

// deliver, drop and lose are the fates of an event: applied, only in Stripe's list, and never created.
func (s *shop) deliver(events []event.Event) { s.drop(events); s.books.apply(events...) }
func (s *shop) drop(events []event.Event)    { s.lose(events); s.Publish(events...) }
func (s *shop) lose(events []event.Event)    { s.twin.apply(events...) }

func (s *shop) config() Config {
	return Config{Scope: Scope{Stripe: s.Client(), Since: since, Now: s.now}, AWS: s.books.AWS, Name: s.books.Name, StartAt: cutover, Owner: owner}
}

// try returns each difference as a line, sorted.
func (s *shop) try(cfg Config) (lines []string, err error) {
	cfg.Report = func(d Difference) {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s, not %s: %s", d.Kind, d.ID, d.Field, d.Expected, d.Found, d.Remedy))
	}
	summary, err := Run(s.t.Context(), cfg)
	if summary.Differences != len(lines) {
		s.t.Errorf("the summary counts %d differences, and %d were reported", summary.Differences, len(lines))
	}
	slices.Sort(lines)
	return lines, err
}

func (s *shop) run(repair bool) []string {
	s.t.Helper()
	cfg := s.config()
	cfg.Repair = repair
	lines, err := s.try(cfg)
	must(s.t, err)
	return lines
}

func (s *shop) expect(differences ...string) {
	s.t.Helper()
	same(s.t, "differences", s.run(false), differences)
}

// mend repairs twice before the worker gets to it, and wants the books to end as if every event had come.
func (s *shop) mend(order func([]event.Event)) {
	s.t.Helper()
	s.run(true)
	first := s.books.queued()
	s.now = s.now.Add(time.Second)
	s.run(true)
	order(first)
	if applied := s.books.apply(first...); applied == 0 || applied != len(first) {
		s.t.Errorf("%d of the first repair's %d events were new", applied, len(first))
	}
	if again := s.books.apply(s.books.queued()...); again != 0 {
		s.t.Errorf("%d events of the second repair were not duplicates", again)
	}
	s.expect()
	same(s.t, "books", s.books.state(), s.twin.state())
}

func asQueued([]event.Event) {}

func same(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n%s\nwant:\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
