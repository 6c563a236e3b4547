package stripeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/secret"
)

const (
	requestTimeout = 80 * time.Second
	maxAnswer      = 64 << 20
	maxWait        = time.Minute
	// A rate limit lifts by itself, so it is waited out for longer than a failure.
	triesWhenLimited, triesWhenFailing = 8, 4
)

var (
	pathForm   = regexp.MustCompile(`^/v[12]/[^?#\s]+$`)
	errBadPath = errors.New("a path begins with /v1/ or /v2/, and has no query and no empty or dotted part")
)

// transport sends requests at a steady pace, and retries them. The clients that derive from one client share it.
type transport struct {
	base       string
	live       bool
	key        *secret.Secret[string]
	checkedKey atomic.Pointer[string]
	http       *http.Client
	requests   atomic.Int64

	interval time.Duration
	// turn is held by the one caller who waits for next.
	turn chan struct{}
	mu   sync.Mutex
	next time.Time
}

type request struct {
	method, path string
	values       url.Values
	header       http.Header
}

func newTransport(base string, key *secret.Secret[string], rate float64) *transport {
	return &transport{
		base: base, key: key, interval: time.Duration(float64(time.Second) / rate), turn: make(chan struct{}, 1),
		http: &http.Client{
			Timeout: requestTimeout,
			// Stripe never redirects, and following a redirect could send the key in the clear.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func (t *transport) call(ctx context.Context, r request) (json.RawMessage, error) {
	if !pathForm.MatchString(r.path) || path.Clean(r.path) != r.path {
		return nil, fmt.Errorf("ask Stripe for %q: %w", r.path, errBadPath)
	}
	key, err := t.key.Get(ctx)
	if err != nil {
		return nil, err
	}
	var wait time.Duration
	for try := 1; ; try++ {
		if stopped := cmp.Or(backoff.Sleep(ctx, wait), t.awaitTurn(ctx)); stopped != nil {
			if err != nil {
				return nil, fmt.Errorf("%w (%w)", err, stopped)
			}
			return nil, fmt.Errorf("ask Stripe for %s: %w", r.path, stopped)
		}
		var body json.RawMessage
		if body, wait, err = t.send(ctx, key, r); err == nil || Refused(err) {
			return body, err
		}
		wait = min(max(wait, backoff.Delay(5*t.interval, maxWait, try)), maxWait)
		tries := triesWhenFailing
		if statusOf(err) == http.StatusTooManyRequests {
			tries = triesWhenLimited
			t.pause(wait) // the limit is the account's, so every caller waits
		}
		if try >= tries {
			return nil, err
		}
	}
}

// awaitTurn returns when the caller may send a request. A caller who gives up delays nobody else.
func (t *transport) awaitTurn(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for ctx.Err() == nil {
		t.mu.Lock()
		wait := time.Until(t.next)
		t.mu.Unlock()
		if wait <= 0 {
			t.pause(t.interval)
			return nil
		}
		_ = backoff.Sleep(ctx, wait)
	}
	return ctx.Err()
}

// pause holds back all requests for at least d.
func (t *transport) pause(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(d); until.After(t.next) {
		t.next = until
	}
}

// send makes one request. After a failure it also returns how long Stripe asks to wait.
func (t *transport) send(ctx context.Context, key string, r request) (json.RawMessage, time.Duration, error) {
	failure := func(err error) error {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return fmt.Errorf("ask Stripe for %s: %w", r.path, err)
	}
	address, form := t.base+r.path, r.values.Encode()
	if r.method == http.MethodGet && form != "" {
		address, form = address+"?"+form, ""
	}
	out, err := http.NewRequestWithContext(ctx, r.method, address, strings.NewReader(form))
	if err != nil {
		return nil, 0, failure(err)
	}
	out.Header = r.header.Clone()
	out.Header.Set("Authorization", "Bearer "+key)
	t.requests.Add(1)
	answer, err := t.http.Do(out)
	if err != nil {
		return nil, 0, failure(err)
	}
	defer answer.Body.Close()

	body, err := io.ReadAll(io.LimitReader(answer.Body, maxAnswer))
	wellFormed := err == nil && json.Valid(body)
	if wellFormed && answer.StatusCode == http.StatusOK {
		return body, 0, nil
	}
	// Only Stripe's own error counts as its word. A proxy's 404 page does not mean that an object is missing.
	problem := gjson.GetBytes(body, "error")
	if answer.StatusCode != http.StatusTooManyRequests && (!wellFormed || !problem.IsObject()) {
		return nil, 0, failure(fmt.Errorf("the answer (%d) is cut short, or is not Stripe's JSON; check the API's address", answer.StatusCode))
	}
	seconds, _ := strconv.Atoi(answer.Header.Get("Retry-After"))
	return nil, time.Duration(seconds) * time.Second, &Error{
		Path: r.path, Status: answer.StatusCode, Code: problem.Get("code").Str,
		Message: strings.ReplaceAll(problem.Get("message").Str, key, "[key]"),
	}
}
