package localstack

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

// senders is a stack made by `hookonce setup`, whose queues are fed by the AWS CLI.
type senders struct {
	t    *testing.T
	name string
	env  []string

	mu     sync.Mutex
	routed []string
}

func newSenders(t *testing.T) *senders {
	t.Helper()
	needEmulators(t)
	s := &senders{t: t, name: "ways-" + strings.ToLower(rand.Text()[:8]), env: newRecorder(t).Env()}
	s.aws("sqs", "list-queues") // LocalStack loads a service at its first request, which can outlast hookonce's time-outs.
	s.hookonce("setup")
	return s
}

func (s *senders) hookonce(args ...string) string {
	s.t.Helper()
	return hookonce(s.t, s.env, append(args, "--name", s.name)...)
}

// aws runs the AWS CLI against LocalStack, and returns its output as text.
func (s *senders) aws(args ...string) string {
	s.t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), "aws", append(args, "--endpoint-url", localstackURL, "--region", region, "--output", "text")...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("aws %s %s: %v\n%s", args[0], args[1], err, &log)
	}
	return strings.TrimSpace(string(out))
}

func (s *senders) createQueue(suffix string, more ...string) (url, arn string) {
	name := s.name + "-" + suffix
	return s.aws(append([]string{"sqs", "create-queue", "--queue-name", name}, more...)...), "arn:aws:sqs:" + region + ":" + account + ":" + name
}

func (s *senders) file(content string) (path string) {
	path = filepath.Join(s.t.TempDir(), "message")
	check(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// startWorker routes the patterns to a receiver that keeps each body.
func (s *senders) startWorker(settings map[string]string, patterns ...string) *process {
	for _, pattern := range patterns {
		settings["HOOKONCE_ROUTES"] += " " + pattern + "=" + serve(s.t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.routed = append(s.routed, string(body))
		}))
	}
	return start(s.t, syscall.SIGTERM, settings, s.env, "worker", "--name", s.name, "--stripe-mode=test", "--retry-base=1s", "--signing-secret", signingSecret)
}

// await waits until the worker has dealt with so many messages, and returns each as "KEY OUTCOME".
func (s *senders) await(worker *process, messages int) (outcomes []string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(messages, " messages are dealt with"), func() bool { return len(worker.logged("event")) >= messages })
	for _, line := range worker.logged("event") {
		outcomes = append(outcomes, line.Get("key").Str+" "+line.Get("outcome").Str)
	}
	return outcomes
}

func (s *senders) wantRouted(n int) []string {
	s.t.Helper()
	eventually(s.t, "the outbox is empty", func() bool { return s.hookonce("effects", "list", "--state", "pending", "--json") == "" })
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.routed) != n {
		s.t.Fatalf("the routes got %q, want %d calls", s.routed, n)
	}
	return slices.Sorted(slices.Values(s.routed))
}

func TestOwnQueueTakesSNSRawOrNotUnderOneKey(t *testing.T) {
	s := newSenders(t)
	url, arn := s.createQueue("orders")
	var topics []string
	for _, raw := range []string{"true", "false"} {
		topic := s.aws("sns", "create-topic", "--name", s.name+"-"+raw)
		s.aws("sns", "subscribe", "--topic-arn", topic, "--protocol", "sqs", "--notification-endpoint", arn, "--attributes", "RawMessageDelivery="+raw)
		topics = append(topics, topic)
	}
	attributes := func(id string) string { return `{"order-id":{"DataType":"String","StringValue":"` + id + `"}}` }
	for i, topic := range topics {
		s.aws("sns", "publish", "--topic-arn", topic, "--message", `{"n":0}`, "--message-attributes", attributes("shared"))
		s.aws("sns", "publish", "--topic-arn", topic, "--message", fmt.Sprintf(`{"n":%d}`, i+1), "--message-attributes", attributes(fmt.Sprint(i)))
	}
	keyless := s.aws("sqs", "send-message", "--queue-url", url, "--message-body", "no key", "--query", "MessageId")

	worker := s.startWorker(map[string]string{"HOOKONCE_QUEUES": "orders=" + url + ",key=attribute:order-id"}, "orders:message")
	want := []string{"orders:0 unhandled", "orders:1 unhandled", "orders:no-key-" + keyless + " failed", "orders:shared duplicate", "orders:shared unhandled"}
	if got := slices.Sorted(slices.Values(s.await(worker, 5))); !slices.Equal(got, want) {
		t.Errorf("the outcomes are %q", got)
	}
	if got := s.wantRouted(3); !slices.Equal(got, []string{`{"n":0}`, `{"n":1}`, `{"n":2}`}) {
		t.Errorf("the route got %q", got)
	}
}

func TestOwnQueuesTakeS3AndEventBridge(t *testing.T) {
	s := newSenders(t)
	uploadsURL, uploadsARN := s.createQueue("uploads")
	s.aws("s3api", "create-bucket", "--bucket", s.name)
	s.aws("s3api", "put-bucket-notification-configuration", "--bucket", s.name,
		"--notification-configuration", `{"QueueConfigurations":[{"QueueArn":"`+uploadsARN+`","Events":["s3:ObjectCreated:*"]}]}`)
	s.aws("s3api", "put-object", "--bucket", s.name, "--key", "invoices/1.pdf", "--body", s.file("content"))

	busURL, busARN := s.createQueue("bus")
	s.aws("events", "put-rule", "--name", s.name, "--event-pattern", `{"source":["`+s.name+`"]}`)
	s.aws("events", "put-targets", "--rule", s.name, "--targets", "Id=1,Arn="+busARN)
	id := s.aws("events", "put-events", "--entries", `[{"Source":"`+s.name+`","DetailType":"Shipped","Detail":"{\"n\":1}"}]`, "--query", "Entries[0].EventId")

	worker := s.startWorker(map[string]string{
		"HOOKONCE_QUEUES": "uploads=" + uploadsURL + ",key=body:Records.0.s3.bucket.name+body:Records.0.s3.object.key\nbus=" + busURL,
	}, "uploads:*", "bus:*")
	want := []string{" ignored", "bus:" + id + " unhandled", "uploads:" + s.name + "+invoices/1.pdf unhandled"}
	if got := slices.Sorted(slices.Values(s.await(worker, 3))); !slices.Equal(got, want) {
		t.Errorf("the outcomes are %q", got)
	}
	s.wantRouted(2)
}

func TestFIFOGroupsKeepTheirOrderThroughAnOutage(t *testing.T) {
	s := newSenders(t)
	url, _ := s.createQueue("steps.fifo", "--attributes", "FifoQueue=true,ContentBasedDeduplication=true")
	want := map[string][]string{}
	for batch := range 3 {
		var entries []string
		for i := range 10 {
			group := string(rune('a' + i%2))
			id := fmt.Sprintf("%s%d%d", group, batch, i)
			want[group] = append(want[group], id)
			entries = append(entries, fmt.Sprintf(`{"Id":%q,"MessageGroupId":%q,"MessageBody":"{\"id\":\"%[1]s\"}"}`, id, group))
		}
		s.aws("sqs", "send-message-batch", "--queue-url", url, "--entries", "["+strings.Join(entries, ",")+"]")
	}
	var refused sync.Once
	s.env = newFaultyAWS(t, func(op string, body []byte) (fail bool) {
		if op == "TransactWriteItems" && bytes.Contains(body, []byte("claim#steps:a04")) {
			refused.Do(func() { fail = true })
		}
		return fail
	})

	worker := s.startWorker(map[string]string{"HOOKONCE_QUEUES": "steps=" + url + ",key=body:id"})
	got, retries := map[string][]string{}, 0
	for _, line := range s.await(worker, 31) {
		if id, outcome, _ := strings.Cut(strings.TrimPrefix(line, "steps:"), " "); outcome == "retry" {
			retries++
		} else {
			got[id[:1]] = append(got[id[:1]], id)
		}
	}
	if retries != 1 || !slices.Equal(got["a"], want["a"]) || !slices.Equal(got["b"], want["b"]) {
		t.Errorf("after %d retries the groups were applied as %q", retries, got)
	}
}

// newFaultyAWS returns the environment of a proxy that refuses the calls that fails picks.
func newFaultyAWS(t *testing.T, fails func(op string, body []byte) bool) []string {
	proxy := awstest.NewProxy(func(c awstest.Call) awstest.Reply {
		if fails(c.Op, c.Body) {
			return awstest.Error(http.StatusBadRequest, "AccessDeniedException")
		}
		return forward(c)
	})
	t.Cleanup(proxy.Close)
	return proxy.Env()
}

func TestStripesEnvelopeTwiceIsOnePaymentAndTheInboxMakesNone(t *testing.T) {
	s := newSenders(t)
	url, _ := s.createQueue("stripe")
	envelope := func(id string) string {
		return fmt.Sprintf(`{"version":"0","id":%q,"detail-type":"payment_intent.succeeded","source":%q,"account":%q,"time":"2027-01-04T10:00:00Z",`+
			`"region":%q,"resources":[],"detail":{"id":"evt_%s","object":"event","type":"payment_intent.succeeded","created":%d,"livemode":false,`+
			`"data":{"object":{"id":"pi_%[5]s","object":"payment_intent","status":"succeeded","amount":500,"amount_received":500,"currency":"eur"}}}}`,
			rand.Text(), partnerSource, account, region, id, time.Now().Unix())
	}
	s.aws("sqs", "send-message", "--queue-url", url, "--message-body", envelope("1"))
	s.aws("sqs", "send-message", "--queue-url", url, "--message-body", envelope("1"))
	inbox := s.aws("sqs", "get-queue-url", "--queue-name", s.name+"-inbox")
	stray := s.aws("sqs", "send-message", "--queue-url", inbox, "--message-body", envelope("2"), "--query", "MessageId")

	worker := s.startWorker(map[string]string{"HOOKONCE_STRIPE_QUEUE": url}, "billing:payment.paid")
	want := []string{"sqs:" + stray + " unhandled", "stripe:evt_1 applied", "stripe:evt_1 duplicate"}
	if got := slices.Sorted(slices.Values(s.await(worker, 3))); !slices.Equal(got, want) {
		t.Errorf("the outcomes are %q", got)
	}
	if order := s.wantRouted(1)[0]; gjson.Get(order, "event").Str != "stripe:evt_1" {
		t.Errorf("the order is %s", order)
	}
}

func TestAMessageOfAWholeMiBIsDeadLetteredAndRedriven(t *testing.T) {
	s := newSenders(t)
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	for i, c := range noise {
		noise[i] = '!' + c%94
	}
	inbox := s.aws("sqs", "get-queue-url", "--queue-name", s.name+"-inbox")
	s.aws("sqs", "send-message", "--queue-url", inbox, "--message-body", "file://"+s.file(string(noise)))

	worker := s.startWorker(map[string]string{})
	s.await(worker, 1)
	s.hookonce("dlq", "redrive")
	if got := s.await(worker, 2); !slices.Equal(got, []string{" dead_letter", " dead_letter"}) {
		t.Errorf("the outcomes are %q", got)
	}
	if letter := s.hookonce("dlq", "list", "--json", "--body"); gjson.Get(letter, "body").Str != string(noise) || strings.Count(letter, "\n") != 1 {
		t.Errorf("the dead letters are %.300s", letter)
	}
}
