package reconcile

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

const (
	// Of the last accountSample events applied, up to accountProbes are looked for at Stripe.
	accountSample, accountProbes = 100, 10
	// stillListed is within the 30 days for which Stripe lists an event.
	stillListed = 29 * 24 * time.Hour
)

// CheckAccount refuses the key of another Stripe account, whose customers a repair would book and
// mail. It goes by live events alone, since a test stack also holds samples that Stripe never made.
func CheckAccount(ctx context.Context, s Scope, t *table.Table) error {
	booked, looked, missed := billing.EventTypes(), 0, 0
	for claim, err := range t.Claims(ctx, table.Applied) {
		if err != nil {
			return err
		}
		if looked++; looked > accountSample || missed == accountProbes {
			break
		}
		if !strings.HasPrefix(claim.Key, event.Stripe+":") || strings.Contains(claim.Key, syntheticPrefix) ||
			!slices.Contains(booked, claim.Type) || s.Now.Sub(claim.Time) > stillListed || !claim.Time.Before(s.Until()) {
			continue
		}
		e, err := t.Event(ctx, claim.Key)
		if err != nil {
			return err
		}
		if !e.Live || e.Account != "" {
			continue
		}
		if listed, err := s.lists(ctx, e); listed || err != nil {
			return err
		}
		missed++
	}
	if missed > 0 {
		return errors.New("STRIPE_API_KEY: its account has none of this stack's latest events; give a key of the account that sends them, or check HOOKONCE_NAME")
	}
	return nil
}

func (s Scope) lists(ctx context.Context, e event.Event) (listed bool, err error) {
	second := url.Values{"types[]": {e.Type}, "created[gte]": {number(e.Time.Unix())}, "created[lt]": {number(e.Time.Unix() + 1)}}
	err = s.list(ctx, events, second, func(page []gjson.Result) error {
		listed = listed || slices.ContainsFunc(page, func(one gjson.Result) bool { return idOf(one) == e.ID })
		return nil
	})
	return listed, err
}
