package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
)

// shipping starts the task "ship" for each of Stripe's events, and keeps each outcome that matches the pattern as a record.
func shipping(run worker.TaskFunc, pattern string, options ...worker.TaskOption) func(*worker.Mux) {
	return func(m *worker.Mux) {
		m.Emits("shop:sold")
		m.Task("ship", run, options...)
		m.Handle("stripe:*", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			tx.Start("ship", e.ID)
			return nil
		})
		m.Handle(pattern, keepOutcome)
	}
}

func keepOutcome(_ context.Context, e event.Event, tx *worker.Tx) error {
	tx.Put("outcome", e.ID, map[string]any{"type": e.Type, "body": string(e.Content()), "backfill": e.Backfill})
	return nil
}

// kept returns the outcomes, each as its type and its body.
func (r *rig) kept() (outcomes []string) {
	for record, err := range r.Table.Records(r.t.Context(), "outcome") {
		must(0, err)
		outcomes = append(outcomes, gjson.GetBytes(record.Data, "type").Str+" "+gjson.GetBytes(record.Data, "body").Str)
	}
	return outcomes
}

func (r *rig) wantOutcome(want string) {
	r.t.Helper()
	awstest.Eventually(r.t, "the outcome is handled", func() bool { return len(r.kept()) > 0 })
	r.settle()
	if got := r.kept(); len(got) != 1 || !strings.Contains(got[0], want) {
		r.t.Errorf("the outcomes are %q, want one with %s", got, want)
	}
}

func (r *rig) onlyEffect(key string) table.Effect {
	r.t.Helper()
	awstest.Eventually(r.t, "the event is claimed", func() bool { return r.claim(key) != nil })
	return *must(r.Table.Effect(r.t.Context(), r.claim(key).Effects[0]))
}

func TestHowATaskEnds(t *testing.T) {
	var keys sync.Map
	for name, c := range map[string]struct {
		run         worker.TaskFunc
		want, state string
	}{
		"after a panic and an error": {func(_ context.Context, task worker.Task) (any, error) {
			runs, _ := keys.LoadOrStore(task.Key, new(atomic.Int32))
			switch runs.(*atomic.Int32).Add(1) {
			case 1:
				panic("not yet")
			case 2:
				return nil, errors.New("not yet")
			}
			return "parcel_1", nil
		}, `ship.done {"input":"evt_1","result":"parcel_1"}`, table.Sent},
		"refused": {func(context.Context, worker.Task) (any, error) { return nil, worker.Permanent(errors.New("sold out")) },
			`ship.failed {"error":"sold out","input":"evt_1","uncertain":false}`, table.Failed},
		"given up": {func(context.Context, worker.Task) (any, error) { return nil, errors.New("no reply") },
			`"error":"no reply","input":"evt_1","uncertain":true`, table.Failed},
		"hanging": {func(ctx context.Context, _ worker.Task) (any, error) { <-ctx.Done(); return nil, ctx.Err() },
			`deadline exceeded","input":"evt_1","uncertain":true`, table.Failed},
		"result too large": {func(context.Context, worker.Task) (any, error) { return strings.Repeat("x", 200_000), nil },
			`the limit is 128 KiB","input":"evt_1","uncertain":true`, table.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			giveUp := time.Second
			if c.state == table.Sent {
				giveUp = time.Hour
			}
			r.startWith(shipping(c.run, "task:ship.*", worker.GiveUpAfter(giveUp), worker.Timeout(2*time.Second)))
			r.post(stripeEvent("evt_1"), stripeEvent("evt_1"))
			r.wantOutcome(c.want)
			task := r.onlyEffect("stripe:evt_1")
			if _, err := (delivery.Retry{Again: true}).Reopen(task); task.State != c.state || err == nil {
				t.Errorf("the task is %s, and a retry gives %v", task.State, err)
			}
		})
	}
}

func TestATaskRunsNoMoreOnceItsOutcomeIsStored(t *testing.T) {
	r := newRig(t)
	var runs, refusals atomic.Int32
	r.post(stripeEvent("evt_1"))
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if reply := c.Forward(); c.Op != "SendMessageBatch" || refusals.Add(1) > 3 {
			return reply
		}
		return awstest.Error(400, "Unexpected") // after the outcome was queued
	})
	r.startWith(shipping(func(context.Context, worker.Task) (any, error) { return runs.Add(1), nil }, "task:ship.*"))
	if r.wantOutcome(`"result":1`); runs.Load() != 1 || refusals.Load() < 4 {
		t.Errorf("%d runs, and the outcome was queued %d times", runs.Load(), refusals.Load())
	}
}

func TestAFailedTaskThatNoHandlerTakesIsDead(t *testing.T) {
	r := newRig(t)
	r.cfg.Outbox.Routes = "*=" + r.receiver.URL
	r.startWith(shipping(func(context.Context, worker.Task) (any, error) { return nil, worker.Permanent(errors.New("sold out")) }, "task:ship.done"))
	r.post(stripeEvent("evt_1"))
	awstest.Eventually(t, "the task is dead", func() bool { return r.effects(table.Dead) == 1 })
	if r.settle(); len(r.receiver.Calls()) != 1 {
		t.Errorf("the route * got %d calls, want Stripe's event alone", len(r.receiver.Calls()))
	}
}

func TestATaskWaitsForABuildThatHasItAndFailsWhenDismissed(t *testing.T) {
	r := newRig(t)
	r.cfg.Visibility = time.Second
	ship := shipping(func(context.Context, worker.Task) (any, error) { t.Error("the dismissed task ran"); return nil, nil }, "task:ship.*")
	must(0, must(worker.New(t.Context(), r.cfg, ship)).Apply(t.Context(), must(event.FromStripe(stripeEvent("evt_1")))))
	stop := r.start(nil)
	awstest.Eventually(t, "the old build has met the task", func() bool { return r.onlyEffect("stripe:evt_1").Attempts > 1 })
	stop()
	task := r.onlyEffect("stripe:evt_1")
	if task.State != table.Pending || task.InDoubt || !task.RepeatUntil.IsZero() {
		t.Fatalf("the task is %+v", task)
	}
	must(0, r.Table.Swap(t.Context(), task.Token, must(delivery.Dismiss(task))))
	stop = r.start(nil)
	awstest.Eventually(t, "even the old build has announced the dismissal", func() bool { return r.effects(table.Dismissed) == 1 })
	stop()
	r.startWith(ship)
	if r.wantOutcome(`dismissed the task","input":"evt_1","uncertain":false`); r.effects(table.Dismissed) != 1 {
		t.Error("the task is not dismissed")
	}
}

func TestASlowKindOfTaskHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	var quick atomic.Int32
	release := make(chan struct{})
	defer close(release)
	r.startWith(shipping(func(context.Context, worker.Task) (any, error) { <-release; return nil, nil }, "task:ship.*", worker.Timeout(time.Hour)),
		func(m *worker.Mux) {
			m.Task("count.failed", func(context.Context, worker.Task) (any, error) { return quick.Add(1), nil })
			m.Handle("stripe:*", func(_ context.Context, _ event.Event, tx *worker.Tx) error { tx.Start("count.failed", nil); return nil })
		})
	r.post(distinct(80)...)
	awstest.Eventually(t, "the quick tasks have run", func() bool { return quick.Load() == 80 && r.outcomes("unhandled") == 80 })
}

func TestBackfillRunsOnlyTasksThatRead(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAt = time.Now().Add(time.Hour)
	r.startWith(shipping(func(context.Context, worker.Task) (any, error) { return "read", nil }, "task:ship.*", worker.ReadOnly()), func(m *worker.Mux) {
		m.Task("pay", func(context.Context, worker.Task) (any, error) { t.Error("history was paid for"); return nil, nil })
		m.Handle("timer:later", keepOutcome)
		again := func(_ context.Context, _ event.Event, tx *worker.Tx) error {
			tx.Start("pay", nil)
			tx.After(0, "later", nil)
			return nil
		}
		m.Handle("stripe:*", again)
		m.Handle("task:ship.done", again)
	})
	r.post(stripeEvent("evt_1"))
	if r.wantOutcome(`"result":"read"`); r.effects(table.Scheduled) != 0 || r.effects(table.Sent) != 1 {
		t.Error("a timer or a task of a backfilled event was kept")
	}
}

func TestATimerFiresOnceAndNeverEarlyAndOneNotDueCostsNothing(t *testing.T) {
	r := newRig(t)
	var fired atomic.Int64
	timers := func(m *worker.Mux) {
		m.Emits("shop:sold")
		m.Handle("stripe:*", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			if e.ID == "evt_soon" {
				tx.After(2*time.Second, "wake", "soon")
				return nil
			}
			for range 90 {
				tx.After(365*24*time.Hour, "wake", "next year")
			}
			return nil
		})
		m.Handle("timer:wake", func(ctx context.Context, e event.Event, tx *worker.Tx) error {
			fired.Store(time.Now().UnixMilli())
			return keepOutcome(ctx, e, tx)
		})
	}
	r.startWith(timers)
	r.startWith(timers)
	r.post(distinct(4)...)
	r.settle()
	r.Intercept(func(c awstest.Call) awstest.Reply {
		reply := c.Forward()
		if read := gjson.GetBytes(reply.Body, "Items.#").Int(); c.Op == "Query" && strings.Contains(string(c.Body), "scheduled") && read > 4 {
			t.Errorf("a sweep read %d timers", read)
		}
		return reply
	})
	earliest := time.Now().Add(2 * time.Second)
	r.post(stripeEvent("evt_soon"))
	if r.wantOutcome(`wake "soon"`); fired.Load() < earliest.UnixMilli() || r.effects(table.Scheduled) != 360 {
		t.Errorf("it fired %d ms early, and %d timers are left", earliest.UnixMilli()-fired.Load(), r.effects(table.Scheduled))
	}
}

func TestAFlowOfFiftyStepsCarriesNoHeaderForLambdasLoopDetection(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "worker")
	t.Setenv("_X_AMZN_TRACE_ID", "Root=1-0-0;Lineage=1:0:15")
	r := newSerialRig(t)
	r.post(stripeEvent("evt_1"))
	var others atomic.Int32
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if traced := c.Header().Get("X-Amzn-Trace-Id") != ""; traced && strings.HasPrefix(c.Op, "SendMessage") {
			t.Error("an outcome was queued with the header")
		} else if traced {
			others.Add(1)
		}
		return c.Forward()
	})
	var steps atomic.Int32
	w := must(worker.New(t.Context(), r.cfg, shipping(func(context.Context, worker.Task) (any, error) { return steps.Add(1), nil }, "task:ship.failed"),
		func(m *worker.Mux) {
			m.Handle("task:ship.done", func(_ context.Context, e event.Event, tx *worker.Tx) error {
				if gjson.GetBytes(e.Content(), "result").Int() < 50 {
					tx.Start("ship", nil)
				}
				return nil
			})
		}))
	awstest.Eventually(t, "the flow has ended", func() bool {
		must(w.HandleSQS(t.Context(), r.invocation(r.Name+"-events")))
		return r.outcomes("applied") == 51
	})
	if steps.Load() != 50 || others.Load() == 0 {
		t.Errorf("%d steps, and the SDK added the header to %d other calls", steps.Load(), others.Load())
	}
}

func TestAMistypedTaskOrTimerFailsItsEvent(t *testing.T) {
	r := newRig(t)
	for i, stage := range []func(*worker.Tx){func(tx *worker.Tx) { tx.Start("shpi", nil) }, func(tx *worker.Tx) { tx.After(0, "wkae", nil) }} {
		err := r.worker(func(_ context.Context, _ event.Event, tx *worker.Tx) error { stage(tx); return nil }).
			Apply(t.Context(), must(event.FromStripe(stripeEvent(fmt.Sprint("evt_", i)))))
		if err == nil || !strings.Contains(err.Error(), "mistyped") {
			t.Errorf("got %v", err)
		}
	}
	if err := r.worker(nil).Apply(t.Context(), event.Event{Source: event.Timer, ID: "fx_1", Type: "wake", Time: time.Now()}); err == nil {
		t.Error("a build without the timer's handler claimed its event")
	}
}
