package table

import (
	"context"
	"time"
)

const forgottenPrefix = "forgotten#"

// MarkForgotten notes for ever that the personal data of a customer or another object of Stripe's was erased.
func (t *Table) MarkForgotten(id string, at time.Time) Write {
	it := newItem(forgottenPrefix + id)
	it["time"] = millis(at)
	return t.putIf(it, condition{})
}

// Forgotten returns when the ID was marked, or the zero time.
func (t *Table) Forgotten(ctx context.Context, id string) (time.Time, error) {
	it, err := t.get(ctx, forgottenPrefix+id)
	if it == nil {
		return time.Time{}, err
	}
	return instant(it, "time"), err
}

// ClaimAndForgotten is Claim, and Forgotten for each ID that is not empty, in one read. The map has the marked IDs.
func (t *Table) ClaimAndForgotten(ctx context.Context, key string, ids ...string) (claim *Claim, marked map[string]time.Time, err error) {
	if err := checkID("an event's key", key); err != nil {
		return nil, nil, err
	}
	pks := []string{claimPrefix + key}
	for _, id := range ids {
		if id != "" {
			pks = append(pks, forgottenPrefix+id)
		}
	}
	items, err := t.reads.DoAll(ctx, pks...)
	if err != nil {
		return nil, nil, err
	}
	if items[0] != nil {
		claim = new(readClaim(items[0]))
	}
	marked = map[string]time.Time{}
	for _, it := range items[1:] {
		if it != nil {
			marked[text(it, "pk")[len(forgottenPrefix):]] = instant(it, "time")
		}
	}
	return claim, marked, nil
}
