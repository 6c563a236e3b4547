package ops

import (
	"context"
	"errors"
	"iter"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

// About says whose an event, an effect or a record is, and how much money it concerns, as far as that is known.
type About struct {
	// Who is an email address, or else a customer's ID.
	Who string `json:"who,omitempty"`
	// Amount is in the currency's smallest unit.
	Amount   int64  `json:"amount,omitempty"`
	Currency string `json:"currency,omitempty"`
}

// Money is the amount as people write it, or empty if there is none.
func (a About) Money() string {
	if a.Currency == "" {
		return ""
	}
	return billing.FormatAmount(a.Amount, a.Currency)
}

// about reads one of Stripe's objects or one of billing's records, which use Stripe's names.
func about(object []byte) (a About) {
	for _, who := range gjson.GetManyBytes(object,
		"email", "receipt_email", "customer_email", "customer_details.email", "customer", "billing_details.email") {
		if a.Who == "" {
			a.Who = who.Str
		}
	}
	for _, amount := range gjson.GetManyBytes(object, "amount", "amount_total", "amount_paid", "amount_due") {
		if a.Amount == 0 && amount.Type == gjson.Number {
			a.Amount, a.Currency = amount.Int(), gjson.GetBytes(object, "currency").Str
		}
	}
	return a
}

// DescribeEvents fills in each event's About, at the cost of reading its payload.
func (s *Stack) DescribeEvents(ctx context.Context, events iter.Seq2[Event, error]) iter.Seq2[Event, error] {
	return eachOf(events, func(e Event) (_ Event, err error) {
		e.About, err = s.aboutEvent(ctx, e.Key)
		return e, err
	})
}

// DescribeEffects fills in each effect's About, at the cost of reading its event's payload.
func (s *Stack) DescribeEffects(ctx context.Context, effects iter.Seq2[Effect, error]) iter.Seq2[Effect, error] {
	return eachOf(effects, func(e Effect) (_ Effect, err error) {
		e.About, err = s.aboutEvent(ctx, e.Event)
		return e, err
	})
}

func (s *Stack) aboutEvent(ctx context.Context, key string) (About, error) {
	e, err := s.table.Event(ctx, key)
	switch {
	case errors.Is(err, table.ErrNoPayload):
		return About{}, nil
	case err != nil || e.Source != event.Stripe:
		return About{}, err
	default:
		return about(e.Content()), nil
	}
}
