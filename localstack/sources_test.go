package localstack

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/tidwall/gjson"
)

// fromEventBridge queues a payment as the module's rule does. The emulators do not carry events between them.
func (sh *shop) fromEventBridge(t *testing.T, p payment) {
	t.Helper()
	(&senders{t: t}).aws("sqs", "send-message", "--queue-url", sh.queueURL("stripe"), "--message-body", fmt.Sprintf(
		`{"version":"0","id":%q,"detail-type":"payment_intent.succeeded","source":%q,"account":%q,"time":"2027-01-04T10:00:00Z","region":%q,"resources":[],"detail":%s}`,
		rand.Text(), partnerSource, account, region, p.body))
}

// upload sends the user's own queue two messages with one key, and returns the key of their event.
func (sh *shop) upload(t *testing.T) string {
	t.Helper()
	id := rand.Text()
	entry := `{"Id":"%d","MessageBody":"try %[1]d","MessageAttributes":{"upload-id":{"DataType":"String","StringValue":%[2]q}}}`
	(&senders{t: t}).aws("sqs", "send-message-batch", "--queue-url", sh.queueURL("uploads"), "--entries", "["+fmt.Sprintf(entry, 1, id)+","+fmt.Sprintf(entry, 2, id)+"]")
	return "uploads:" + id
}

func TestContainerReadsEventBridgeAndTheUsersQueue(t *testing.T) {
	sh := newShop(t, deployed(t))
	worker := sh.startContainer(t, "worker")
	paid := newPayment()
	sh.fromEventBridge(t, paid)
	sh.fromEventBridge(t, paid)

	checkOutcomes(t, worker.process, sh.upload(t), "duplicate", "unhandled")
	checkOutcomes(t, worker.process, paid.key, "applied", "duplicate")
	sh.awaitIdle(t)
	checkCount(t, "orders", sh.calls(paid.id), 1)
}

func (l lambdas) takesEventBridge(t *testing.T) {
	paid := newPayment()
	l.fromEventBridge(t, paid)
	l.work(t, "stripe", 1)
	l.checkBooked(t, paid)
	l.deliver(t, paid, false)
	l.work(t, "events", 1)

	checkOutcomes(t, l.worker.process, paid.key, "applied", "duplicate")
	checkCount(t, "orders", l.calls(paid.id), 1)
}

func (l lambdas) takesThinEvents(t *testing.T) {
	paid := newPayment()
	l.deliver(t, payment{body: l.stripe.Thin(l.atStripe(t, paid))}, false)
	l.work(t, "events", 1)
	l.work(t, "events", 1) // the twin
	l.checkBooked(t, paid)
	checkCount(t, "orders", l.calls(paid.id), 1)
}

func (l lambdas) takesProviders(t *testing.T) {
	id, body := rand.Text(), []byte(`{"ref":"refs/heads/main"}`)
	mac := hmac.New(sha256.New, []byte(sourceSecret))
	mac.Write(body)
	header := http.Header{
		"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}, "X-Github-Delivery": {id}, "X-Github-Event": {"push"},
		"Content-Type": {"application/json"},
	}
	for range 2 {
		checkCount(t, "status", l.door.post(t, "/in/code", header, body, false), http.StatusOK)
	}
	l.work(t, "events", 2)
	checkOutcomes(t, l.worker.process, "code:"+id, "duplicate", "unhandled")
}

func (l lambdas) takesOwnQueue(t *testing.T) {
	key := l.upload(t)
	l.work(t, "uploads", 2)
	checkOutcomes(t, l.worker.process, key, "duplicate", "unhandled")
}

// takesReports publishes a bounce as SES does, for an email that the worker has sent.
func (l lambdas) takesReports(t *testing.T) {
	calls := l.worker.aws.all()
	sent := gjson.ParseBytes(calls[slices.IndexFunc(calls, func(c call) bool { return c.Op == "SendEmail" })].Body)
	if set := sent.Get("ConfigurationSetName").Str; set != stackName+"-"+region {
		t.Errorf("the email names the configuration set %q", set)
	}
	id := sent.Get(`EmailTags.#(Name=="hookonce-effect").Value`).Str
	for _, message := range []string{
		"Successfully validated SNS topic for Amazon SES event publishing.",
		fmt.Sprintf(`{"eventType":"Bounce","mail":{"messageId":"1","timestamp":"2027-01-04T10:00:00Z","tags":{"hookonce-effect":[%q]}},
			"bounce":{"bounceType":"Permanent","bounceSubType":"General","feedbackId":"2"}}`, id),
	} {
		try(l.sns.Publish(t.Context(), &sns.PublishInput{
			TopicArn: aws.String(fmt.Sprintf("arn:aws:sns:%s:%s:%s-ses-%[1]s", region, account, stackName)), Message: &message,
		})).must(t)
	}
	l.work(t, "ses", 2)

	if shown := l.operate(t, "effects", "show", id); !strings.Contains(strings.ToLower(shown), "bounce") {
		t.Errorf("the bounce is not shown:\n%s", shown)
	}
	checkCount(t, "dead letters", l.status(t, "dead_letters"), 0)
}
