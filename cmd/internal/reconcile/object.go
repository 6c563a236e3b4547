package reconcile

import (
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/worker/billing"
)

// idOf returns the ID of an object, or of a link to one, expanded or not.
func idOf(value gjson.Result) string {
	if value.IsObject() {
		return value.Get("id").Str
	}
	return value.Str
}

func paymentOf(object gjson.Result) string { return billing.PaymentOf([]byte(object.Raw)) }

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
