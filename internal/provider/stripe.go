package provider

import (
	"errors"

	"github.com/hookonce/hookonce/event"
)

// CheckStripeMode returns an error for an event of the Stripe mode that the stack does not serve. It
// reports ignore instead for a connected account's test event, which Stripe sends to live endpoints too.
func CheckStripeMode(e event.Event, testMode bool) (ignore bool, err error) {
	switch {
	case e.Live != testMode:
		return false, nil
	case e.Live:
		return false, errors.New("a live event came to a stack with HOOKONCE_STRIPE_MODE=test; point the endpoint at a live stack")
	case e.Account != "":
		return true, nil
	default:
		return false, errors.New("a test event came to a stack with HOOKONCE_STRIPE_MODE=live; send it to a stack with HOOKONCE_STRIPE_MODE=test")
	}
}
