package localstack

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/tidwall/gjson"
)

func TestDoctorFindsTheStackSound(t *testing.T) {
	findings := newShop(t, deployed(t)).operate(t, "doctor", "--json")
	for _, name := range []string{"table", "expiry", "table writes", "events queue", "inbox dead letters"} {
		if gjson.Get(findings, `..#(check=="`+name+`").result`).Str != "ok" {
			t.Errorf("doctor did not find %q ok:\n%s", name, findings)
		}
	}
}

func TestOperatorMendsARefusedCall(t *testing.T) {
	sh := newShop(t, deployed(t))
	worker := sh.startContainer(t, "worker")
	sh.refusal.Store(http.StatusGone)
	message := large()
	key := "sqs:" + sh.send(t, "inbox", message)
	effect := func(field string) string {
		return gjson.Get(sh.operate(t, "effects", "list", "--target", sh.url, "--json"), field).Str
	}
	eventually(t, "the call is dead", func() bool { return effect("state") == "dead" })
	sh.refusal.Store(0)

	id := effect("id")
	sh.operate(t, "effects", "dismiss", id)
	if state := effect("state"); state != "dismissed" {
		t.Errorf("after dismiss the call is %s", state)
	}

	sh.operate(t, "effects", "retry", id)
	sh.awaitIdle(t)
	checkCount(t, "calls after effects retry", sh.calls(message), 1)

	sh.operate(t, "events", "retry", key)
	checkOutcomes(t, worker.process, key, "unhandled", "unhandled")
	sh.awaitIdle(t)
	checkCount(t, "calls after events retry", sh.calls(message), 1)

	sh.operate(t, "events", "replay", key, "--routes", "sqs:*="+sh.url)
	sh.awaitIdle(t)
	checkCount(t, "calls after events replay", sh.calls(message), 2)
}

func TestDeadLettersAreRedrivenUnderTheirKeys(t *testing.T) {
	sh := newShop(t, deployed(t))
	paid := newPayment()
	paid.post(t, sh.startContainer(t, "ingest"))
	id := sh.send(t, "inbox", rand.Text())
	for _, queue := range []string{"events", "inbox"} {
		checkCount(t, "receives before "+queue+" dead-letters", sh.exhaust(t, queue), 400)
	}

	checkCount(t, "dead letters", sh.status(t, "dead_letters"), 2)
	if listed := sh.operate(t, "dlq", "list", "--json"); !strings.Contains(listed, paid.key) || !strings.Contains(listed, id) {
		t.Errorf("dlq list printed %s", listed)
	}
	worker := sh.startContainer(t, "worker")
	// The listing hides them for a moment.
	eventually(t, "the dead letters are redriven", func() bool {
		sh.operate(t, "dlq", "redrive")
		return sh.status(t, "dead_letters") == 0
	})

	checkOutcomes(t, worker.process, paid.key, "applied")
	checkOutcomes(t, worker.process, "sqs:"+id, "unhandled")
	sh.awaitIdle(t)
	sh.checkBooked(t, paid)
	checkCount(t, "orders", sh.calls(paid.id), 1)
}

// exhaust receives and releases a queue's only message, as failing workers would, until SQS takes it away.
func (sh *shop) exhaust(t *testing.T, queue string) (receives int) {
	t.Helper()
	url := sh.Module.Queues[queue].URL
	for ; receives < 1000; receives++ {
		out := try(sh.sqs.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &url, WaitTimeSeconds: 1})).must(t)
		if len(out.Messages) == 0 {
			break
		}
		try(sh.sqs.ChangeMessageVisibility(t.Context(), &sqs.ChangeMessageVisibilityInput{QueueUrl: &url, ReceiptHandle: out.Messages[0].ReceiptHandle})).must(t)
	}
	return receives
}
