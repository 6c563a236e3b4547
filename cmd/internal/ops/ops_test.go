package ops_test

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/outbox"
)

const (
	hook  = "http://127.0.0.1/hook"
	buyer = "mailto:buyer@example.com"
)

type fixture struct {
	*awstest.Stack

	t   *testing.T
	ops *ops.Stack
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	stack := awstest.New(t)
	return fixture{stack, t, ops.New(stack.AWS, stack.Name)}
}

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) worker(routes string, register ...func(*worker.Mux)) *worker.Worker {
	f.t.Helper()
	w, err := worker.New(f.t.Context(), worker.Config{
		AWS: f.AWS, Name: f.Name, RetryBase: 50 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
		Outbox: outbox.Config{Routes: routes, SigningSecret: "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="},
	}, register...)
	f.check(err)
	return w
}

func (f fixture) routes(text string) delivery.Routes {
	f.t.Helper()
	senders, err := outbox.Senders(f.AWS, outbox.Config{})
	f.check(err)
	routes, err := delivery.Adapt(senders).ParseRoutes(text)
	f.check(err)
	return routes
}

// retryTo moves effects to an address that is one of the routes.
func (f fixture) retryTo(address string) ops.Retry {
	f.t.Helper()
	to, err := f.routes("stripe:*=" + address).Named(address)
	f.check(err)
	return ops.Retry{To: &to}
}

// run runs the worker until stop is called or the test ends.
func (f fixture) run(w *worker.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	ended := make(chan error)
	go func() { ended <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		f.check(<-ended)
	})
	f.t.Cleanup(stop)
	return stop
}

// put stores an effect as a worker might have left it a week ago.
func (f fixture) put(e table.Effect) table.Effect {
	f.t.Helper()
	e.Token, e.Attempts, e.Body, e.Opened = "worker", 7, pack.Pack([]byte("{}")), time.Now().Add(-7*24*time.Hour)
	if strings.HasPrefix(e.Address, table.Mailto) {
		e.Lane, e.AtMostOnce, e.InDoubt = table.MailLane, true, e.InDoubt || e.State == table.Uncertain
	}
	e.Type = cmp.Or(e.Type, "shop:order")
	if e.Created.IsZero() {
		e.Created = e.Opened
	}
	f.check(f.Table.Commit(f.t.Context(), []table.Write{f.Table.PutEffect(e)}))
	return e
}

func (f fixture) effect(id string) table.Effect {
	f.t.Helper()
	e, err := f.Table.Effect(f.t.Context(), id)
	if e == nil {
		f.t.Fatalf("effect %s is missing: %v", id, err)
	}
	return *e
}

func stripeEvent(id string) event.Event {
	return event.Event{Source: event.Stripe, ID: id, Type: "invoice.paid", Time: time.Now(), Body: []byte(`{"id":"` + id + `"}`)}
}

func all[T any](t *testing.T, list iter.Seq2[T, error]) []T {
	t.Helper()
	items, _, err := ops.Take(list, 0)
	if err != nil {
		t.Fatal(err)
	}
	return items
}

func (f fixture) wantOutcomes(changes iter.Seq2[ops.Change, error], want ...string) {
	f.t.Helper()
	got := all(f.t, changes)
	if !slices.EqualFunc(got, want, func(c ops.Change, outcome string) bool { return c.Outcome == outcome }) {
		f.t.Fatalf("changes are %+v, want the outcomes %q", got, want)
	}
}
