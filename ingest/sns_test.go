package ingest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
	"github.com/hookonce/hookonce/worker"
)

// snsRig is the endpoint on the embedded AWS, whose proxy also plays the two parts of SNS that the
// emulator lacks: the certificate and ConfirmSubscription.
type snsRig struct {
	t             *testing.T
	stack         *awstest.Stack
	origin        string
	endpoint      http.Handler
	events, inbox *queue.Queue

	certificate, confirmation atomic.Pointer[awstest.Reply]
	fetches                   atomic.Int32
	confirmations             chan url.Values
}

func newSNSRig(t *testing.T, topics ...string) *snsRig {
	t.Helper()
	r := &snsRig{t: t, stack: awstest.New(t), confirmations: make(chan url.Values, 16)}
	r.origin = *r.stack.AWS.BaseEndpoint
	r.certificate.Store(&awstest.Reply{Status: http.StatusOK, Body: snstest.Certificate()})
	r.confirmation.Store(&awstest.Reply{
		Status: http.StatusOK, Body: []byte("<ConfirmSubscriptionResponse><ConfirmSubscriptionResult/></ConfirmSubscriptionResponse>"),
	})
	r.stack.Intercept(func(call awstest.Call) awstest.Reply {
		switch call.Op {
		case "":
			r.fetches.Add(1)
			return *r.certificate.Load()
		case "ConfirmSubscription":
			form, _ := url.ParseQuery(string(call.Body))
			r.confirmations <- form
			return *r.confirmation.Load()
		default:
			return call.Forward()
		}
	})
	var err error
	r.endpoint, err = ingest.New(t.Context(), ingest.Config{
		AWS: r.stack.AWS, Name: r.stack.Name, SNSTopics: append(topics, snstest.Topic), Log: slog.New(slog.DiscardHandler),
	})
	r.check(err)
	r.events, err = r.stack.Queues.Open(t.Context(), queue.Events)
	r.check(err)
	r.inbox, err = r.stack.Queues.Open(t.Context(), queue.Inbox)
	r.check(err)
	return r
}

func (r *snsRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *snsRig) notification(text string) snstest.Message {
	return snstest.Notification(r.origin, text)
}

// post sends the body as SNS does, as text/plain, with any more headers that are named set to "true".
func (r *snsRig) post(body []byte, wantStatus int, wantText string, headers ...string) {
	r.t.Helper()
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, "/sns", bytes.NewReader(body))
	request.Header.Set("Content-Type", "text/plain; charset=UTF-8")
	for _, name := range headers {
		request.Header.Set(name, "true")
	}
	answer := httptest.NewRecorder()
	r.endpoint.ServeHTTP(answer, request)
	if answer.Code != wantStatus || !strings.Contains(answer.Body.String(), wantText) {
		r.t.Errorf("/sns answered %d %q, want %d with %q", answer.Code, answer.Body, wantStatus, wantText)
	}
}

func (r *snsRig) sendToInbox(body []byte) (messageID string) {
	r.t.Helper()
	sent, err := sqs.NewFromConfig(r.stack.AWS).SendMessage(r.t.Context(), &sqs.SendMessageInput{
		QueueUrl: aws.String(r.inbox.URL()), MessageBody: aws.String(string(body)),
	})
	r.check(err)
	return *sent.MessageId
}

func (r *snsRig) depth(q *queue.Queue) int {
	r.t.Helper()
	depth, err := q.Depth(r.t.Context())
	r.check(err)
	return depth
}

// take removes the only message on the events queue, and returns its body and its event.
func (r *snsRig) take() (string, event.Event) {
	r.t.Helper()
	messages, err := r.events.Receive(r.t.Context(), time.Second, time.Minute)
	if err != nil || len(messages) != 1 {
		r.t.Fatalf("received %d messages, %v; want one", len(messages), err)
	}
	r.check(r.events.Delete(r.t.Context(), messages[0]))
	job, err := queue.Events.Read(messages[0])
	r.check(err)
	return messages[0].Body, job.Event
}

func (r *snsRig) wantNothingQueued() {
	r.t.Helper()
	if depth := r.depth(r.events); depth != 0 {
		r.t.Errorf("%d events are queued, want none", depth)
	}
}

// work runs a worker until both queues are empty. It returns the keys that each source's
// handler committed, with a key twice if it was applied twice.
func (r *snsRig) work() map[string][]string {
	r.t.Helper()
	w, err := worker.New(r.t.Context(), worker.Config{
		AWS: r.stack.AWS, Name: r.stack.Name, RetryBase: time.Second, Log: slog.New(slog.DiscardHandler),
	}, func(m *worker.Mux) {
		for _, source := range []string{event.Stripe, event.SNS, event.SQS} {
			m.Handle(source+":*", func(_ context.Context, e event.Event, tx *worker.Tx) error {
				applied := map[string][]string{}
				_, err := tx.Get("log", "applied", &applied)
				applied[source] = slices.Sorted(slices.Values(append(applied[source], e.Key())))
				tx.Put("log", "applied", applied)
				return err
			})
		}
	})
	r.check(err)
	ctx, stop := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		if err := w.Run(ctx); err != nil {
			r.t.Error(err)
		}
	})
	awstest.Eventually(r.t, "both queues are empty", func() bool { return r.depth(r.events)+r.depth(r.inbox) == 0 })

	record, err := r.stack.Table.Record(r.t.Context(), "log", "applied")
	r.check(err)
	var applied map[string][]string
	r.check(json.Unmarshal(record.Data, &applied))
	return applied
}

func snsKey(m snstest.Message) string { return "sns:" + m["MessageId"].(string) }

func TestSNSQueuesANotificationByteForByte(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	const text = "café 😀\n\uffff"
	for _, message := range []snstest.Message{
		r.notification(text).With("Subject", "Order 7"),
		r.notification(text).With("SignatureVersion", "2").With("Timestamp", "2026-06-02T10:00:00.000Z"),
		r.notification(text).With("Subject", nil).Without("SigningCertURL").With("SigningCertUrl", r.origin+snstest.CertificatePath),
	} {
		body := message.Signed().JSON()
		r.post(body, http.StatusOK, "queued")
		if _, e := r.take(); e.Key() != snsKey(message) || e.Name() != "sns:orders" || string(e.Content()) != text || !bytes.Equal(e.Body, body) {
			t.Errorf("queued %s %s with the body %s, want %s", e.Key(), e.Name(), e.Body, body)
		}
	}
}

func TestSNSVerifiesAMessageThatAWSSigned(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(awstest.Corpus(t), "aws-sdk-java")
	body, err := os.ReadFile(filepath.Join(dir, "message.json"))
	var message struct{ TopicArn, SigningCertURL, Message string }
	if err != nil || json.Unmarshal(body, &message) != nil {
		t.Fatalf("read the message: %v", err)
	}
	r := newSNSRig(t, message.TopicArn)
	name := path.Base(message.SigningCertURL)
	certificate, err := os.ReadFile(filepath.Join(dir, name))
	r.check(err)
	r.certificate.Store(&awstest.Reply{Status: http.StatusOK, Body: certificate})

	// The certificate's URL is not signed, so it can be pointed at loopback.
	body = bytes.Replace(body, []byte(message.SigningCertURL), []byte(r.origin+"/"+name), 1)
	r.post(bytes.Replace(body, []byte(message.Message), []byte("changed"), 1), http.StatusBadRequest, "changed")
	r.post(body, http.StatusOK, "queued")
	if _, e := r.take(); string(e.Content()) != message.Message {
		t.Errorf("queued %q, want %q", e.Content(), message.Message)
	}
}

func TestSNSRefusals(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a certificate was fetched from another origin")
		_, _ = w.Write(snstest.Certificate())
	}))
	defer elsewhere.Close()
	const unlisted = snstest.Topic + "-2"

	r.post(r.notification("paid").With("TopicArn", unlisted).Signed().JSON(), http.StatusForbidden, "HOOKONCE_SNS_TOPICS")
	r.post(snstest.Confirmation(r.origin, "SubscriptionConfirmation").With("TopicArn", unlisted).Signed().JSON(), http.StatusForbidden, "")
	r.post(snstest.Notification(elsewhere.URL, "paid").Signed().JSON(), http.StatusBadRequest, "SigningCertURL")
	r.post([]byte(`{"order":7}`), http.StatusBadRequest, "RawMessageDelivery", "x-amz-sns-rawdelivery")
	r.post([]byte(`{"id":"evt_1","type":"invoice.paid"}`), http.StatusBadRequest, "not an SNS message")
	if fetches := r.fetches.Load(); fetches != 0 {
		t.Errorf("%d fetches for messages that could be refused without one", fetches)
	}

	r.post(r.notification("paid").Signed().With("Message", "unpaid").JSON(), http.StatusBadRequest, "changed")
	r.post(snstest.Confirmation(r.origin, "SubscriptionConfirmation").Signed().With("Token", "other").JSON(), http.StatusBadRequest, "changed")
	r.post(r.notification("paid").With("MessageId", "").Signed().JSON(), http.StatusBadRequest, "MessageId")
	r.wantNothingQueued()
	if len(r.confirmations) != 0 {
		t.Error("a refused subscription was confirmed")
	}
}

func TestSNSAnswers503UntilTheCertificateCanBeFetched(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	body := r.notification("paid").Signed().JSON()
	certificate := r.certificate.Swap(&awstest.Lost)
	r.post(body, http.StatusServiceUnavailable, "certificate")
	r.wantNothingQueued()
	r.certificate.Store(certificate)
	r.post(body, http.StatusOK, "queued")
}

func TestSNSConfirmsThroughTheSDKAndVisitsNoURL(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	r.post(snstest.Confirmation(r.origin, "SubscriptionConfirmation").Signed().JSON(), http.StatusOK, "")
	r.post(snstest.Confirmation(r.origin, "UnsubscribeConfirmation").Signed().JSON(), http.StatusOK, "")

	if calls, fetches := len(r.confirmations), r.fetches.Load(); calls != 1 || fetches != 1 {
		t.Fatalf("%d confirmations and %d fetches, want one for the subscription and one for the certificate", calls, fetches)
	}
	form := <-r.confirmations
	if form.Get("TopicArn") != snstest.Topic || form.Get("Token") != snstest.Token || form.Get("AuthenticateOnUnsubscribe") != "true" {
		t.Errorf("confirmed with %v", form)
	}
	r.wantNothingQueued()
}

func TestSNSSaysWhyASubscriptionIsNotConfirmed(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	body := snstest.Confirmation(r.origin, "SubscriptionConfirmation").Signed().JSON()
	refuse := func(status int, code string) {
		r.confirmation.Store(&awstest.Reply{Status: status, Body: []byte("<ErrorResponse><Error><Code>" + code + "</Code></Error></ErrorResponse>")})
	}
	refuse(http.StatusForbidden, "AuthorizationError")
	r.post(body, http.StatusServiceUnavailable, "sns:ConfirmSubscription")
	refuse(http.StatusBadRequest, "InvalidParameter")
	r.post(body, http.StatusBadRequest, "subscribe again")
}

func TestSNSTopicsMustBeARNs(t *testing.T) {
	t.Parallel()
	stack := awstest.New(t)
	_, err := ingest.New(t.Context(), ingest.Config{AWS: stack.AWS, Name: stack.Name, SNSTopics: []string{"orders"}})
	if err == nil || !strings.HasPrefix(err.Error(), "Config.SNSTopics: ") {
		t.Errorf("New = %v, want an error that names Config.SNSTopics", err)
	}
}

func TestSNSMessageTwiceThroughTheDoorAndOnceThroughTheInboxIsAppliedOnce(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	message := r.notification("paid").Signed()
	r.post(message.JSON(), http.StatusOK, "queued")
	r.post(message.JSON(), http.StatusOK, "queued")
	r.sendToInbox(message.With("UnsubscribeURL", "differs for each subscription").JSON())

	if got, want := r.work(), (map[string][]string{event.SNS: {snsKey(message)}}); !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("applied %v, want %v", got, want)
	}
}

func TestNothingThroughSNSOrTheInboxReachesAStripeHandler(t *testing.T) {
	t.Parallel()
	r := newSNSRig(t)
	const stripeBody = `{"id":"evt_1","object":"event","type":"invoice.paid","created":1780000000,"livemode":true,"data":{"object":{}}}`
	genuine, err := event.FromStripe([]byte(stripeBody))
	r.check(err)
	r.check(r.events.Send(t.Context(), queue.Job{Event: genuine}))
	wireForm, _ := r.take()

	want := map[string][]string{}
	for _, disguise := range []string{stripeBody, wireForm} {
		var fields map[string]any
		r.check(json.Unmarshal([]byte(disguise), &fields))
		delete(fields, "type") // the door refuses it as a second Type
		for _, send := range []func([]byte){
			func(body []byte) { r.post(body, http.StatusOK, "queued") },
			func(body []byte) { r.sendToInbox(body) },
		} {
			message := r.notification(disguise).Signed()
			maps.Copy(message, fields) // unsigned, so anyone could have added them
			send(message.JSON())
			want[event.SNS] = append(want[event.SNS], snsKey(message))
		}
		want[event.SQS] = append(want[event.SQS], "sqs:"+r.sendToInbox([]byte(disguise)))
	}
	for _, keys := range want {
		slices.Sort(keys)
	}
	if got := r.work(); !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("applied %v, want %v", got, want)
	}
}
