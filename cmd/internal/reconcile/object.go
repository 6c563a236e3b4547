package reconcile

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// The lists that are read, by their paths. stripe-go asks for the layout of API version 2023-10-16, in which a
// charge names its invoice and an invoice its payment, whatever the account's own version.
const (
	events        = "events"
	sessions      = "checkout/sessions"
	invoices      = "invoices"
	charges       = "charges"
	refunds       = "refunds"
	disputes      = "disputes"
	subscriptions = "subscriptions"
)

// createdFrom filters a list to what was created from since to the end of the window.
func (s Scope) createdFrom(since time.Time, filter url.Values) url.Values {
	filter.Set("created[lt]", number(s.Until().Unix()))
	if since.Unix() > 0 {
		filter.Set("created[gte]", number(since.Unix()))
	}
	return filter
}

// idOf returns the ID of an object, or of a link to one, expanded or not.
func idOf(value gjson.Result) string {
	if value.IsObject() {
		return value.Get("id").Str
	}
	return value.Str
}

// paymentOf returns the ID under which billing books the payment that an object belongs to, or "".
func paymentOf(object gjson.Result) string {
	switch object.Get("object").Str {
	case "payment_intent":
		return idOf(object)
	case "charge":
		return cmp.Or(idOf(object.Get("payment_intent")), idOf(object))
	case "invoice_payment":
		object = object.Get("payment")
	}
	return cmp.Or(idOf(object.Get("payment_intent")), idOf(object.Get("charge")))
}

// captured tells a charge that took money from a hold, a failed attempt and a pending debit.
func captured(charge gjson.Result) bool {
	return charge.Get("status").Str == "succeeded" && charge.Get("captured").Bool()
}

// timeOf returns the zero time for a field that is null.
func timeOf(object gjson.Result, path string) time.Time {
	if seconds := object.Get(path).Int(); seconds > 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}

func latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

// money is in Stripe's smallest unit, as the records are.
func money(amount int64, currency string) string { return number(amount) + " " + currency }

// field is one value as Stripe and as the table have it.
type field struct{ name, expected, found string }

// firstDifference returns a finding for the first of an object's fields that differs, or nil.
func firstDifference(kind, id string, fields ...field) *finding {
	for _, f := range fields {
		if f.expected != f.found {
			return &finding{
				Difference: Difference{Kind: kind, ID: id, Field: f.name, Expected: cmp.Or(f.expected, none), Found: cmp.Or(f.found, none)},
				subject:    subjectOf(id),
			}
		}
	}
	return nil
}
