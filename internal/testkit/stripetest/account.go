// Package stripetest is a stateful stand-in for the lists of Stripe's API, in the layout of version 2023-10-16.
package stripetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookonce/hookonce/event"
)

// Key is the only key that an account accepts.
const Key = "rk_test_standin"

// pageSize is small, so that a few objects fill several pages.
const pageSize = 3

// Object is a Stripe object, or some of its fields.
type Object = map[string]any

// Account serves the objects and events that a test has given it.
type Account struct {
	// URL is the value for STRIPE_API_BASE.
	URL string

	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mu      sync.Mutex
	objects map[string]Object
	events  int
}

// New starts an empty account on loopback.
func New(tb testing.TB) *Account {
	tb.Helper()
	a := &Account{objects: map[string]Object{}}
	server := httptest.NewServer(http.HandlerFunc(a.serve))
	tb.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

// Intercept shows f each request from now on. It returns true for one that it has answered.
func (a *Account) Intercept(f func(http.ResponseWriter, *http.Request) bool) { a.intercept.Store(&f) }

// Refuse answers with one of Stripe's errors.
func Refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	_, _ = w.Write(encode(Object{"error": Object{"type": "invalid_request_error", "message": message}}))
}

// Publish adds events to the account's list. An event that is not published is one that Stripe failed to create.
func (a *Account) Publish(events ...event.Event) {
	for _, e := range events {
		var body Object
		if err := json.Unmarshal(e.Body, &body); err != nil {
			panic(err)
		}
		body["created"] = e.Time.Unix()
		a.Set(e.ID, body)
	}
}

// Set changes fields of an object, or creates it, without any event.
func (a *Account) Set(id string, fields Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	object := Object{"id": id}
	maps.Copy(object, a.objects[id])
	maps.Copy(object, fields)
	a.objects[id] = object
}

func (a *Account) get(id string) Object {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.objects[id]
}

func (a *Account) serve(w http.ResponseWriter, r *http.Request) {
	if f := a.intercept.Load(); f != nil && (*f)(w, r) {
		return
	}
	path, query := strings.TrimPrefix(r.URL.Path, "/v1/"), r.URL.Query()
	invoice := a.get(strings.TrimPrefix(path, "invoices/"))
	switch given := r.Header.Get("Authorization"); {
	case given != "Bearer "+Key:
		Refuse(w, http.StatusUnauthorized, "Invalid API Key provided: "+given)
	case r.Method != http.MethodGet:
		Refuse(w, http.StatusForbidden, "The key may only read.")
	case len(query["types[]"]) > 20:
		Refuse(w, http.StatusBadRequest, "At most 20 types.")
	case invoice != nil:
		_, _ = w.Write(encode(invoice))
	default:
		_, _ = w.Write(encode(a.page(strings.ReplaceAll(strings.TrimSuffix(path, "s"), "/", "."), query)))
	}
}

func (a *Account) page(kind string, query url.Values) Object {
	a.mu.Lock()
	defer a.mu.Unlock()
	listed := []Object{}
	for _, object := range a.objects {
		if object["object"] == kind && matches(object, query) {
			listed = append(listed, object)
		}
	}
	slices.SortFunc(listed, func(x, y Object) int {
		return cmp.Or(cmp.Compare(y["created"].(int64), x["created"].(int64)), cmp.Compare(y["id"].(string), x["id"].(string)))
	})
	listed = listed[1+slices.IndexFunc(listed, func(o Object) bool { return o["id"] == query.Get("starting_after") }):]
	page := listed[:min(len(listed), pageSize)]
	for i := range page {
		for _, path := range query["expand[]"] {
			page[i] = a.expand(page[i], strings.TrimPrefix(path, "data."))
		}
	}
	return Object{"object": "list", "data": page, "has_more": len(listed) > pageSize}
}

func matches(object Object, query url.Values) bool {
	created := object["created"].(int64)
	from, _ := strconv.ParseInt(query.Get("created[gte]"), 10, 64)
	until, _ := strconv.ParseInt(query.Get("created[lt]"), 10, 64)
	status := query.Get("status")
	switch {
	case created < from || until > 0 && created >= until:
		return false
	case query.Has("types[]"):
		return slices.Contains(query["types[]"], object["type"].(string))
	case query.Has("charge"):
		return object["charge"] == query.Get("charge")
	case status == "":
		return object["object"] != "subscription" || object["status"] != "canceled"
	default:
		return status == "all" || object["status"] == status
	}
}

func (a *Account) expand(object Object, path string) Object {
	name, rest, _ := strings.Cut(path, ".")
	linked := a.objects[fmt.Sprint(object[name])]
	if linked == nil {
		return object
	}
	object = maps.Clone(object)
	object[name] = a.expand(linked, rest)
	return object
}

func encode(object Object) []byte {
	text, err := json.Marshal(object)
	if err != nil {
		panic(err)
	}
	return text
}
