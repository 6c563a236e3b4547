package event_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
)

const notification = `{"Type":"Notification","MessageId":"m-1","TopicArn":"arn:aws:sns:eu-west-1:123456789012:orders",
	"Timestamp":"2027-01-01T10:40:00.000Z","Subject":null,"Message":"{\"id\":\"caf\u00e9\"}"}`

var stripeEvents = map[string]struct{ account, content string }{
	`{"id":"evt_1","type":"a.b","created":1798800000,"livemode":true,"object":"event","context":"acct_own"}`:           {"", ""},
	`{"id":"evt_1","type":"a.b","created":1798800000,"livemode":true,"context":"acct_1","object":"v2.core.event"}`:     {"acct_1", ""},
	`{"id":"evt_1","type":"a.b","created":1798800000,"livemode":true,"data":{"object":{"id":"x","account":"acct_9"}}}`: {"", `{"id":"x","account":"acct_9"}`},
	`{"id":"evt_1","type":"a.b","created":1798800000,"livemode":true,"account":"acct_1","context":"ctx","data":{}}`:    {"acct_1", ""},
	`{"id":"evt_1","type":"a.b","created":1798800000,"livemode":true,"user_id":"acct_1","request":"req_1"}`:            {"acct_1", ""},
	`{"id":"evt_1","type":"a.b","created":"2027-01-01T10:40:00.000Z","livemode":true,"context":null,"account":null}`:   {"", ""},
}

func TestFromStripeReadsEveryLayout(t *testing.T) {
	for body, want := range stripeEvents {
		e, err := event.FromStripe([]byte(body))
		if err != nil || e.Key() != "stripe:evt_1" || e.Name() != "stripe:a.b" || !e.Live || !e.Time.Equal(time.Unix(1798800000, 0)) ||
			e.Account != want.account || string(e.Content()) != want.content {
			t.Errorf("%s: got %+v, %v", body, e, err)
		}
	}
}

func TestFromStripeNamesWhatIsWrong(t *testing.T) {
	for body, want := range map[string]string{
		`{"id":"evt_1"`:                   "not JSON",
		`[]`:                              `"id"`,
		`{"id":1,"type":"a","created":1}`: `"id"`,
		`{"id":"evt_1","type":"a\nb","created":1}`:  `"type"`,
		`{"id":"evt_1","type":"a"}`:                 `"created"`,
		`{"id":"evt_1","type":"a","created":1e100}`: `"created"`,
	} {
		if _, err := event.FromStripe([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", body, err, want)
		}
	}
}

func TestFromSNSUnwrapsTheMessage(t *testing.T) {
	e, err := event.FromSNS([]byte(notification))
	var content struct{ ID string }
	if err != nil || e.Decode(&content) != nil || content.ID != "café" || e.Key() != "sns:m-1" || e.Name() != "sns:orders" {
		t.Errorf("got %+v, %v", e, err)
	}
}

// Whatever a door accepts must be fit for a key and a queue message, and keep its door's source.
func FuzzEnvelopes(f *testing.F) {
	f.Add([]byte(notification))
	for body := range stripeEvents {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for source, read := range map[string]func([]byte) (event.Event, error){event.Stripe: event.FromStripe, event.SNS: event.FromSNS} {
			e, err := read(body)
			if err != nil {
				continue
			}
			labels := e.ID + e.Type + e.Account
			if _, err := json.Marshal(e.Time); err != nil || e.Source != source || e.ID == "" || !bytes.Equal(e.Body, body) ||
				strings.ContainsFunc(labels, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Errorf("accepted %+v", e)
			}
			if content := e.Content(); source == event.Stripe && content != nil && !json.Valid(content) {
				t.Errorf("the content is %q", content)
			}
		}
	})
}
