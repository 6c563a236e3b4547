package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/limit"
	"github.com/hookonce/hookonce/internal/provider"
)

// NewReader returns a reader whose events match "SOURCE:message". It takes any message, and takes
// an SNS notification out of its envelope.
//
// The key is "attribute:NAME", "body:PATH" for a field of a JSON body, or several of those joined
// with "+". If it is empty, the key is the ID of the SNS or EventBridge envelope, or else of the message.
func NewReader(source, key string) (Reader, error) {
	if err := provider.CheckName(source); err != nil {
		return nil, err
	}
	r := messageReader{source: source}
	if key == "" {
		return r, nil
	}
	for part := range strings.SplitSeq(key, "+") {
		place, name, _ := strings.Cut(part, ":")
		// A path with wildcards or brackets could match nothing and still give a value, which would merge messages.
		if place != "attribute" && place != "body" || name == "" || strings.ContainsAny(name, "*?#|[]{}!,$") {
			return nil, errors.New("a key is attribute:NAME or body:PATH, as in body:order.items.0.id, or several of those joined with +")
		}
		r.key = append(r.key, keyPart{inBody: place == "body", name: name})
	}
	return r, nil
}

type messageReader struct {
	source string
	key    []keyPart
}

type keyPart struct {
	inBody bool
	name   string
}

func (r messageReader) Source() string { return r.source }

func (r messageReader) Read(_ context.Context, m Message) (event.Event, error) {
	e := event.Event{ID: m.ID, Attributes: m.Attributes, Body: m.Body}
	if sns, err := event.FromSNS(m.Body); err == nil {
		e = event.Event{ID: sns.ID, Time: sns.Time, Attributes: sns.Attributes, Body: sns.Content()}
	}
	if err := limit.CheckDepth(e.Body); err != nil {
		return e, Permanent(err)
	}
	var body gjson.Result
	if gjson.ValidBytes(e.Body) {
		body = gjson.ParseBytes(e.Body)
	}
	// S3 sends this once, when a bucket's notifications are set up.
	if body.Get("Event").Str == "s3:TestEvent" && body.Get("Service").Str == "Amazon S3" {
		return e, ErrIgnore
	}
	if isEventBridge(body) {
		e.ID = escapeKey(body.Get("id").Str)
		if at, err := time.Parse(time.RFC3339, body.Get("time").Str); err == nil && at.Unix() > 0 {
			e.Time = at.UTC()
		}
	}
	if len(r.key) > 0 {
		e.ID = r.keyOf(e.Attributes, body)
	}
	return e, nil
}

func isEventBridge(body gjson.Result) bool {
	return body.Get("detail-type").Exists() && body.Get("detail").IsObject() && body.Get("source").Str != "" && body.Get("id").Str != ""
}

// keyOf returns "" unless the message has every part of the key.
func (r messageReader) keyOf(attributes map[string]string, body gjson.Result) string {
	values := make([]string, len(r.key))
	for i, part := range r.key {
		value := attributes[part.name]
		if part.inBody {
			field := body.Get(part.name)
			if value = field.Str; field.Type == gjson.Number {
				value = field.Raw // A float64 would merge long numbers.
			}
		}
		if strings.TrimSpace(value) == "" {
			return ""
		}
		values[i] = escapeKey(value)
	}
	key := strings.Join(values, "+")
	if len(key) > limit.MaxLabel {
		return fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(key)))
	}
	return key
}

// escapeKey makes any text printable ASCII without "+", and keeps different texts different.
func escapeKey(text string) string {
	var key []byte
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '%' || c == '+' {
			key = fmt.Appendf(key, "%%%02X", c)
		} else {
			key = append(key, c)
		}
	}
	return string(key)
}
