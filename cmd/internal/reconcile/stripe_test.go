package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-go/v76"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

func ignore([]gjson.Result) error { return nil }

func TestABadAnswerIsOneClearErrorWithoutTheKey(t *testing.T) {
	refusal := `{"error":{"message":"No for ` + stripetest.Key + `."}}`
	for _, c := range []struct {
		status     int
		body, want string
		tries      int64
	}{
		{401, refusal, "does not accept STRIPE_API_KEY", 1},
		{403, refusal, "lacks a read permission (403): No for [key].", 1},
		{429, refusal, "keeps limiting the rate", 8},
		{500, refusal, "Stripe answered 500", 4},
		{502, "<html>" + stripetest.Key, "not Stripe's JSON", 4},
		{200, `{"data":[{"receipt_email":"` + stripetest.Key, "cut short", 4},
		{200, `{}`, "not a list", 1},
		{200, `{"data":[]}`, "not a list", 1},
		{200, `{"data":[],"has_more":true}`, "does not move on", 1},
		{200, `{"data":[{"id":"ch_1"}],"has_more":true}`, "does not move on", 2},
	} {
		account := stripetest.New(t)
		var tries atomic.Int64
		account.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			tries.Add(1)
			w.Header().Set("Request-Id", "req_1")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
			return true
		})
		err := connect(t, account.URL).list(t.Context(), charges, nil, ignore)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), stripetest.Key) || tries.Load() != c.tries {
			t.Errorf("%d %s: %v after %d tries, want %q after %d", c.status, c.body, err, tries.Load(), c.want, c.tries)
		}
	}
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func TestRequestsKeepTheirPaceAndWaitAsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []string
		began := time.Now()
		s := connect(t, "http://127.0.0.1")
		s.Pace = defaultPace
		s.backend.(*stripe.BackendImplementation).HTTPClient = &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("X-Stripe-Client-Telemetry") != "" {
				t.Error("telemetry is on")
			}
			starts = append(starts, time.Since(began).String())
			reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Request-Id": {"req_1"}, "Retry-After": {"7"}}}
			body := fmt.Sprintf(`{"data":[{"id":"ch_%d"}],"has_more":true}`, len(starts))
			if len(starts) == 3 || len(starts) == 5 {
				reply.StatusCode, body = http.StatusTooManyRequests, `{"error":{}}`
			}
			reply.Body = io.NopCloser(strings.NewReader(body))
			return reply, nil
		})}

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if err := s.list(ctx, charges, nil, ignore); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 10*time.Second {
			t.Errorf("it ended after %s with %v, want the cancellation to cut the last wait short", time.Since(began), err)
		}
		same(t, "starts", starts, []string{"0s", "100ms", "200ms", "7.2s", "7.3s"})
	})
}

func TestALiveKeyIsNotSentInTheClear(t *testing.T) {
	live, err := ParseKey("rk_live_1")
	must(t, err)
	for base, allowed := range map[string]bool{
		"": true, "https://stripe.example": true, "http://127.0.0.1:1": true, "http://localhost:1": true, "http://stripe.example": false,
		"stripe.example": false, "https://user:password@stripe.example": false,
	} {
		if _, err := NewStripe(live, base); (err == nil) != allowed {
			t.Errorf("%q: %v", base, err)
		}
	}
}
