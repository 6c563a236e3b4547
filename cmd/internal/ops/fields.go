package ops

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Field is one field of a record, as people read it.
type Field struct {
	// Name has dots in it if the field is Nested in an object or an array, as in "metadata.order_id".
	Name, Value string
	Nested      bool
	// Searchable marks an ID or an address that leads to a customer or an event.
	Searchable bool
}

// maxFieldDepth is how deeply objects are taken apart. What lies deeper is shown as JSON.
const maxFieldDepth = 3

var (
	moneyField = regexp.MustCompile(`^(amount(_.*)?|total|discount|presentment_amount)$`)
	timeField  = regexp.MustCompile(`^(created|start|end)$|_(at|start|end|date|anchor|attempt)$`)
	stripeID   = regexp.MustCompile(`^(cus|pi|cs|in|sub|evt)_\w+$`)
)

// Fields is the record without its ID, its empty fields and billing's bookkeeping. In billing's records,
// amounts are written as money and Unix times as dates.
func (r Record) Fields() (fields []Field) {
	billed := r.IsBillings()
	var walk func(path []string, object gjson.Result, currency string)
	walk = func(path []string, object gjson.Result, currency string) {
		currency = cmp.Or(object.Get("presentment_currency").Str, object.Get("currency").Str, currency)
		for key, value := range object.ForEach {
			name := key.String()
			path := append(slices.Clip(path), name)
			switch {
			case path[0] == "id", value.String() == "":
			case billed && path[0] == "confirmation" && value.Str == "queued":
				// The record never learns what became of its email, so this would be out of date.
			case value.Type == gjson.JSON && len(path) < maxFieldDepth:
				walk(path, value, currency)
			default:
				f := Field{Name: strings.Join(path, "."), Value: plainText(value), Nested: len(path) > 1, Searchable: stripeID.MatchString(value.Str)}
				if billed && !strings.Contains(f.Name, "metadata.") {
					f = billingField(f, name, value, currency)
				}
				fields = append(fields, f)
			}
		}
	}
	walk(nil, gjson.ParseBytes(r.public()), "")
	return fields
}

func plainText(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

func billingField(f Field, name string, value gjson.Result, currency string) Field {
	switch {
	case name == "email" || name == "owner":
		f.Searchable = true
	case value.Type != gjson.Number:
	case moneyField.MatchString(name) && currency != "":
		f.Value = About{Amount: value.Int(), Currency: currency}.Money()
	case timeField.MatchString(name) && value.Int() > 0:
		f.Value = Date(time.Unix(value.Int(), 0))
	}
	return f
}

// Date writes a time for people.
func Date(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
