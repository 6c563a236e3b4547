package outbox

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/resendtest"
)

func throughResend(t *testing.T, api http.Handler) Config {
	t.Helper()
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return Config{MailURL: "resend://" + resendtest.Key, ResendBaseURL: server.URL}
}

func TestThroughResendEachEmailGoesOnceDespiteLostReplies(t *testing.T) {
	t.Parallel()
	var delivered atomic.Int32
	api := &resendtest.API{Deliver: func(resendtest.Email) bool { return delivered.Add(1)%2 == 0 }}
	r := newRig(t, throughResend(t, api))
	r.storeAll(r.emails(30, "example.com"), due)
	r.store(r.email(Email{ReplyTo: "help@example.com", Subject: "Hello"}), due)
	awstest.Eventually(t, "all are sent", func() bool { r.sweepAll(); return r.sent() == 31 })
	for _, email := range api.Emails() {
		if !strings.Contains(email.From, "<billing@example.com>") || (email.ReplyTo == "help@example.com") != (email.Subject == "Hello") {
			t.Errorf("got %+v", email)
		}
	}
	if delivered.Load() != 31 {
		t.Errorf("%d emails were delivered", delivered.Load())
	}
}

func TestAnEmailInDoubtGoesAgainOnlyWhileItsKeyProtectsIt(t *testing.T) {
	t.Parallel()
	api := &resendtest.API{}
	cfg := throughResend(t, api)
	r := newRig(t, cfg)
	inDoubtFor := func(d time.Duration) func(*table.Effect) {
		return func(e *table.Effect) { e.InDoubt, e.RepeatUntil = true, time.Now().Add(d) }
	}
	effects := r.emails(4, "example.com")
	r.wantState(r.try(effects[0], inDoubtFor(time.Hour)), table.Sent)
	r.wantState(r.try(effects[1], inDoubtFor(-time.Second)), table.Uncertain)

	// Neither another provider nor another sender's address knows the first request.
	address, taken := scriptedServer(t, nil)
	r.wantState(r.restarted(Config{MailURL: "smtp://" + address}).try(effects[2], inDoubtFor(time.Hour)), table.Uncertain)
	cfg.MailFrom = "other@example.com"
	r.wantState(r.restarted(cfg).try(effects[0], inDoubtFor(time.Hour)), table.Uncertain)
	if len(api.Emails()) != 1 || taken.Load() != 0 {
		t.Errorf("%d emails through Resend and %d through SMTP", len(api.Emails()), taken.Load())
	}

	// A copy that an operator asks for has a key of its own, or Resend would drop it.
	must(0, r.change(effects[0], delivery.Retry{Due: time.Now(), Again: true}.Reopen))
	if r.sweepAll(); len(api.Emails()) != 2 {
		t.Errorf("%d emails after a second was asked for", len(api.Emails()))
	}
}

func TestResendsRateLimitIsObeyed(t *testing.T) {
	t.Parallel()
	api := &resendtest.API{Rate: 10}
	r := newRig(t, throughResend(t, api))
	r.storeAll(r.emails(30, "example.com"), due)
	awstest.Eventually(t, "all are sent", func() bool { r.sweepAll(); return r.sent() == 30 })
	if api.Throttled() > resendWidth {
		t.Errorf("%d requests were over the limit", api.Throttled())
	}
}

func TestWhatEachResendReplyMakesOfAnEmail(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status      int
		body, state string
	}{
		{409, `{"name":"concurrent_idempotent_requests"}`, table.Pending},
		{409, `{"name":"invalid_idempotent_request"}`, table.Uncertain},
		{403, `{"name":"validation_error","message":"The example.com domain is not verified."}`, table.Pending},
		{429, `{"name":"daily_quota_exceeded"}`, table.Pending},
		{422, `{"name":"invalid_from_address"}`, table.Pending},
		{422, `{"name":"validation_error","message":"Invalid to field: Buyer@example.com"}`, table.Dead},
		{500, ``, table.Pending},
	} {
		r := newRig(t, throughResend(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		})))
		r.wantState(r.try(r.email(Email{})), c.state)
		if shown := strings.ToLower(r.log.String()); strings.Contains(shown, "buyer") || strings.Contains(shown, "re_test") {
			t.Errorf("the log shows %s", shown)
		}
	}
	if _, err := Senders(aws.Config{}, Config{MailURL: "resend://key", MailFrom: "a@example.com", ResendBaseURL: "http://mail.example"}); err == nil {
		t.Error("the key may leave the machine without TLS")
	}
}
