package customers_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/internal/testkit/pgtest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/postgres"
)

// shipping passes each payment's object through a task, whose outcome is an event of its own.
func shipping(m *worker.Mux) {
	m.Task("ship", func(context.Context, worker.Task) (any, error) { return "shipped", nil })
	m.Handle("stripe:payment_intent.succeeded", func(_ context.Context, e event.Event, tx *worker.Tx) error {
		tx.Start("ship", gjson.GetBytes(e.Content(), "shipping").Value())
		return nil
	})
}

func TestForgetLeavesNoTraceAndNothingBringsOneBack(t *testing.T) {
	t.Parallel()
	for name, customerID := range map[string]any{"a customer": "cus_j", "a guest": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, shipping)
			paid := payment("pi_1", customerID, "jane")
			s.deliver(paid, payment("pi_2", customerID, "jane"), refunded("pi_2", customerID, "jane"), payment("pi_o", "cus_o", "otto"))
			if customerID != nil {
				s.deliver(customer("cus_j", "jane", "user_1"))
			}
			others, before := traces(t, s.Name, "otto"), must(s.Table.Record(t.Context(), "payment", "pi_1"))
			if err := errors.Join(s.forget("jane@example.com"), s.forget("pi_1")); err != nil {
				t.Fatal(err)
			}
			if left := traces(t, s.Name, "jane"); len(left) > 0 || !s.unknown("jane@example.com") {
				t.Errorf("the name is still in %v", left)
			}
			if after := must(s.Table.Record(t.Context(), "payment", "pi_1")); after.Version <= before.Version || gjson.GetBytes(after.Data, "amount").Int() != 2000 {
				t.Errorf("the payment went from %+v to %+v", before, after)
			}
			books := billing.Books{Record: func(kind, id string) ([]byte, error) {
				r, err := s.Table.Record(t.Context(), kind, id)
				return r.Data, err
			}}
			if differences := must(books.Compare(paid)); len(differences) > 0 {
				t.Errorf("the erased books differ from Stripe's: %+v", differences)
			}
			if left := traces(t, s.Name, "otto"); !slices.Equal(left, others) {
				t.Errorf("someone else's items went from %v to %v", others, left)
			}

			emails, calls := len(s.mailbox.Emails()), len(s.receiver.Calls())
			session := stripeEvent("checkout.session.completed", fields{
				"id": "cs_late", "object": "checkout.session", "mode": "payment", "status": "complete", "payment_status": "paid", "amount_total": 2000,
				"currency": "usd", "customer": customerID, "payment_intent": "pi_1", "customer_details": fields{"email": "jane@example.com"},
			})
			s.deliver(paid, refunded("pi_1", customerID, "jane"), payment("pi_1", customerID, "jane"), session)
			if customerID != nil {
				s.deliver(customer("cus_j", "jane", "user_1"), payment("pi_missed", "cus_j", "jane"))
			}
			if left := traces(t, s.Name, "jane"); len(left) > 0 || len(s.mailbox.Emails()) != emails {
				t.Errorf("late events brought the name back to %v, and sent %d emails", left, len(s.mailbox.Emails())-emails)
			}
			late := s.receiver.Calls()[calls:]
			if len(late) < 2 || slices.ContainsFunc(late, func(c local.Call) bool { return bytes.Contains(c.Body, []byte("jane")) }) {
				t.Errorf("the receiver got %s", late)
			}
			if after := must(s.Table.Record(t.Context(), "payment", "pi_1")); gjson.GetBytes(after.Data, "amount_refunded").Int() != 500 {
				t.Errorf("the late refund was not booked: %s", after.Data)
			}

			s.deliver(payment("pi_new", customerID, "jane", fields{"created": time.Now().Add(time.Minute).Unix()}))
			if got := s.mailbox.Emails()[emails:]; len(got) != 1 || got[0].To != "jane@example.com" {
				t.Errorf("a buyer who returns got %+v", got)
			}
		})
	}
}

func TestAHandlerThatIsRunningDuringAForgetStoresNothingPersonal(t *testing.T) {
	t.Parallel()
	running, erased := make(chan struct{}), make(chan struct{})
	var first sync.Once
	s := newShop(t, func(m *worker.Mux) {
		m.Handle("stripe:payment_intent.processing", func(context.Context, event.Event, *worker.Tx) error {
			first.Do(func() { close(running); <-erased })
			return nil
		})
	})
	s.deliver(payment("pi_1", "cus_j", "jane"))
	plan := must(s.PlanForget(t.Context(), "cus_j"))
	go func() {
		defer close(erased)
		<-running
		if err := s.Forget(t.Context(), plan); err != nil {
			t.Error(err)
		}
	}()
	slow := payment("pi_2", "cus_j", "jane")
	slow.Type = "payment_intent.processing"
	s.deliver(slow)
	if left := traces(t, s.Name, "jane"); len(left) > 0 {
		t.Errorf("the name is in %v", left)
	}
}

func TestForgetWaitsForFailedEventsAndOpenEffects(t *testing.T) {
	t.Parallel()
	s := newShop(t, func(m *worker.Mux) {
		m.Handle("timer:remind", func(context.Context, event.Event, *worker.Tx) error { return nil })
		m.Handle("stripe:payment_intent.succeeded", func(_ context.Context, _ event.Event, tx *worker.Tx) error {
			tx.After(time.Hour, "remind", "jane")
			return nil
		})
	})
	s.deliver(payment("pi_1", "cus_j", "jane"))
	s.broken.Store(true)
	failed := refunded("pi_1", "cus_j", "jane")
	s.deliver(failed)

	before, plan := traces(t, s.Name, "jane"), must(s.PlanForget(t.Context(), "cus_j"))
	if err := s.forget("cus_j"); !errors.Is(err, customers.ErrObstacles) || len(plan.Obstacles) != 2 || !slices.Equal(traces(t, s.Name, "jane"), before) {
		t.Fatalf("forget gave %v, with %q in the way", err, plan.Obstacles)
	}
	_, _, eventErr := ops.Take(s.ops.DismissEvents(t.Context(), ops.EventChoice{Names: []string{failed.Key()}}), 0)
	_, _, timerErr := ops.Take(s.ops.DismissEffects(t.Context(), ops.EffectChoice{Filter: ops.EffectFilter{States: []string{"scheduled"}}}), 0)
	if err := errors.Join(eventErr, timerErr, s.forget("cus_j")); err != nil {
		t.Fatal(err)
	}
	if left := traces(t, s.Name, "jane"); len(left) > 0 {
		t.Errorf("the name is still in %v", left)
	}
}

func TestAForgetThatIsCutOffAnywhereCanBeRepeated(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	for allowed, finished := int64(0), false; !finished; allowed += 2 {
		name := "jane" + string(rune('a'+allowed/2))
		s.deliver(payment("pi_"+name[4:], "cus_"+name[4:], name), refunded("pi_"+name[4:], "cus_"+name[4:], name))
		ctx, cancel := context.WithCancel(t.Context())
		var writes atomic.Int64
		s.Intercept(func(c awstest.Call) awstest.Reply {
			if c.Op == "TransactWriteItems" && ctx.Err() == nil && writes.Add(1) > allowed {
				cancel()
				return awstest.Lost
			}
			return c.Forward()
		})
		plan := must(s.PlanForget(ctx, name+"@example.com"))
		plan.Settle = 0
		finished = s.Forget(ctx, plan) == nil
		cancel()
		if err := s.forget(name + "@example.com"); err != nil && !errors.Is(err, ops.ErrNotFound) {
			t.Fatal(err)
		}
		if left := traces(t, s.Name, name); len(left) > 0 {
			t.Fatalf("after a cut at write %d, the name is still in %v", allowed, left)
		}
	}
}

func TestForgettingAnOwnerSparesSomeoneElseWhoBoughtForThem(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.deliver(customer("cus_j", "jane", "user_1"), customer("cus_o", "otto", "user_2"),
		payment("pi_gift", "cus_o", "otto", fields{"metadata": fields{"credits": "100", "credits_for": "user_1"}}))
	before := traces(t, s.Name, "otto")
	if p := s.show("user_1"); len(p.Purchases) != 1 {
		t.Errorf("the owner does not lead to the gift: %+v", p)
	}
	if err := s.forget("user_1"); err != nil {
		t.Fatal(err)
	}
	if jane, otto := traces(t, s.Name, "jane"), traces(t, s.Name, "otto"); len(jane) > 0 || !slices.Equal(otto, before) {
		t.Errorf("the owner is still in %v, and the giver went from %v to %v", jane, before, otto)
	}
}

func TestForgetErasesTheDatabaseAndRefusesToLeaveItOut(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	db := must(postgres.Open(local.AWS(), postgres.Config{URL: url}))
	defer db.Close()
	if err := db.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	s := newShop(t, postgres.Register(postgres.Config{URL: url}))
	s.deliver(customer("cus_j", "jane", "user_1"), payment("pi_1", "cus_j", "jane"))
	conn := must(pgx.Connect(t.Context(), url))
	defer conn.Close(t.Context())
	rowsWithName := func() (n int) {
		err := conn.QueryRow(t.Context(), `SELECT count(*) FROM (SELECT p::text FROM hookonce.payments p UNION ALL SELECT c::text FROM hookonce.customers c
			UNION ALL SELECT f::text FROM hookonce.facts f) AS rows(text) WHERE text LIKE '%jane%'`).Scan(&n)
		return must(n, err)
	}

	if err := s.forget("cus_j"); err == nil || rowsWithName() < 3 {
		t.Fatalf("without the database, forget gave %v and left %d rows", err, rowsWithName())
	}
	plan := must(s.PlanForget(t.Context(), "cus_j"))
	plan.Database, plan.Settle = db, 0
	if err := s.Forget(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	s.deliver(refunded("pi_1", "cus_j", "jane"))
	if err := db.Sync(t.Context(), s.Name, nil); err != nil || rowsWithName() > 0 {
		t.Errorf("%d rows have the name: %v", rowsWithName(), err)
	}
}
