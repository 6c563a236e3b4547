package cli

import (
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/stripeapi"
)

type stripeAPISettings struct {
	StripeAPIKey  string `name:"stripe-api-key" env:"STRIPE_API_KEY" field:"Key" placeholder:"KEY" help:"A restricted key with read access (rk_…), or ssm:/path."`
	StripeAPIBase string `name:"stripe-api-base" env:"STRIPE_API_BASE" field:"BaseURL" placeholder:"URL" help:"Where Stripe's API is. Default: https://api.stripe.com."`
}

func (s stripeAPISettings) client(cfg aws.Config, testMode bool) (*stripeapi.Client, error) {
	return stripeapi.New(stripeapi.Config{AWS: cfg, Key: s.StripeAPIKey, BaseURL: s.StripeAPIBase, TestMode: testMode})
}

// askSettings decide whether the worker calls Stripe's API.
type askSettings struct {
	AskStripe onOff `env:"HOOKONCE_ASK_STRIPE" help:"Ask Stripe's API for what events leave out: line items, prices and the content of thin events. Needs STRIPE_API_KEY."`
	stripeAPISettings
}

// askClient returns the worker's client, which is nil while asking is off.
func (s askSettings) askClient(cfg aws.Config, testMode bool) (*stripeapi.Client, error) {
	switch {
	case !bool(s.AskStripe):
		return nil, nil //nolint:nilnil // a nil client is how a worker is told not to ask
	case s.StripeAPIKey == "":
		return nil, errors.New("STRIPE_API_KEY: not set, but HOOKONCE_ASK_STRIPE is on; give a restricted key with read access")
	default:
		return s.client(cfg, testMode)
	}
}
