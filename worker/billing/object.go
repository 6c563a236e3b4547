package billing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/worker"
)

const (
	// maxNumber is the largest integer that every JSON reader holds exactly.
	maxNumber   = 1<<53 - 1
	maxIDLength = 255
)

// object is a Stripe object, split into its fields in one pass. It remembers the first field that it could not
// read, so that a reader asks for all it needs and checks err once.
type object struct {
	fields []field
	err    error
}

type field struct{ name, raw string }

func parseObject(text string) *object {
	o := &object{fields: make([]field, 0, 48)}
	parsed := gjson.Parse(text)
	if !parsed.IsObject() {
		o.refuse("data.object", "an object", parsed)
		return o
	}
	parsed.ForEach(func(name, value gjson.Result) bool {
		o.fields = append(o.fields, field{name.Str, value.Raw})
		return true
	})
	return o
}

// refuse fails the event for good, since a retry would read the same bytes. The value stays out of the error,
// which is logged.
func (o *object) refuse(name, want string, got gjson.Result) {
	fault := "is not " + want
	if got.Type == gjson.Null {
		fault = "is missing, and must be " + want
	}
	o.fail(fmt.Errorf("%s %s", name, fault))
}

func (o *object) fail(cause error) {
	if o.err == nil {
		o.err = worker.Permanent(fmt.Errorf("billing booked nothing: %w", cause))
	}
}

func (o *object) get(name string) gjson.Result {
	for _, f := range o.fields {
		if f.name == name {
			return gjson.Parse(f.raw)
		}
	}
	return gjson.Result{}
}

// text returns a string field, or "" for anything else.
func (o *object) text(name string) string {
	return o.get(name).Str
}

// link returns the ID of the object that a field names, expanded or not, or "".
func (o *object) link(name string) string {
	return o.checkID(name, o.get(name))
}

func (o *object) checkID(name string, value gjson.Result) string {
	if value.IsObject() {
		value = value.Get("id")
	}
	if value.Type != gjson.Null && value.Type != gjson.String || len(value.Str) > maxIDLength {
		o.refuse(name, "an ID", value)
	}
	return value.Str
}

// id returns the first of the named fields that holds an ID. One must.
func (o *object) id(names ...string) string {
	for _, name := range names {
		if id := o.link(name); id != "" {
			return id
		}
	}
	o.refuse(strings.Join(names, " or "), "an ID", gjson.Result{})
	return ""
}

// number returns a field that must be a whole number, such as an amount.
func (o *object) number(name string) int64 {
	return o.checkNumber(name, o.get(name))
}

// numberOrZero is number for a field that some API versions leave out.
func (o *object) numberOrZero(name string) int64 {
	if !o.get(name).Exists() {
		return 0
	}
	return o.number(name)
}

func (o *object) checkNumber(name string, value gjson.Result) int64 {
	n, err := strconv.ParseInt(value.Raw, 10, 64)
	if err != nil || n < 0 || n > maxNumber {
		o.refuse(name, "a whole number from 0 up", value)
		return 0
	}
	return n
}

// amountIn returns the named field, or the field amount in versions that lack it.
func (o *object) amountIn(name string) int64 {
	if !o.get(name).Exists() {
		return o.number("amount")
	}
	o.numberOrZero("amount") // If this one is garbled, the other is not to be trusted either.
	return o.number(name)
}

func (o *object) currency() string {
	value := o.get("currency")
	code := strings.ToLower(value.Str)
	if !isCurrency(code) {
		o.refuse("currency", "a three-letter code", value)
	}
	return code
}

// flag returns a boolean field, or absent if it is missing or null.
func (o *object) flag(name string, absent bool) bool {
	value := o.get(name)
	if value.Type == gjson.Null {
		return absent
	}
	if !value.IsBool() {
		o.refuse(name, "true or false", value)
	}
	return value.Bool()
}

// statusIs reports whether the status is one of those given. An object without one takes its event's word.
func (o *object) statusIs(statuses ...string) bool {
	status := o.text("status")
	return status == "" || slices.Contains(statuses, status)
}

func readMetadata(value gjson.Result) map[string]string {
	metadata := map[string]string{}
	if value.IsObject() {
		value.ForEach(func(key, value gjson.Result) bool {
			if value.Type != gjson.Null {
				metadata[key.Str] = value.String()
			}
			return true
		})
	}
	return metadata
}

func isCurrency(code string) bool {
	return len(code) == 3 && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz") == ""
}

// idOf returns the ID of an object or of a link to one, or "" if that is no ID.
func idOf(value gjson.Result) string {
	if value.IsObject() {
		value = value.Get("id")
	}
	if len(value.Str) > maxIDLength {
		return ""
	}
	return value.Str
}

// firstPresent returns the first value that is neither missing nor null.
func firstPresent(values ...gjson.Result) gjson.Result {
	for _, value := range values {
		if value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}
