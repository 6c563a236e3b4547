package probe

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/hookonce/hookonce/stripeapi"
)

// askedResources are what a worker reads when asking is on: each one's name in the Dashboard, and a list that needs it.
var askedResources = []struct{ name, list string }{
	{"Events", "/v1/events"},
	{"Checkout Sessions", "/v1/checkout/sessions"},
	{"Invoices", "/v1/invoices"},
	{"Subscriptions", "/v1/subscriptions"},
	{"Prices", "/v1/prices"},
	{"Products", "/v1/products"},
}

// CheckKey makes sure that the key may read all that a worker asks for. Its error names every permission that is lacking.
func CheckKey(ctx context.Context, stripe *stripeapi.Client) error {
	var lacking []string
	for _, resource := range askedResources {
		switch _, err := stripe.Get(ctx, resource.list, url.Values{"limit": {"1"}}); {
		case stripeapi.Forbidden(err):
			lacking = append(lacking, resource.name)
		case stripeapi.Refused(err):
			return fmt.Errorf("%w; check STRIPE_API_KEY", err)
		case err != nil:
			return fmt.Errorf("%w; check that Stripe's API can be reached from there, which in a VPC takes a NAT gateway", err)
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("STRIPE_API_KEY may not read %s; edit the key in Stripe's Dashboard, and allow Read on each", strings.Join(lacking, ", "))
	}
	return nil
}
