package worker_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

// step is one AWS call in an event's life, told from the others by what its request or reply holds.
type step struct {
	name, op string
	request  []string
	reply    string
}

var life = []step{
	{name: "enqueue", op: "SendMessageBatch"},
	{name: "receive", op: "ReceiveMessage", request: []string{"-events"}, reply: "ReceiptHandle"},
	{name: "read the claim", op: "BatchGetItem", request: []string{"claim#"}},
	{name: "read the record", op: "BatchGetItem", request: []string{"record#"}},
	{name: "commit", op: "TransactWriteItems"},
	{name: "delete", op: "DeleteMessageBatch"},
	{name: "lease the email", op: "PutItem", request: []string{"mailto:", `"doubt"`}},
	{name: "mark the email sent", op: "BatchWriteItem", request: []string{"mailto:", `"sent"`}},
	{name: "mark the order sent", op: "BatchWriteItem", request: []string{"shop:sold", `"sent"`}},
	{name: "sweep", op: "Query"},
}

func (s step) is(c awstest.Call) bool {
	for _, text := range s.request {
		if !bytes.Contains(c.Body, []byte(text)) {
			return false
		}
	}
	return c.Op == s.op
}

// Each call fails in turn: before it takes effect or after, and in a way that the SDK retries by
// itself or in one that it hands to the product.
func TestThePromisesHoldWhicheverCallFails(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	for _, s := range life {
		for _, when := range []string{"before", "after"} {
			for how, fault := range map[string]awstest.Reply{"lost": awstest.Lost, "refused": awstest.Error(400, "Unexpected")} {
				cases.Go(func() {
					t.Run(fmt.Sprint(s.name, "/", when, "/", how), func(t *testing.T) { failOnce(t, s, when == "after", fault) })
				})
			}
		}
	}
	cases.Wait()
}

func failOnce(t *testing.T, s step, afterEffect bool, fault awstest.Reply) {
	r := newSerialRig(t)
	r.cfg.Visibility, r.cfg.RetryBase = 4*time.Second, time.Second
	var failed atomic.Bool
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if !s.is(c) {
			return c.Forward()
		}
		if !afterEffect && !failed.Swap(true) {
			return fault
		}
		if reply := c.Forward(); !bytes.Contains(reply.Body, []byte(s.reply)) || failed.Swap(true) {
			return reply
		}
		return fault
	})
	stop := r.start(sell)

	// Like Stripe, the sender gives up only on a 200, so an ack without the message would lose the event.
	body := stripeEvent("evt_1")
	awstest.Eventually(t, "the event is acked", func() bool { return r.tryPost(body) == http.StatusOK })
	r.settle()
	r.wantSold(1)

	// Neither a repeat nor the same bytes through the inbox may count as Stripe's event again.
	r.post(body)
	r.settle()
	r.wantSold(1)
	id := r.sendRaw(queue.Inbox, string(body))
	r.settle()
	stop()
	if claim := r.claim(event.SQS + ":" + id); claim == nil || claim.Type != "message" || r.claim("stripe:evt_1").State != table.Applied {
		t.Errorf("the copy through the inbox is claimed as %+v", claim)
	}
	if !failed.Load() {
		t.Error("the call was never made, so nothing was tested")
	}
}

func TestTheFaultsCoverEveryCallOfAnEventsLife(t *testing.T) {
	r := newRig(t)
	stop := r.start(sell)
	r.Intercept(func(c awstest.Call) awstest.Reply {
		startUp := c.Op == "DescribeTable" || strings.HasPrefix(c.Op, "GetQueue") || bytes.Contains(c.Body, []byte("worker#"))
		if !startUp && c.Op != "ReceiveMessage" && !slices.ContainsFunc(life, func(s step) bool { return s.is(c) }) {
			t.Errorf("no step covers this %s: %.200s", c.Op, c.Body)
		}
		return c.Forward()
	})
	r.post(stripeEvent("evt_1"))
	r.settle()
	stop()
	r.wantSold(1)
}
