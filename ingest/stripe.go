package ingest

import (
	"net/http"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/internal/secret"
	"github.com/hookonce/hookonce/internal/stripesig"
)

// stripeDoor takes snapshot events and thin events.
type stripeDoor struct {
	secrets  *secret.Secret[[]string] // nil if the stack has no secret
	testMode bool
}

func newStripeDoor(cfg Config) (Door, error) {
	if cfg.StripeSecret == "" {
		return stripeDoor{}, nil
	}
	secrets, err := secret.New(cfg.AWS, "Config.StripeSecret", cfg.StripeSecret, secret.Signing)
	return stripeDoor{secrets, cfg.StripeTestMode}, err
}

func (stripeDoor) Source() string { return event.Stripe }

func (d stripeDoor) Verify(r *http.Request, body []byte) (event.Event, error) {
	if d.secrets == nil {
		return event.Event{}, unavailable("STRIPE_WEBHOOK_SECRET is not set", nil)
	}
	secrets, err := d.secrets.Get(r.Context())
	if err != nil {
		return event.Event{}, unavailable("the signing secret in STRIPE_WEBHOOK_SECRET is not stored yet, or cannot be read", err)
	}
	if err := stripesig.Verify(body, r.Header.Get(stripesig.Header), secrets); err != nil {
		return event.Event{}, badRequest("signature", err)
	}
	e, err := event.FromStripe(body)
	if err != nil {
		return event.Event{}, badRequest("malformed", err)
	}
	switch ignore, err := provider.CheckStripeMode(e, d.testMode); {
	case err != nil:
		return event.Event{}, badRequest("mode", err)
	case ignore:
		return event.Event{}, ErrIgnore
	default:
		return e, nil
	}
}
