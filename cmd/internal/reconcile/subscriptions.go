package reconcile

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/worker/billing"
)

// compareSubscriptions reads them all, since one of any age can change.
func (r *run) compareSubscriptions(ctx context.Context) error {
	return r.compare(ctx, subscriptions, r.createdFrom(time.Time{}, url.Values{"status": {"all"}}), r.checkSubscription)
}

func (r *run) checkSubscription(ctx context.Context, subscription gjson.Result) ([]finding, error) {
	var booked billing.Subscription
	record, err := r.record(ctx, billing.KindSubscription, idOf(subscription), &booked)
	if err != nil {
		return nil, err
	}
	fields := subscriptionFields(subscription, booked)
	f := firstDifference(billing.KindSubscription, record.ID, fields...)
	ended := timeOf(subscription, "ended_at")
	if f == nil || record.Version == 0 && !ended.IsZero() && ended.Before(r.Since) {
		return nil, nil
	}

	// A subscription can return to a state that was repaired before. The record's version tells the two apart.
	s := synthetic{
		eventType: "customer.subscription.updated", object: subscription,
		state: fmt.Sprint(record.Version, fields), happened: r.Until(), current: true,
	}
	if record.Version == 0 {
		s.happened = latest(timeOf(subscription, "created"), timeOf(subscription, "current_period_start"), timeOf(subscription, "canceled_at"), ended)
		// The old endpoint has acted on the start of one that began before the cutover and was renewed after it.
		if straddles := timeOf(subscription, "created").Before(r.StartAt) && !s.happened.Before(r.StartAt); ended.IsZero() && !straddles {
			s.eventType = "customer.subscription.created"
		}
	}
	if subscription.Get("status").Str == "canceled" {
		s.eventType = "customer.subscription.deleted"
	}
	return r.repairedBy(f, s), nil
}

func subscriptionFields(subscription gjson.Result, booked billing.Subscription) []field {
	fields := []field{{"status", subscription.Get("status").Str, booked.Status}}
	if ended := subscription.Get("ended_at").Int() > 0; ended {
		return fields // Stripe sends no event for what changes afterwards.
	}
	if !subscription.Get("items.has_more").Bool() && !booked.MoreItems {
		var seats int64
		var theirs, ours []string
		for _, item := range subscription.Get("items.data").Array() {
			seats += item.Get("quantity").Int()
			theirs = append(theirs, idOf(item.Get("price"))+"*"+number(item.Get("quantity").Int()))
		}
		for _, item := range booked.Items {
			ours = append(ours, item.Price+"*"+number(item.Quantity))
		}
		fields = append(fields, field{"seats", number(seats), number(booked.Seats)}, field{"items", sorted(theirs), sorted(ours)})
	}

	var theirs, ours []string
	for key, value := range subscription.Get("metadata").Map() {
		theirs = append(theirs, key+"="+value.Str)
	}
	for key, value := range booked.Metadata {
		ours = append(ours, key+"="+value)
	}
	return append(fields,
		field{"cancel_at_period_end", strconv.FormatBool(subscription.Get("cancel_at_period_end").Bool()), strconv.FormatBool(booked.CancelAtPeriodEnd)},
		field{"current_period_end", number(subscription.Get("current_period_end").Int()), number(booked.CurrentPeriodEnd)},
		field{"metadata", sorted(theirs), sorted(ours)})
}

func sorted(values []string) string { return strings.Join(slices.Sorted(slices.Values(values)), ",") }
