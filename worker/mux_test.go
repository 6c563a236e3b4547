package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/outbox"
	"github.com/hookonce/hookonce/worker/workertest"
)

func handling(f func(*worker.Tx)) func(*worker.Mux) {
	return func(m *worker.Mux) {
		m.Handle("*", func(_ context.Context, _ event.Event, tx *worker.Tx) error { f(tx); return nil })
	}
}

func TestOnlyTheOwnerOfAKindWritesIt(t *testing.T) {
	t.Parallel()
	payment := workertest.Stripe("payment_intent.succeeded", `{"id":"pi_1","object":"payment_intent","status":"succeeded","amount":2000,"amount_received":2000,"currency":"usd"}`)
	putBack := func(tx *worker.Tx) {
		var p billing.Payment
		if found, _ := tx.Get(billing.KindPayment, "pi_1", &p); !found {
			t.Error("another registration cannot read the payment")
		}
		tx.Put(billing.KindPayment, "pi_1", p)
	}
	for name, register := range map[string]func(*worker.Mux){
		"put back": handling(putBack),
		"own kind": handling(func(tx *worker.Tx) { tx.Put("customer", "1", counter{}) }),
		"delete":   handling(func(tx *worker.Tx) { tx.Delete(billing.KindPayment, "pi_1") }),
		"middleware": func(m *worker.Mux) {
			m.Use(func(next worker.Handler) worker.Handler {
				return func(ctx context.Context, e event.Event, tx *worker.Tx) error {
					defer putBack(tx)
					return next(ctx, e, tx)
				}
			})
		},
	} {
		if err := workertest.New(t, billing.Register, register).Try(payment); err == nil || !strings.Contains(err.Error(), "belong to billing.Register") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMiddlewareWrapsAnEventsHandlersInTheOrderOfItsRegistration(t *testing.T) {
	r := newRig(t)
	var trail []string
	named := func(name string) worker.Middleware {
		return func(next worker.Handler) worker.Handler {
			return func(ctx context.Context, e event.Event, tx *worker.Tx) error {
				trail = append(trail, name)
				defer func() { trail = append(trail, "/"+name) }()
				return next(ctx, e, tx)
			}
		}
	}
	note := handling(func(*worker.Tx) { trail = append(trail, "handler") })
	w := must(worker.New(t.Context(), worker.Config{AWS: r.AWS, Name: r.Name}, note, func(m *worker.Mux) { m.Use(named("a"), named("b")) }, note))
	must(0, w.Apply(t.Context(), workertest.SQS("")))
	if got := strings.Join(trail, " "); got != "a b handler handler /b /a" {
		t.Errorf("got %s", got)
	}
}

func TestAFactsSourceIsLegalUnlessTheProgramHasASourceOfThatName(t *testing.T) {
	t.Parallel()
	emits, source := func(m *worker.Mux) { m.Emits("shopify:order.paid") }, func(m *worker.Mux) { m.Source("shopify") }
	must(worker.New(t.Context(), worker.Config{}, emits))
	for _, register := range [][]func(*worker.Mux){{emits, source}, {source, emits}, {source, source}} {
		if _, err := worker.New(t.Context(), worker.Config{}, register...); err == nil {
			t.Error("one could pass for the other")
		}
	}
}

func TestWhatCouldNotBeAppliedRightlyIsRefused(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAt = time.Now().Add(-time.Hour)
	for _, e := range []event.Event{{Source: "sqs", Time: time.Now()}, {Source: "sqs", ID: "1"}, {ID: "1", Time: time.Now()}} {
		if err := r.worker(sell).Apply(t.Context(), e); !errors.Is(err, dedupe.ErrInvalid) {
			t.Errorf("%+v: got %v", e, err)
		}
	}
	if _, err := worker.New(t.Context(), worker.Config{RetryFor: -1}); err == nil || !strings.HasPrefix(err.Error(), "Config.RetryFor") {
		t.Errorf("got %v", err)
	}
}

func TestWorkersShareARegistry(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	for _, name := range []string{"one", "two", "two"} {
		must(worker.New(t.Context(), worker.Config{Name: name, Metrics: registry}))
	}
	for _, family := range must(registry.Gather()) {
		if family.GetName() == "hookonce_commit_seconds" && len(family.GetMetric()) == 2 {
			return
		}
	}
	t.Error("the two stacks do not each have their series")
}

func TestAHandlersOwnClientReachesTheStacksAWS(t *testing.T) {
	r := newRig(t)
	must(worker.New(t.Context(), worker.Config{AWS: r.AWS, Name: r.Name}, func(m *worker.Mux) {
		_, err := dynamodb.NewFromConfig(m.AWS()).DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &r.Name})
		m.Fail(err)
	}))
}

// mirror takes changes at "mirror:".
type mirror chan outbox.Changes

func (mirror) Target(address string) (outbox.Target, bool) {
	return outbox.Target{Idempotent: true}, address == "mirror:"
}

func (m mirror) Send(_ context.Context, message outbox.Message) error {
	var changes outbox.Changes
	err := json.Unmarshal(message.Body, &changes)
	m <- changes
	return err
}

func TestAMirrorGetsRecordsAndFactsAndOfBackfillTheRecordsAlone(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAt = time.Unix(2000, 0)
	got := make(mirror, 2)
	r.startWith(func(m *worker.Mux) { m.Emits("shop:sold"); m.Handle("*", sell); m.Sender(got); m.Mirror("mirror:") })
	r.post([]byte(`{"id":"evt_old","type":"invoice.paid","created":1000}`))
	old := <-got
	r.post(stripeEvent("evt_new"))
	fresh := <-got
	if !old.Backfill || len(old.Facts) != 0 || string(old.Records[0].Data) != `{"N":1}` ||
		len(fresh.Facts) != 1 || fresh.Records[0].Version <= old.Records[0].Version {
		t.Errorf("got %+v and %+v", old, fresh)
	}
}

func TestOneTraceRunsFromTheDoorToEachEffectAndNamesNobody(t *testing.T) {
	r := newRig(t)
	spans := tracetest.NewSpanRecorder()
	r.cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	r.doors = must(ingest.New(t.Context(), ingest.Config{
		AWS: r.AWS, Name: r.Name, StripeSecret: "whsec_a", StripeTestMode: true, TracerProvider: r.cfg.TracerProvider,
	}))
	stop := r.startWith(shipping(func(context.Context, worker.Task) (any, error) { return nil, nil }, "task:ship.*"), func(m *worker.Mux) { m.Handle("*", sell) })
	r.post(stripeEvent("evt_1"))
	r.wantOutcome("ship.done")
	awstest.Eventually(t, "all is sent", func() bool { return r.outcomes("sent") == 3 })
	stop()

	var names []string
	id := spans.Ended()[0].SpanContext().TraceID()
	for _, span := range spans.Ended() {
		if names = append(names, span.Name()); span.SpanContext().TraceID() != id || strings.Contains(fmt.Sprint(span.Attributes()), "buyer") {
			t.Errorf("span %s is in another trace, or shows %v", span.Name(), span.Attributes())
		}
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != "commit commit handle handle process process receive send send send send" {
		t.Errorf("the spans are %s", got)
	}
	if parent := r.receiver.Calls()[0].Header.Get("Traceparent"); !strings.Contains(parent, id.String()) {
		t.Errorf("the call has the traceparent %q", parent)
	}
}

func TestAnEventForWhichMiddlewareWroteCannotBeAppliedAgain(t *testing.T) {
	r := newRig(t)
	w := must(worker.New(t.Context(), r.cfg, handlingAll(nil), func(m *worker.Mux) {
		m.Use(func(next worker.Handler) worker.Handler {
			return func(ctx context.Context, e event.Event, tx *worker.Tx) error {
				if e.ID == "evt_counted" {
					tx.Put("counter", "events", counter{1})
				}
				return next(ctx, e, tx)
			}
		})
	}))
	for id, want := range map[string]string{"evt_counted": "applied", "evt_passed": "unhandled"} {
		must(0, w.Apply(t.Context(), must(event.FromStripe(stripeEvent(id)))))
		if got := r.claim("stripe:" + id).State; got != want {
			t.Errorf("%s is %s", id, got)
		}
	}
}
