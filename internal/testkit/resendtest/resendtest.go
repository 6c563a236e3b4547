// Package resendtest stands in for Resend's API, with its idempotency keys and its rate limit.
package resendtest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Key is the API key that the stand-in takes.
const Key = "re_Test_123"

// Email is one that the stand-in has delivered.
type Email struct {
	Key                           string `json:"-"`
	From, To, Subject, Text, HTML string
	ReplyTo                       string `json:"reply_to"`
}

// API is an http.Handler. Set its fields before the first request.
type API struct {
	// Rate is the limit in requests a second. Zero means 10,000.
	Rate int
	// Deliver, if set, is called for each new email while its key is in use. If it returns false, the reply is lost.
	Deliver func(Email) (reply bool)

	mu        sync.Mutex
	keys      map[string]*request
	emails    []Email
	second    int64
	used      int
	throttled int
}

type request struct {
	body []byte
	done bool
}

// Emails returns what has been delivered.
func (a *API) Emails() []Email {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.emails)
}

// Throttled counts the requests that were over the limit.
func (a *API) Throttled() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.throttled
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	email := Email{Key: r.Header.Get("Idempotency-Key")}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Key || r.UserAgent() == "" || r.URL.Path != "/emails":
		answer(w, http.StatusForbidden, "invalid_api_key")
		return
	case err != nil || json.Unmarshal(body, &email) != nil || email.From == "" || email.To == "":
		answer(w, http.StatusUnprocessableEntity, "missing_required_field")
		return
	}
	first, status, name := a.admit(w.Header(), email, body)
	if first != nil {
		reply := a.Deliver == nil || a.Deliver(email)
		a.mu.Lock()
		first.done = true
		a.mu.Unlock()
		if !reply {
			panic(http.ErrAbortHandler)
		}
	}
	answer(w, status, name)
}

// admit returns the request if it is the first with its key.
func (a *API) admit(h http.Header, email Email, body []byte) (first *request, status int, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	limit := a.Rate
	if limit == 0 {
		limit = 10_000
	}
	if now := time.Now().Unix(); now != a.second {
		a.second, a.used = now, 0
	}
	a.used++
	h.Set("Ratelimit-Limit", strconv.Itoa(limit))
	h.Set("Ratelimit-Remaining", strconv.Itoa(max(limit-a.used, 0)))
	h.Set("Ratelimit-Reset", "1")
	switch earlier := a.keys[email.Key]; {
	case a.used > limit:
		a.throttled++
		h.Set("Retry-After", "1")
		return nil, http.StatusTooManyRequests, "rate_limit_exceeded"
	case earlier == nil || email.Key == "":
	case !bytes.Equal(earlier.body, body):
		return nil, http.StatusConflict, "invalid_idempotent_request"
	case !earlier.done:
		return nil, http.StatusConflict, "concurrent_idempotent_requests"
	default:
		return nil, http.StatusOK, ""
	}
	if a.keys == nil {
		a.keys = map[string]*request{}
	}
	first = &request{body: body}
	a.keys[email.Key], a.emails = first, append(a.emails, email)
	return first, http.StatusOK, ""
}

func answer(w http.ResponseWriter, status int, name string) {
	reply := map[string]any{"id": "email_1"}
	if status != http.StatusOK {
		reply = map[string]any{"statusCode": status, "name": name, "message": "refused"}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) //nolint:errchkjson // a plain map
}
