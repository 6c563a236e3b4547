package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stripe/stripe-go/v76"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/loopback"
)

const (
	pageSize = 100
	// defaultPace is 10 requests a second. Stripe allows 25 in a sandbox, and the account's own code needs some.
	defaultPace = 100 * time.Millisecond
	maxWait     = time.Minute
	// A rate limit lifts by itself, so it is waited out for longer than a failure.
	triesWhenLimited, triesWhenFailing = 8, 4
)

// Key is a Stripe API key.
type Key struct {
	secret string
	live   bool
}

var keyForm = regexp.MustCompile(`^[rs]k_(live|test)_\w+$`)

// ParseKey keeps the text out of its errors.
func ParseKey(text string) (Key, error) {
	const want = "give a restricted key with read access, which begins with rk_live_ or rk_test_"
	match := keyForm.FindStringSubmatch(text)
	switch {
	case match != nil:
		return Key{secret: text, live: match[1] == "live"}, nil
	case text == "":
		return Key{}, errors.New("not set; " + want)
	case strings.HasPrefix(text, "whsec_"):
		return Key{}, errors.New("this is a webhook's signing secret; " + want)
	case strings.HasPrefix(text, "pk_"):
		return Key{}, errors.New("this is a publishable key, which can read nothing; " + want)
	default:
		return Key{}, errors.New("this is not an API key, or it has quotes or spaces; " + want)
	}
}

// Live reports whether the key reads real money.
func (k Key) Live() bool { return k.live }

// Stripe reads one account, one request at a time. It keeps the JSON as it came, since stripe-go's
// structs drop fields, and one event of another API version would fail its whole page.
type Stripe struct {
	// Pace is the least time from one request to the next, and a fifth of the first back-off.
	Pace time.Duration

	backend  stripe.Backend
	key      Key
	requests atomic.Int64

	turn sync.Mutex
	next time.Time
}

// NewStripe makes no call. An empty base is Stripe's own API.
func NewStripe(key Key, base string) (*Stripe, error) {
	at, err := url.Parse(cmp.Or(base, stripe.APIURL))
	if err != nil || at.Scheme != "https" && at.Scheme != "http" || at.Host == "" || at.User != nil || at.RawQuery != "" {
		return nil, errors.New("STRIPE_API_BASE: it must be a URL without credentials or a query, as in " + stripe.APIURL)
	}
	if key.live && at.Scheme == "http" && !loopback.Is(at.Hostname()) {
		return nil, errors.New("STRIPE_API_BASE: a live key is not sent in the clear; use https")
	}
	backend := stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL:               new(at.String()),
		EnableTelemetry:   new(false),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
		MaxNetworkRetries: new(int64(0)), // its own retries skip a 429, and sleep through a cancellation
	})
	return &Stripe{Pace: defaultPace, backend: backend, key: key}, nil
}

// list visits each page of one of Stripe's lists, newest first. It returns nil only after the last.
func (s *Stripe) list(ctx context.Context, list string, filter url.Values, visit func(page []gjson.Result) error) error {
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	maps.Copy(query, filter)
	for {
		reply, err := s.get(ctx, list, query)
		if err != nil {
			return err
		}
		data, more := reply.Get("data"), reply.Get("has_more")
		page := data.Array()
		if !data.IsArray() || !more.IsBool() {
			return fmt.Errorf("read Stripe's %s: the answer is not a list; check STRIPE_API_BASE", list)
		}
		if more.Bool() {
			if len(page) == 0 || idOf(page[len(page)-1]) == query.Get("starting_after") {
				return fmt.Errorf("read Stripe's %s: the list has more, but does not move on", list)
			}
			query.Set("starting_after", idOf(page[len(page)-1]))
		}
		if err := visit(page); err != nil || !more.Bool() {
			return err
		}
	}
}

func (s *Stripe) get(ctx context.Context, path string, query url.Values) (gjson.Result, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	for try := 1; ; try++ {
		if err := backoff.Sleep(ctx, time.Until(s.next)); err != nil {
			return gjson.Result{}, err
		}
		s.next = time.Now().Add(s.Pace)
		s.requests.Add(1)
		var reply stripe.APIResource
		err := s.backend.CallRaw(http.MethodGet, "/v1/"+path+"?"+query.Encode(), s.key.secret, nil, &stripe.Params{Context: ctx}, &reply)
		if err == nil {
			return gjson.ParseBytes(reply.LastResponse.RawJSON), nil
		}
		tries, asked := retryPolicy(err)
		if try >= tries {
			return gjson.Result{}, fmt.Errorf("read Stripe's %s: %s", path, strings.ReplaceAll(explain(err), s.key.secret, "[key]"))
		}
		s.next = time.Now().Add(max(backoff.Delay(5*s.Pace, maxWait, try), min(asked, maxWait)))
	}
}

// retryPolicy says how often a request that fails so is tried, and how long Stripe asks to wait.
func retryPolicy(err error) (tries int, wait time.Duration) {
	refusal, ok := errors.AsType[*stripe.Error](err)
	switch {
	case !ok || refusal.HTTPStatusCode >= http.StatusInternalServerError:
		return triesWhenFailing, 0
	case refusal.HTTPStatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(refusal.LastResponse.Header.Get("Retry-After"))
		return triesWhenLimited, time.Duration(seconds) * time.Second
	default:
		return 1, 0
	}
}

// explain leaves out stripe-go's own text, which quotes the body.
func explain(err error) string {
	if network, ok := errors.AsType[*url.Error](err); ok {
		return network.Err.Error()
	}
	refusal, ok := errors.AsType[*stripe.Error](err)
	if !ok {
		return "the answer is cut short, or is not Stripe's JSON; check STRIPE_API_BASE"
	}
	switch status := refusal.HTTPStatusCode; status {
	case http.StatusUnauthorized:
		return "Stripe does not accept STRIPE_API_KEY (401); it may have been rolled or have expired"
	case http.StatusForbidden:
		return "STRIPE_API_KEY lacks a read permission (403): " + refusal.Msg
	case http.StatusTooManyRequests:
		return "Stripe keeps limiting the rate (429); try again later, or with a shorter --since"
	default:
		return fmt.Sprintf("Stripe answered %d: %s", status, refusal.Msg)
	}
}
