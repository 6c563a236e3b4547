package stripetest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hookonce/hookonce/stripeapi"
)

// ServeHTTP answers as Stripe does: with paging, filters, expansion, and 404 for what the account lacks.
func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	a.requests = append(a.requests, r.Method+" "+r.URL.RequestURI())
	a.mu.Unlock()
	if f := a.intercept.Load(); f != nil && (*f)(w, r) {
		return
	}
	switch given := r.Header.Get("Authorization"); {
	case given != "Bearer "+Key && given != "Bearer "+LiveKey:
		Refuse(w, http.StatusUnauthorized, "Invalid API Key provided: "+given)
	case r.ParseForm() != nil || len(r.Form["types[]"]) > 20:
		Refuse(w, http.StatusBadRequest, "The parameters are malformed, or name more than 20 types.")
	case r.Method != http.MethodGet && !strings.HasPrefix(r.URL.Path, endpoints):
		Refuse(w, http.StatusForbidden, "The key may only read.")
	default:
		if answer := a.answer(r); answer != nil {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(encode(answer)) //nolint:gosec // JSON for a test, not a page
		} else {
			Refuse(w, http.StatusNotFound, "No such object: "+r.URL.Path)
		}
	}
}

func (a *Account) answer(r *http.Request) Object {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := r.URL.Path
	list, id := path.Split(at)
	object := a.objects[id]
	switch given, isGiven := a.lists[at]; {
	case r.Method == http.MethodPost:
		return a.saveEndpoint(strings.TrimPrefix(strings.TrimPrefix(at, endpoints), "/"), r.Form)
	case r.Method == http.MethodDelete:
		delete(a.objects, id)
		return object
	case isGiven:
		return a.page(given, r.Form)
	case object != nil && listOf(object)+"/" == list:
		return a.expandAll(object, r.Form, "")
	case list == "/v1/" || at == "/v1/checkout/sessions":
		return a.page(a.newestFirst(at), r.Form)
	default:
		return nil
	}
}

// listOf returns the path that lists objects of this one's kind.
func listOf(object Object) string {
	kind := strings.ReplaceAll(fmt.Sprint(object["object"]), ".", "/")
	if strings.HasPrefix(kind, "v2/") {
		return "/" + kind + "s"
	}
	return "/v1/" + kind + "s"
}

func (a *Account) newestFirst(list string) (listed []Object) {
	for _, object := range a.objects {
		if listOf(object) == list {
			listed = append(listed, object)
		}
	}
	slices.SortFunc(listed, func(x, y Object) int {
		return cmp.Or(cmp.Compare(number(y["created"]), number(x["created"])), cmp.Compare(fmt.Sprint(y["id"]), fmt.Sprint(x["id"])))
	})
	return listed
}

func (a *Account) page(listed []Object, query url.Values) Object {
	listed = listed[1+slices.IndexFunc(listed, func(o Object) bool { return o["id"] == query.Get("starting_after") }):]
	size := min(cmp.Or(a.PageSize, stripeapi.PageSize), cmp.Or(int(number(query.Get("limit"))), 10))
	page := []Object{}
	for _, object := range listed {
		if !matches(object, query) {
			continue
		}
		if len(page) == size {
			return Object{"object": "list", "data": page, "has_more": true}
		}
		page = append(page, a.expandAll(object, query, "data."))
	}
	return Object{"object": "list", "data": page, "has_more": false}
}

// matches applies a list's filters. A parameter without a rule of its own, such as payment[type], names a field.
func matches(object Object, query url.Values) bool {
	for name, values := range query {
		var ok bool
		switch value := values[0]; name {
		case "limit", "starting_after", "expand[]":
			ok = true
		case "created[gte]":
			ok = number(object["created"]) >= number(value)
		case "created[lt]":
			ok = number(object["created"]) < number(value)
		case "types[]":
			ok = slices.Contains(values, fmt.Sprint(object["type"]))
		default:
			ok = name == "status" && value == "all" || fmt.Sprint(field(object, name)) == value
		}
		if !ok {
			return false
		}
	}
	return query.Has("status") || object["object"] != "subscription" || object["status"] != "canceled"
}

func field(object Object, parameter string) any {
	name, inner, nested := strings.Cut(strings.TrimSuffix(parameter, "]"), "[")
	if outer, ok := object[name].(Object); ok && nested {
		return outer[inner]
	}
	return object[name]
}

func number(value any) int64 {
	n, _ := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return n
}

func (a *Account) expandAll(object Object, query url.Values, prefix string) Object {
	for _, link := range query["expand[]"] {
		object = a.expand(object, strings.TrimPrefix(link, prefix))
	}
	return object
}

// expand replaces the IDs along a dotted path by their objects, in a copy.
func (a *Account) expand(object Object, link string) Object {
	name, rest, _ := strings.Cut(link, ".")
	linked, ok := object[name].(Object)
	if !ok {
		linked = a.objects[fmt.Sprint(object[name])]
	}
	if linked == nil {
		return object
	}
	object = maps.Clone(object)
	object[name] = a.expand(linked, rest)
	return object
}

const endpoints = "/v1/webhook_endpoints"

// saveEndpoint creates a webhook endpoint, or updates the one with this ID. Only a new one shows its secret.
func (a *Account) saveEndpoint(id string, form url.Values) Object {
	fields := Object{}
	for name, values := range form {
		switch name {
		case "enabled_events[]":
			fields["enabled_events"] = values
		case "disabled":
			fields["status"] = map[string]string{"true": "disabled", "false": "enabled"}[values[0]]
		default:
			fields[name] = values[0]
		}
	}
	if id != "" {
		if a.objects[id] == nil {
			return nil
		}
		return a.set(id, fields)
	}
	a.made++
	fields["object"], fields["status"], fields["created"] = "webhook_endpoint", "enabled", a.made
	endpoint := maps.Clone(a.set(fmt.Sprint("we_", a.made), fields))
	endpoint["secret"] = fmt.Sprint("whsec_standin", a.made)
	return endpoint
}
