// Package stripetest is a stateful stand-in for Stripe's API. It serves the objects, lists and events that it is given.
package stripetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/stripeapi"
)

// Key and LiveKey are the only keys that an account accepts.
const (
	Key     = "rk_test_standin"
	LiveKey = "rk_live_standin"
)

// Object is a Stripe object, or some of its fields.
type Object = map[string]any

// Account is an [http.Handler] for Stripe's API. Its zero value is an empty account that no server serves yet.
type Account struct {
	// URL is the value for STRIPE_API_BASE, if New made the account.
	URL string
	// PageSize is the most objects in a page, whatever the request's limit. Zero means 100.
	PageSize int

	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mu       sync.Mutex
	objects  map[string]Object
	lists    map[string][]Object
	requests []string
	made     int
}

// New starts an empty account on loopback. Its pages hold three objects, so that a few objects fill several.
func New(tb testing.TB) *Account {
	tb.Helper()
	a := &Account{PageSize: 3}
	server := httptest.NewServer(a)
	tb.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

// Client returns a test-mode client of the account, which hardly waits between requests or retries.
func (a *Account) Client() *stripeapi.Client {
	return must(stripeapi.New(stripeapi.Config{Key: Key, TestMode: true, BaseURL: a.URL, Rate: 1e5}))
}

// Set changes fields of an object, or creates it, without any event. The field "object" decides where it is served:
// a "price" is listed at /v1/prices and found at /v1/prices/ID, and a "checkout.session" at /v1/checkout/sessions.
func (a *Account) Set(id string, fields Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.set(id, fields)
}

func (a *Account) set(id string, fields Object) Object {
	object := Object{"id": id}
	maps.Copy(object, a.objects[id])
	maps.Copy(object, fields)
	if a.objects == nil {
		a.objects = map[string]Object{}
	}
	a.objects[id] = object
	return object
}

// Add stores whole objects, given as JSON, as Set does.
func (a *Account) Add(objects ...[]byte) {
	for _, text := range objects {
		object := decode[Object](text)
		a.Set(fmt.Sprint(object["id"]), object)
	}
}

// Get returns an object as it stands, or nil. The caller must not change it.
func (a *Account) Get(id string) Object {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.objects[id]
}

// Remove makes the account forget objects or events.
func (a *Account) Remove(ids ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range ids {
		delete(a.objects, id)
	}
}

// SetList makes a path such as "/v1/checkout/sessions/cs_1/line_items" list these objects, in this order.
func (a *Account) SetList(path string, objects ...Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lists == nil {
		a.lists = map[string][]Object{}
	}
	a.lists[path] = append([]Object{}, objects...)
}

// Load reads a JSON file of the form {"/v1/prices": [{…}], "/v1/invoices/in_1/lines": [{…}]}.
func (a *Account) Load(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	for path, objects := range decode[map[string][]Object](text) {
		for _, object := range objects {
			if listOf(object) == path {
				a.Set(fmt.Sprint(object["id"]), object)
			}
		}
		if len(objects) == 0 || listOf(objects[0]) != path {
			a.SetList(path, objects...)
		}
	}
	return nil
}

// Publish serves events at /v1/events, and thin ones at /v2/core/events. An event that is not published is one that
// Stripe failed to create.
func (a *Account) Publish(events ...event.Event) {
	for _, e := range events {
		body := decode[Object](e.Body)
		if body["object"] != "v2.core.event" {
			body["object"], body["created"] = "event", e.Time.Unix()
		}
		a.Set(e.ID, body)
	}
}

// Thin publishes a snapshot event with its thin twin, and returns the notification that Stripe would push. Only the
// twin at /v2/core/events/ID has the field snapshot_event.
func (a *Account) Thin(snapshot event.Event) []byte {
	a.Publish(snapshot)
	object := decode[struct{ Data struct{ Object Object } }](snapshot.Body).Data.Object
	id := "evt_thin_" + strings.TrimPrefix(snapshot.ID, "evt_")
	thin := Object{
		"id": id, "object": "v2.core.event", "type": "v1." + snapshot.Type, "livemode": snapshot.Live,
		"created":        snapshot.Time.UTC().Format("2006-01-02T15:04:05.000Z"),
		"related_object": Object{"id": object["id"], "type": object["object"], "url": fmt.Sprint(listOf(object), "/", object["id"])},
	}
	if snapshot.Account != "" {
		thin["context"] = snapshot.Account
	}
	a.Set(id, thin)
	a.Set(id, Object{"snapshot_event": snapshot.ID})
	return encode(thin)
}

// Requests returns the requests so far, each as "GET /v1/prices/price_1?query".
func (a *Account) Requests() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// Intercept shows f each request from now on. It returns true for one that it has answered.
func (a *Account) Intercept(f func(http.ResponseWriter, *http.Request) bool) { a.intercept.Store(&f) }

// Refuse answers with one of Stripe's errors.
func Refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	_, _ = w.Write(encode(Object{"error": Object{"type": "invalid_request_error", "message": message}}))
}

func encode(value any) []byte { return must(json.Marshal(value)) }

func decode[T any](text []byte) (value T) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return must(value, err)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
