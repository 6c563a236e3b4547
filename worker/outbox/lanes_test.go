package outbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

// pickyShop answers the body "bad" with a status, and takes any other.
func pickyShop(t *testing.T, status int) (url string, good, bad *atomic.Int32) {
	t.Helper()
	good, bad = new(atomic.Int32), new(atomic.Int32)
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if string(must(io.ReadAll(req.Body))) == "bad" {
			bad.Add(1)
			w.WriteHeader(status)
		} else {
			good.Add(1)
		}
	}))
	t.Cleanup(shop.Close)
	return shop.URL, good, bad
}

// A failing lane makes one attempt a second, so in the order of their arrival the good orders would take minutes.
func TestGoodOrdersPassAnyNumberOfBadOnes(t *testing.T) {
	t.Parallel()
	for _, status := range []int{422, 500, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			shop, good, bad := pickyShop(t, status)
			r := newRig(t, Config{}, slowRetries)
			r.Start(r.storeAll(r.orders(400, "bad", shop)))
			awstest.Eventually(t, "the bad orders have been noticed", func() bool { return bad.Load() > 32 })
			r.Start(r.storeAll(r.orders(5, "good", shop)))
			awstest.Eventually(t, "the good orders have arrived", func() bool { return good.Load() == 5 })
		})
	}
}

func TestAnEffectThatAnOperatorWakesGoesBeforeOverdueRetries(t *testing.T) {
	t.Parallel()
	shop, good, _ := pickyShop(t, 500)
	r := newRig(t, Config{}, slowRetries)
	r.storeAll(r.orders(1100, "bad", shop), due, func(e *table.Effect) { e.Failures, e.Due = 1, e.Due.Add(-time.Hour) })
	woken := r.store(r.orders(1, "good", shop)[0], due, func(e *table.Effect) { e.State = table.Dead })
	r.run()
	must(0, r.change(woken, delivery.Retry{Due: time.Now()}.Reopen))
	awstest.Eventually(t, "the woken order has arrived", func() bool { return good.Load() == 1 })
}

func TestTheMostOverdueRetriesGoFirstWhateverTheirShard(t *testing.T) {
	t.Parallel()
	// The shop answers nothing until the lane is full, so its first 64 calls are those that began first.
	var calls, overdue atomic.Int32
	full := make(chan struct{})
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		n := calls.Add(1)
		if n <= 64 && string(must(io.ReadAll(req.Body))) == "overdue" {
			overdue.Add(1)
		}
		if n == 64 {
			close(full)
		}
		<-full
		w.WriteHeader(http.StatusUnprocessableEntity)
	}))
	defer shop.Close()
	r := newRig(t, Config{}, slowRetries)
	r.storeAll(r.orders(400, "recent", shop.URL), due, func(e *table.Effect) { e.Failures = 1 })
	r.storeAll(r.orders(12, "overdue", shop.URL), due, func(e *table.Effect) { e.Failures, e.Due = 1, e.Due.Add(-24*time.Hour) })
	if r.sweepAll(); overdue.Load() != 12 || calls.Load() != 412 {
		t.Errorf("%d of the 12 most overdue were among the first, of %d calls", overdue.Load(), calls.Load())
	}
}

func TestATargetThatIsDownIsSparedAndHidesNoOther(t *testing.T) {
	t.Parallel()
	down, _, probes := pickyShop(t, 503)
	healthy := local.NewReceiver(nil)
	defer healthy.Close()
	r := newRig(t, Config{}, slowRetries)
	r.storeAll(r.orders(1200, "bad", down), due) // more than one sweep looks at
	for i := range 8 {
		r.store(r.forward(paid, fmt.Sprint(healthy.URL, "/", i)), due)
	}
	began := time.Now()
	r.run()
	awstest.Eventually(t, "the other targets are served", func() bool { return len(healthy.Calls()) == 8 && probes.Load() >= 16 })
	time.Sleep(time.Second)
	if got, allowed := probes.Load(), 16+64+int32(time.Since(began).Seconds())+1; got > allowed {
		t.Errorf("the target that is down got %d calls, want at most %d", got, allowed)
	}
}

func TestAnOperatorsWordHoldsOrIsRefused(t *testing.T) {
	t.Parallel()
	shop, good, _ := pickyShop(t, 0)
	r := newRig(t, Config{}, func(c *delivery.Config) { c.Lease = 2 * time.Second })
	order := r.store(r.orders(1, "good", shop)[0])
	elsewhere := must(r.routes.Named("http://127.0.0.1:1/"))
	for _, word := range []func(table.Effect) (table.Effect, error){delivery.Dismiss, delivery.Retry{To: &elsewhere}.Reopen} {
		if _, err := word(order); !errors.Is(err, delivery.ErrHeld) {
			t.Errorf("within the commit's lease, got %v", err)
		}
	}

	// The committer was slow, and comes to the order only after it has been dismissed.
	awstest.Eventually(t, "the dismissal is accepted", func() bool { return r.change(order, delivery.Dismiss) == nil })
	r.Start([]table.Effect{order})
	r.Drain(t.Context())
	if r.wantState(order, table.Dismissed); good.Load() != 0 {
		t.Error("the dismissed order was delivered")
	}
}

func TestSentSharesACallOnlyWhileOverHalfTheLeaseIsLeft(t *testing.T) {
	t.Parallel()
	shop, _, _ := pickyShop(t, 0)
	r := newRig(t, Config{})
	var single, shared atomic.Int32
	r.Intercept(func(c awstest.Call) awstest.Reply {
		switch c.Op {
		case "PutItem":
			single.Add(1)
		case "BatchWriteItem":
			shared.Add(1)
		}
		return c.Forward()
	})
	r.Start(r.storeAll(r.orders(50, "good", shop)))
	r.Drain(t.Context())
	if r.sent() != 50 || single.Load() != 0 {
		t.Errorf("%d sent, with %d single writes", r.sent(), single.Load())
	}

	// No renewal gets through, so the call is cut off with the lease, and nothing is written without a condition.
	shared.Store(0)
	r = r.restarted(Config{}, slowRetries, func(c *delivery.Config) { c.Lease = 2 * time.Second })
	var answered atomic.Bool
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		time.Sleep(1200 * time.Millisecond)
		answered.Store(true)
	}))
	defer slow.Close()
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "PutItem" && containsText(c.Body, `"held"`) {
			return awstest.Error(400, "Unexpected")
		} else if c.Op == "BatchWriteItem" {
			shared.Add(1)
		}
		return c.Forward()
	})
	late := r.store(r.forward(paid, slow.URL))
	r.Start([]table.Effect{late})
	awstest.Eventually(t, "the target has answered", answered.Load)
	awstest.Eventually(t, "the outcome is stored", func() bool { return r.read(late).Attempts > 0 })
	if shared.Load() != 0 {
		t.Error("the outcome was written without a condition late in the lease")
	}
}

func TestAHistoryOutlastsRetriesAndStaysBounded(t *testing.T) {
	t.Parallel()
	shop, _, _ := pickyShop(t, 410)
	r := newRig(t, Config{})
	e := r.try(r.orders(1, "bad", shop)[0])
	for range 10 {
		must(0, r.change(e, delivery.Retry{Due: time.Now()}.Reopen))
		r.sweepAll()
	}
	e = r.read(e)
	acts := len(slices.DeleteFunc(slices.Clone(e.History), func(n table.Note) bool { return !n.Operator }))
	if e.Attempts != 11 || acts != 10 || len(e.History) != 18 || e.History[17].What != table.Dead {
		t.Errorf("%d attempts, and the history %+v", e.Attempts, e.History)
	}
}

// careless says nothing about its target, or about its error.
type careless struct{ sends *atomic.Int32 }

func (careless) Target(string) (Target, bool) { return Target{}, true }

func (s careless) Send(context.Context, Message) error {
	s.sends.Add(1)
	return errors.New("no reply")
}

func TestASenderThatSaysNothingNeverSendsTwice(t *testing.T) {
	t.Parallel()
	sender := careless{new(atomic.Int32)}
	routes := must(delivery.Adapt([]Sender{sender}).ParseRoutes("*=printer:1"))
	r := newRig(t, Config{}, func(c *delivery.Config) { c.Routes = routes })
	e := r.try(routes.Forward(pack.Seal(paid))[0])
	r.sweepAll()
	if r.wantState(e, table.Uncertain); sender.sends.Load() != 1 {
		t.Errorf("it was sent %d times", sender.sends.Load())
	}
}

func TestACallThatADrainInterruptsStaysUntried(t *testing.T) {
	t.Parallel()
	draining, halt := context.WithCancel(t.Context())
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		halt()
		<-req.Context().Done()
	}))
	defer hanging.Close()
	r := newRig(t, Config{})
	e := r.store(r.forward(paid, hanging.URL))
	r.Start([]table.Effect{e})
	r.Drain(draining)
	if e = r.read(e); e.State != table.Pending || e.Failures != 0 || e.Held() {
		t.Errorf("the effect is %+v", e)
	}
}
