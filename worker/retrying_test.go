package worker_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
)

func TestAnOutageDoesNotUseUpTheHandlersHour(t *testing.T) {
	r := newRig(t)
	// The handler failed once, and then DynamoDB was away for a day.
	e := must(event.FromStripe(stripeEvent("evt_1")))
	claim := table.Claim{Key: e.Key(), State: table.Retrying, Attempt: "a", Failures: 1, Time: e.Time, Claimed: time.Now().Add(-24 * time.Hour)}
	must(0, r.Table.Commit(t.Context(), []table.Write{r.Table.PutClaim(claim, "")}))
	r.post(e.Body)
	batch := r.invocation(r.Name + "-events")
	batch.Records[0].Attributes = map[string]string{"ApproximateFirstReceiveTimestamp": "1"}

	must(r.worker(func(context.Context, event.Event, *worker.Tx) error { return errors.New("not yet") }).HandleSQS(t.Context(), batch))
	if got := r.claim(e.Key()); got.State != table.Retrying || got.Failures != 2 || got.Error != "not yet" {
		t.Errorf("the claim is %+v", got)
	}
}

func TestWaitingForTheTableIsNotTheHandlersTime(t *testing.T) {
	r := newSerialRig(t)
	worker.SetHandlerTimeout(t, 500*time.Millisecond)
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "BatchGetItem" && strings.Contains(string(c.Body), "record#") {
			time.Sleep(time.Second)
		}
		return c.Forward()
	})
	if err := r.worker(sell).Apply(t.Context(), must(event.FromStripe(stripeEvent("evt_1")))); err != nil {
		t.Error(err)
	}
	hang := func(ctx context.Context, _ event.Event, _ *worker.Tx) error { <-ctx.Done(); return nil }
	if err := r.worker(hang).Apply(t.Context(), must(event.FromStripe(stripeEvent("evt_2")))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a handler that hangs gives %v", err)
	}
}

func TestAPayloadThatIsHeldAnewIsNotReleasedByAnEarlierDecision(t *testing.T) {
	r := newRig(t)
	e := must(event.FromStripe(stripeEvent("evt_1")))
	claim := table.Claim{Key: e.Key(), State: table.Applied, Attempt: "a"}
	hold := func() table.Write { return must(r.Table.PutPayload(pack.Seal(e), claim, true)) }
	must(0, r.Table.Commit(t.Context(), []table.Write{r.Table.PutClaim(claim, ""), hold()}))

	var replayed atomic.Bool
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "UpdateItem" && !replayed.Swap(true) {
			must(0, r.Table.Commit(t.Context(), []table.Write{hold()}))
		}
		return c.Forward()
	})
	releaser := table.New(r.AWS, r.Name)
	if must(0, releaser.ReleasePayload(t.Context(), e.Key())); !replayed.Load() || r.expires("payload#"+e.Key()) {
		t.Error("the payload expires although a replay holds it")
	}
	if must(0, releaser.ReleasePayload(t.Context(), e.Key())); !r.expires("payload#" + e.Key()) {
		t.Error("a payload that nothing needs is kept")
	}
}
