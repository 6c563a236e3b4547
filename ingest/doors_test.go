package ingest_test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/prometheus/client_golang/prometheus"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

type doorRig struct {
	*awstest.Stack
	t        *testing.T
	endpoint http.Handler
}

func newDoorRig(t *testing.T, cfg ingest.Config) doorRig {
	t.Helper()
	r := doorRig{Stack: awstest.New(t), t: t}
	cfg.AWS, cfg.Name, cfg.Log = r.AWS, r.Name, slog.New(slog.DiscardHandler)
	r.endpoint = must(ingest.New(t.Context(), cfg))
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// post takes headers as names and values in turn.
func (r doorRig) post(path, body string, wantStatus int, wantText string, headers ...string) {
	r.t.Helper()
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, path, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	answer := httptest.NewRecorder()
	r.endpoint.ServeHTTP(answer, request)
	if answer.Code != wantStatus || !strings.Contains(answer.Body.String(), wantText) {
		r.t.Errorf("%s answered %d %q, want %d with %q", path, answer.Code, answer.Body, wantStatus, wantText)
	}
}

// wantQueued takes the queued events, and compares each as "KEY TYPE BODY".
func (r doorRig) wantQueued(want ...string) (events []event.Event) {
	r.t.Helper()
	var got []string
	for _, m := range must(must(r.Queues.Open(r.t.Context(), queue.Events)).Receive(r.t.Context(), 0, time.Hour)) {
		e := must(queue.Events.Read(m)).Event
		events, got = append(events, e), append(got, fmt.Sprintf("%s %s %s", e.Key(), e.Type, e.Body))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("queued %q, want %q", got, want)
	}
	return events
}

// standardHeaders signs with the standard's own library.
func standardHeaders(family string, hook *webhooks.Webhook, id, body string, age time.Duration) []string {
	at := time.Now().Add(-age)
	return []string{
		family + "id", id, family + "timestamp", strconv.FormatInt(at.Unix(), 10), family + "signature", must(hook.Sign(id, at, []byte(body))),
	}
}

func TestStandardWebhooksDoor(t *testing.T) {
	t.Parallel()
	const polarSecret, body = "polar_whs_abc", `{"type":"user.created","timestamp":"2026-06-02T10:00:00Z"}`
	r := newDoorRig(t, ingest.Config{
		Sources: "clerk=standard:whsec_bmV3,whsec_b2xk\r\n\tpolar=standard:whsec_" + base64.StdEncoding.EncodeToString([]byte(polarSecret)),
	})
	current, old, polar := must(webhooks.NewWebhook("whsec_bmV3")), must(webhooks.NewWebhook("whsec_b2xk")), must(webhooks.NewWebhookRaw([]byte(polarSecret)))

	r.post("/in/clerk", body, 400, "needs the headers")
	r.post("/in/clerk", body, 400, "matches no secret", standardHeaders("webhook-", polar, "msg_1", body, 0)...)
	r.post("/in/clerk", body+" ", 400, "body was changed", standardHeaders("webhook-", current, "msg_1", body, 0)...)
	r.post("/in/clerk", body, 400, "five minutes old", standardHeaders("svix-", current, "msg_1", body, 6*time.Minute)...)
	r.post("/in/clerk", body, 400, "matches no secret", append(standardHeaders("webhook-", current, "msg_1", body, 0), "webhook-id", "msg_2")...)
	r.post("/in/clerk", body, 400, "", append(standardHeaders("svix-", current, "msg_1", body, 0), "webhook-id", "msg_2")...)
	r.post("/in/other", body, 404, "", standardHeaders("webhook-", current, "msg_1", body, 0)...)
	r.wantQueued()

	r.post("/in/clerk", body, 200, "queued", standardHeaders("webhook-", current, "msg_1", body, 0)...)
	r.post("/in/clerk", body, 200, "queued", standardHeaders("svix-", old, "msg_2", body, 4*time.Minute)...)
	r.post("/in/polar", "{}", 200, "queued", standardHeaders("webhook-", polar, "msg_1", "{}", 0)...)
	events := r.wantQueued("clerk:msg_1 user.created "+body, "clerk:msg_2 user.created "+body, "polar:msg_1 message {}")
	if got := events[0].Time.Format(time.RFC3339); got != "2026-06-02T10:00:00Z" {
		t.Errorf("the event's time is %s", got)
	}
}

// The vector is that of go-github's tests.
func TestGitHubDoor(t *testing.T) {
	t.Parallel()
	const secret, body = "0123456789abcdef", `{"yo":true}`
	const signature = "sha256=b1f8020f5b4cd42042f807dd939015c4a418bc1ff7f604dd55b0a19b5d953d9b"
	r := newDoorRig(t, ingest.Config{Sources: "code=github:newer," + secret})
	headers := func(id, name, signature string) []string {
		return []string{"X-GitHub-Delivery", id, "X-GitHub-Event", name, "X-Hub-Signature-256", signature}
	}
	postForm := func(payload string, status int, text string) {
		t.Helper()
		form, mac := url.Values{"payload": {payload}}.Encode(), hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(form))
		r.post("/in/code", form, status, text, headers("d2", "issues", fmt.Sprintf("sha256=%x", mac.Sum(nil)))...)
	}

	r.post("/in/code", body, 400, "no X-Hub-Signature-256", headers("d1", "push", "")...)
	r.post("/in/code", `{"yo":false}`, 400, "matches no secret", headers("d1", "push", signature)...)
	r.post("/in/code", body, 400, "no X-GitHub-Delivery", headers("", "push", signature)...)
	r.post("/in/code", body, 400, "printable ASCII", headers("d 1", "push", signature)...)
	postForm(strings.Repeat("[", 101), 400, "100 levels")
	r.wantQueued()

	r.post("/in/code", body, 200, "queued", headers("d1", "push", signature)...)
	postForm(`{"action":"opened","title":"a+b & ü"}`, 200, "queued")
	r.wantQueued("code:d1 push "+body, `code:d2 issues.opened {"action":"opened","title":"a+b & ü"}`)
}

// The vector is that of go-shopify's tests.
func TestShopifyDoorWithItsSecretInSSM(t *testing.T) {
	t.Parallel()
	const body = `"my secret message"`
	path := "/" + rand.Text()
	r := newDoorRig(t, ingest.Config{Sources: "store=shopify:ssm:" + path + " late=shopify:ssm:/absent"})
	must(ssm.NewFromConfig(r.AWS).PutParameter(t.Context(), &ssm.PutParameterInput{Name: &path, Value: aws.String("new one, hush\n"), Type: "SecureString"}))
	headers := []string{
		"X-Shopify-Hmac-Sha256", "hMTq0K2x7oyOjoBwGYeTj5oxfnaVYXzbanUG9aajpKI=", "X-Shopify-Topic", "orders/paid",
		"X-Shopify-Shop-Domain", "example.myshopify.com", "X-Shopify-Event-Id", "shared", "X-Shopify-Webhook-Id", "w1",
	}

	r.post("/in/late", body, 503, "not stored yet", headers...)
	r.post("/in/store", `"another message"`, 400, "matches no secret", headers...)
	r.post("/in/store", body, 400, "no X-Shopify-Hmac-Sha256", headers[2:]...)
	r.post("/in/store", body, 400, "no X-Shopify-Webhook-Id", headers[:8]...)
	r.post("/in/store", body, 200, "queued", headers...)
	if e := r.wantQueued("store:w1 orders/paid " + body)[0]; e.Attributes["shop"] != "example.myshopify.com" {
		t.Errorf("the attributes are %v", e.Attributes)
	}
}

// scriptedDoor answers as its request's body says.
type scriptedDoor string

func (d scriptedDoor) Source() string { return string(d) }

func (scriptedDoor) Verify(_ *http.Request, body []byte) (event.Event, error) {
	return event.Event{Source: event.Stripe, ID: strings.TrimPrefix(string(body), "no ID"), Type: "invoice.paid"}, map[string]error{
		"ping":   ingest.ErrIgnore,
		"later":  &ingest.Refusal{Status: 503, Cause: "unavailable", Reason: "come again"},
		"unsure": &ingest.Refusal{Status: 200, Reason: "not an ack"},
		"wrong":  errors.New("the token is not hush"),
	}[string(body)]
}

func TestADoorOfYourOwn(t *testing.T) {
	t.Parallel()
	r := newDoorRig(t, ingest.Config{Doors: []ingest.Door{scriptedDoor("mine"), warehouse{token: "hush"}}})
	r.post("/in/mine", "ping", 200, "ignored")
	r.post("/in/mine", "later", 503, "come again")
	r.post("/in/mine", "unsure", 400, "not an ack")
	r.post("/in/mine", "wrong", 400, "could not be verified")
	r.post("/in/mine", "no ID", 400, `"ID" must be`)
	r.post("/in/warehouse", "{}", 400, "could not be verified", "X-Delivery", "7", "X-Type", "shipped")
	r.post("/in/mine", "evt_1", 200, "queued")
	r.post("/in/warehouse", "{}", 200, "queued", "X-Token", "hush", "X-Delivery", "7", "X-Type", "shipped")
	r.wantQueued("mine:evt_1 invoice.paid evt_1", "warehouse:7 shipped {}")
}

func TestNewNamesTheFieldAtFault(t *testing.T) {
	t.Parallel()
	stack := awstest.New(t)
	for want, cfg := range map[string]ingest.Config{
		"Config.StripeSecret: not set":           {},
		"Config.StripeSecret: this is an API":    {StripeSecret: "sk_live_1"},
		"Config.Sources: a: the secret is empty": {Sources: "a=github:"},
		"Config.Doors: a source named stripe":    {Doors: []ingest.Door{scriptedDoor("stripe")}},
		"Config.Doors: a source's name":          {Doors: []ingest.Door{scriptedDoor("{any}")}},
		"Config.Doors: two doors are named a":    {Sources: "a=github:hush", Doors: []ingest.Door{scriptedDoor("a")}},
	} {
		cfg.AWS, cfg.Name = stack.AWS, stack.Name
		if _, err := ingest.New(t.Context(), cfg); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEndpointsShareARegistry(t *testing.T) {
	t.Parallel()
	cfg := ingest.Config{Doors: []ingest.Door{scriptedDoor("mine")}, Metrics: prometheus.NewRegistry()}
	first, second := newDoorRig(t, cfg), newDoorRig(t, cfg)
	cfg.AWS, cfg.Name = first.AWS, first.Name
	again := doorRig{first.Stack, t, must(ingest.New(t.Context(), cfg))}
	for _, r := range []doorRig{first, second, again} {
		r.post("/in/mine", "ping", 200, "ignored")
	}
	var counts []float64
	for _, family := range must(cfg.Metrics.(*prometheus.Registry).Gather()) {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "hookonce_deliveries_total" {
				counts = append(counts, metric.GetCounter().GetValue())
			}
		}
	}
	if slices.Sort(counts); !slices.Equal(counts, []float64{1, 2}) {
		t.Errorf("the stacks counted %v deliveries", counts)
	}
}

func TestDeepNestingIsRefusedThoughItIsSigned(t *testing.T) {
	r := newStripeRig(t, "whsec_a")
	nested := func(depth int) []byte {
		return stripeBody("evt_1", `,"data":`+strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1))
	}
	r.wantSigned(200, "queued", nested(100))
	r.wantSigned(400, "more than 100 levels", nested(101))
	r.wantSigned(400, "more than 100 levels", nested(300_000))
}
