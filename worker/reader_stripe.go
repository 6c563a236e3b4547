package worker

import (
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/provider"
)

// StripeQueue makes the worker consume the queue to which an EventBridge rule sends Stripe's events.
// They carry no signature, so whoever may send to that queue can forge a payment: allow only the rule.
func (m *Mux) StripeQueue(url string, testMode bool) { m.addQueue(url, stripeReader{testMode}) }

// stripeReader takes Stripe's events out of EventBridge's envelopes. An event keeps the key that it
// has at /stripe, so one that comes by both ways is applied once.
type stripeReader struct{ testMode bool }

func (stripeReader) Source() string { return event.Stripe }

func (r stripeReader) Read(_ context.Context, m Message) (event.Event, error) {
	// Only AWS's partners can put events whose source begins with "aws.".
	if !strings.HasPrefix(gjson.GetBytes(m.Body, "source").Str, "aws.partner/stripe.com/") {
		return event.Event{}, Permanent(errors.New("not an EventBridge envelope from Stripe; the rule must send the whole event, with no input transformer"))
	}
	e, err := event.FromStripe([]byte(gjson.GetBytes(m.Body, "detail").Raw))
	if err != nil {
		return e, Permanent(err)
	}
	ignore, err := provider.CheckStripeMode(e, r.testMode)
	if ignore {
		return e, ErrIgnore
	}
	return e, Permanent(err)
}
