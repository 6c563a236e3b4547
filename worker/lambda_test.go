package worker_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
)

// invocation takes the queued events as Lambda would, and says that they came from the named queue.
func (r *rig) invocation(queueName string) (batch events.SQSEvent) {
	for _, m := range must(r.queue(queue.Events).Receive(r.t.Context(), 0, time.Hour)) {
		batch.Records = append(batch.Records, events.SQSMessage{
			MessageId: m.ID, ReceiptHandle: m.Receipt, Body: m.Body, EventSourceARN: "arn:aws:sqs:us-east-1:000000000000:" + queueName,
		})
	}
	return batch
}

func TestLambdaReportsAndBacksOffOnlyTheFailedMessages(t *testing.T) {
	r := newRig(t)
	r.post(stripeEvent("evt_good"), stripeEvent("evt_bad"))
	response := must(r.worker(func(ctx context.Context, e event.Event, tx *worker.Tx) error {
		if e.ID == "evt_bad" {
			return errors.New("not yet")
		}
		return sell(ctx, e, tx)
	}).HandleSQS(t.Context(), r.invocation(r.Name+"-events")))
	r.wantSold(1)

	var again events.SQSEvent
	awstest.Eventually(t, "the failed message is back", func() bool { again = r.invocation(""); return len(again.Records) > 0 })
	if failures := response.BatchItemFailures; len(failures) != 1 || failures[0].ItemIdentifier != again.Records[0].MessageId ||
		!strings.Contains(again.Records[0].Body, "evt_bad") {
		t.Errorf("the failures are %+v", failures)
	}
}

func TestLambdaTrustsNoOtherQueueWithTheWireForm(t *testing.T) {
	r := newRig(t)
	r.post(stripeEvent("evt_1"))
	batch := r.invocation("other-" + r.Name + "-events")
	must(r.worker(nil).HandleSQS(t.Context(), batch))
	if r.claim("stripe:evt_1") != nil || r.claim("sqs:"+batch.Records[0].MessageId) == nil {
		t.Error("the message counted as Stripe's")
	}
}

func TestLambdaLeavesAHangingTargetToTheSweep(t *testing.T) {
	r := newRig(t)
	var back atomic.Bool
	var hung atomic.Int32
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if back.Load() {
			r.receiver.Config.Handler.ServeHTTP(w, req)
			return
		}
		hung.Add(1)
		_, _ = io.Copy(io.Discard, req.Body)
		<-req.Context().Done()
	}))
	defer target.Close()
	r.cfg.Outbox.Routes = "shop:*=" + target.URL
	r.cfg.Visibility = 5 * time.Second
	w := r.worker(sell)
	r.post(stripeEvent("evt_1"))
	must(w.HandleSQS(t.Context(), r.invocation(r.Name+"-events")))
	if len(r.mailbox.Emails()) != 1 || r.effects(table.Pending) != 1 {
		t.Fatalf("%d emails and %d pending effects", len(r.mailbox.Emails()), r.effects(table.Pending))
	}
	// The next batch does not wait for that target again.
	r.post(stripeEvent("evt_2"))
	must(w.HandleSQS(t.Context(), r.invocation(r.Name+"-events")))
	if len(r.mailbox.Emails()) != 2 || hung.Load() != 1 {
		t.Fatalf("%d emails, and the target was called %d times", len(r.mailbox.Emails()), hung.Load())
	}

	// Nor does the sweep's delivery depend on its counts.
	back.Store(true)
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if bytes.Contains(c.Body, []byte("effect#dead")) && len(r.receiver.Calls()) == 0 {
			return awstest.Error(400, "Unexpected")
		}
		return c.Forward()
	})
	awstest.Eventually(t, "a sweep has delivered the order", func() bool { return w.Sweep(t.Context()) == nil && r.effects(table.Pending) == 0 })
	r.wantSold(2)
	if r.log.count(`"msg":"sweep","events_failed":0,"effects_dead":0,"effects_uncertain":0`) == 0 {
		t.Error("the sweep did not log its counts")
	}
}

func TestLambdaBeginsNothingCloseToItsDeadline(t *testing.T) {
	r := newRig(t)
	r.post(stripeEvent("evt_1"))
	batch := r.invocation(r.Name + "-events")

	short, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := r.worker(sell).HandleSQS(short, batch); err == nil || !strings.Contains(err.Error(), "60 seconds") {
		t.Errorf("got %v", err)
	}

	// A handler that is still running when the last 30 seconds begin is given up.
	ending, cancel := context.WithTimeout(t.Context(), 31*time.Second)
	defer cancel()
	response := must(r.worker(func(ctx context.Context, e event.Event, tx *worker.Tx) error {
		_ = sell(ctx, e, tx)
		<-ctx.Done()
		return nil
	}).HandleSQS(ending, batch))
	if r.wantSold(0); len(response.BatchItemFailures) != 1 || r.claim("stripe:evt_1") != nil {
		t.Errorf("the failures are %+v", response.BatchItemFailures)
	}
}
