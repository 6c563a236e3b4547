package outbox

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stripe/stripe-go/v76/webhook"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

func forward(e event.Event, address string) Effect {
	return must(ParseRoutes(e.Source + ":*=" + address)).Forward(e)[0]
}

func TestCallsVerifyWithStandardWebhooksAndStripeUnderEverySecret(t *testing.T) {
	t.Parallel()
	const next = "whsec_bmV4dG5leHRuZXh0bmV4dG5leHRuZXh0"
	receiver := local.NewReceiver(nil)
	defer receiver.Close()
	r := newRig(t, Config{SigningSecret: signingSecret + "," + next})
	sent := r.try(forward(paid, receiver.URL))
	r.try(forward(event.Event{Source: event.SQS, ID: "1", Type: "message", Body: paid.Body}, receiver.URL))

	call, fromInbox := receiver.Calls()[0], receiver.Calls()[1]
	if sent.State != table.Sent || string(call.Body) != string(paid.Body) || call.Key != sent.ID || call.Header.Get("webhook-id") != sent.ID {
		t.Errorf("the effect is %+v and the call %+v", sent, call)
	}
	for _, secret := range []string{signingSecret, next} {
		if err := must(standardwebhooks.NewWebhook(secret)).Verify(call.Body, call.Header); err != nil {
			t.Error(err)
		}
		if err := webhook.ValidatePayload(call.Body, call.Header.Get("Stripe-Signature"), secret); err != nil {
			t.Error(err)
		}
	}
	if fromInbox.Header.Get("Stripe-Signature") != "" {
		t.Error("a message from the inbox was signed as Stripe's")
	}
}

func TestWhatEachAnswerMakesOfAnEffect(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var status int
		_, _ = fmt.Sscan(req.FormValue("status"), &status)
		w.Header().Set("Retry-After", req.FormValue("after"))
		w.Header().Set("Location", "/?status=200")
		w.WriteHeader(status)
	}))
	defer target.Close()
	inTwoHours := url.QueryEscape(time.Now().Add(2 * time.Hour).UTC().Format(http.TimeFormat))
	for query, want := range map[string]struct {
		state string
		wait  time.Duration
	}{
		"status=204":                     {table.Sent, 0},
		"status=302":                     {table.Pending, 0},
		"status=400":                     {table.Pending, 0},
		"status=410":                     {table.Dead, 0},
		"status=429&after=600":           {table.Pending, 10 * time.Minute},
		"status=503&after=" + inTwoHours: {table.Pending, 2 * time.Hour},
		"status=503&after=999999999":     {table.Pending, 24 * time.Hour},
	} {
		e := r.try(forward(paid, target.URL+"/?"+query))
		if e.State != want.state || (time.Until(e.Due)-want.wait).Abs() > time.Minute {
			t.Errorf("%s: %s and due in %s, want %v", query, e.State, time.Until(e.Due), want)
		}
	}
	old := r.try(forward(paid, target.URL+"/?status=500"), func(e *Effect) { e.Opened = time.Now().Add(-73 * time.Hour) })
	r.wantState(old, table.Dead)
}

func TestCredentialsAndQueriesStayOutOfLogsAndErrors(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	e := r.try(forward(paid, "http://user:hush@127.0.0.1:1/orders?token=hush"))
	if shown := e.Error + e.Target() + r.log.String(); strings.Contains(shown, "hush") || strings.Contains(shown, "user") || e.Error == "" {
		t.Errorf("it shows %s", shown)
	}
	if strings.Contains(r.log.String(), "orders") {
		t.Error("the log shows the path")
	}
	both := must(ParseRoutes("*=http://user:new@127.0.0.1:1/orders?token=new *=http://127.0.0.1:1/orders?shop=2")).Forward(paid)
	if both[0].ID != e.ID || both[1].ID == e.ID {
		t.Error("new credentials must keep a route's keys, and a second route to the same target must get its own")
	}
}

func TestADeadTargetsBacklogIsProbedAndDoesNotHideAnotherTarget(t *testing.T) {
	t.Parallel()
	var probes atomic.Int32
	dead := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		probes.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer dead.Close()
	healthy := local.NewReceiver(nil)
	defer healthy.Close()
	r := newRig(t, Config{})
	r.host.RetryBase, r.lanes.pause = time.Hour, time.Hour

	const backlog = 1200 // more than one sweep looks at
	var writes []table.Write
	for i := range backlog {
		e := forward(event.Event{Source: event.SQS, ID: fmt.Sprint(i), Type: "message", Body: []byte("1")}, dead.URL)
		r.Stage(&e)
		due(&e)
		if writes = append(writes, r.Table.PutEffect(e)); len(writes) == 100 {
			must(0, r.Table.Commit(t.Context(), writes))
			writes = nil
		}
	}
	for i := range 8 {
		r.store(forward(paid, fmt.Sprint(healthy.URL, "/", i)), due)
	}
	must(r.sweep(t.Context()))
	awstest.Eventually(t, "the other targets are served, and the dead one is down to one probe", func() bool {
		r.lanes.mu.Lock()
		defer r.lanes.mu.Unlock()
		return len(healthy.Calls()) == 8 && r.lanes.running == 1
	})
	if probes.Load() > downAfter+laneWidth {
		t.Errorf("the dead target got %d calls", probes.Load())
	}
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	const topic = "arn:aws:sns:eu-west-1:123456789012:"
	routes := must(ParseRoutes("\r\n stripe:invoice.*=https://a.example/?x=1,2\tstripe:*=https://a.example/?x=1,2\r\nsns:a=" + topic + "b\n"))
	if got := routes.Addresses("stripe:invoice.paid"); len(got) != 1 || got[0] != "https://a.example/?x=1,2" || routes.Addresses("sns:ab") != nil {
		t.Errorf("got %q", got)
	}
	for text, want := range map[string]string{
		"stripe:*":                                    "the target must be",
		"stripe:*=ftp://a.example":                    "the target must be",
		"stripe:* = https://a.example":                "the target must be",
		"stripe:*=arn:aws:sqs:eu-west-1:1:q":          "the target must be",
		"invoice.paid=https://a.example":              "SOURCE:TYPE",
		"stripe:*=https://a.example, sqs:*=" + topic:  "not by commas",
		"sns:*=" + topic + "a":                        "its own messages",
		"sns:a=" + topic + "b sns:b=" + topic + "a":   "its own messages",
		"stripe:*=https://a.example;sqs:*=https://b/": "not by commas",
	} {
		if _, err := ParseRoutes(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}

func FuzzParseRoutes(f *testing.F) {
	f.Add("stripe:invoice.*=https://user:hush@a.example/hook?token=hush sns:a=arn:aws:sns:eu-west-1:123456789012:b.fifo")
	f.Add("*=http://[::1]:80")
	f.Fuzz(func(t *testing.T, text string) {
		routes, _ := ParseRoutes(text)
		for _, e := range routes.Forward(paid) {
			if e.IsEmail() || len(e.Address) > maxAddress || strings.ContainsAny(e.Target(), "?#") {
				t.Errorf("the route leads to %q, shown as %q", e.Address, e.Target())
			}
			if u, err := url.Parse(e.Target()); isHTTP(e.Address) && (err != nil || u.User != nil) {
				t.Errorf("%q is shown as %q", e.Address, e.Target())
			}
		}
	})
}

func TestATopicGetsTheKeyAndAFIFOTopicDeduplicatesByIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	published := make(chan url.Values, 2)
	r.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "Publish" {
			published <- must(url.ParseQuery(string(c.Body)))
		}
		return c.Forward()
	})
	for _, suffix := range []string{"", ".fifo"} {
		topic := must(r.sns.client.CreateTopic(t.Context(), &sns.CreateTopicInput{
			Name: new(r.Name + suffix), Attributes: map[string]string{"FifoTopic": fmt.Sprint(suffix != "")},
		}))
		e := r.try(forward(paid, *topic.TopicArn))
		r.wantState(e, table.Sent)
		form := <-published
		if form.Get("Message") != string(paid.Body) || !strings.Contains(form.Encode(), "StringValue="+e.ID) ||
			(form.Get("MessageDeduplicationId") == e.ID) != (suffix != "") {
			t.Errorf("published %v", form)
		}
	}
}
