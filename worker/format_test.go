package worker_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker"
)

// formatEvent is laid out like Stripe's, so that its packed form leans on the dictionary.
func formatEvent(id string) []byte {
	return fmt.Appendf(nil, `{
  "id": %q,
  "object": "event",
  "api_version": "2025-08-27.basil",
  "created": 1798800000,
  "data": {
    "object": {
      "id": "pi_1",
      "object": "payment_intent",
      "amount": 2000,
      "amount_capturable": 0
    }
  },
  "type": "payment_intent.succeeded"
}`, id)
}

// testdata/format1 is what a worker left in its table and on its queue when it stopped just after
// a commit. It is never regenerated: a new format gets a new folder.
func TestDataOfFormat1StillOpens(t *testing.T) {
	r := newRig(t)
	for item := range bytes.Lines(must(os.ReadFile("testdata/format1/items.jsonl"))) {
		req := must(http.NewRequest(http.MethodPost, *r.AWS.BaseEndpoint, bytes.NewReader(fmt.Appendf(nil, `{"TableName":%q,"Item":%s}`, r.Name, item))))
		req.Header.Set("X-Amz-Target", "DynamoDB_20120810.PutItem")
		req.Header.Set("Content-Type", "application/x-amz-json-1.0")
		if resp, err := http.DefaultClient.Do(req); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("put %s: %v", item, err)
		}
	}
	r.sendRaw(queue.Events, string(must(os.ReadFile("testdata/format1/message.json"))))
	r.post(formatEvent("evt_stored"))
	topic := must(sns.NewFromConfig(r.AWS).CreateTopic(t.Context(), &sns.CreateTopicInput{Name: new("orders")}))

	r.start(func(ctx context.Context, e event.Event, tx *worker.Tx) error {
		if tx.Once("first") || !bytes.Equal(e.Body, formatEvent("evt_queued")) {
			t.Errorf("the key was free, or the event is %s", e.Body)
		}
		return sell(ctx, e, tx)
	})
	r.settle()

	stored := must(r.Table.Event(t.Context(), "stripe:evt_stored"))
	if r.sales() != 2 || len(r.mailbox.Emails()) != 2 || r.effects(table.Sent) != 4 || !bytes.Equal(stored.Body, formatEvent("evt_stored")) {
		t.Errorf("%d sales, %d emails, %d effects sent, and the payload %s", r.sales(), len(r.mailbox.Emails()), r.effects(table.Sent), stored.Body)
	}
	again := delivery.Destination{Address: *topic.TopicArn}.Number(nil, stored.Key(), "shop:sold")
	if must(r.Table.Effect(t.Context(), again.ID)) == nil {
		t.Error("idempotency keys have changed")
	}
}
