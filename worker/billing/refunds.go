package billing

import (
	"cmp"
	"slices"
)

// maxRefunds keeps a payment's record well inside DynamoDB's limit.
const maxRefunds = 1000

// refunds joins Stripe's two accounts of a payment's refunds: each refund by itself, and the running total on
// the charge. Either may be incomplete, and only the first tells of a failure.
type refunds struct {
	Each   map[string]refund `json:"each,omitempty"`
	Totals []total           `json:"totals,omitempty"`
	First  total             `json:"first,omitzero"` // the earliest that either account shows
}

type refund struct {
	Amount   int64 `json:"amount"`
	Created  int64 `json:"created"`
	FailedAt int64 `json:"failed_at,omitempty"`
}

// total is a charge's amount_refunded at one second.
type total struct {
	Amount int64 `json:"amount"`
	At     int64 `json:"at"`
}

// add takes in one refund. Failure is final, and dates from the earliest event that shows it.
func (r *refunds) add(id string, news refund) {
	known, seen := r.Each[id]
	if !seen && len(r.Each) >= maxRefunds && news.FailedAt == 0 {
		return // The charge's total counts it.
	}
	r.noteFirst(total{Amount: news.Amount, At: news.Created})
	if known.FailedAt == 0 || news.FailedAt != 0 && news.FailedAt < known.FailedAt {
		known.FailedAt = news.FailedAt
	}
	known.Amount, known.Created = max(known.Amount, news.Amount), max(known.Created, news.Created)
	r.Each = with(r.Each, id, known)
}

func (r *refunds) noteFirst(news total) {
	earlier := cmp.Or(cmp.Compare(news.At, r.First.At), cmp.Compare(news.Amount, r.First.Amount)) < 0
	if news.Amount > 0 && (r.First.Amount == 0 || earlier) {
		r.First = news
	}
}

// addTotal takes in a running total, and forgets those that a later and larger one makes needless.
// More than one remains only where a refund has failed.
func (r *refunds) addTotal(news total) {
	r.noteFirst(news)
	covers := func(a, b total) bool { return a.At >= b.At && a.Amount >= b.Amount }
	if news.Amount == 0 || slices.ContainsFunc(r.Totals, func(t total) bool { return covers(t, news) }) {
		return
	}
	r.Totals = append(slices.DeleteFunc(r.Totals, func(t total) bool { return covers(news, t) }), news)
	slices.SortFunc(r.Totals, func(a, b total) int { return cmp.Compare(a.At, b.At) })
}

// sum returns the money refunded. Each account can only fall short of it, so the largest is the nearest.
func (r *refunds) sum() int64 {
	var largest int64
	for _, each := range r.Each {
		if each.FailedAt == 0 {
			largest += each.Amount
		}
	}
	for _, t := range r.Totals {
		largest = max(largest, t.Amount-r.failedWithin(t))
	}
	return largest
}

// failedWithin returns the part of a running total that has failed since.
func (r *refunds) failedWithin(t total) int64 {
	var failed int64
	for _, each := range r.Each {
		if each.FailedAt != 0 && each.Created <= t.At && t.At <= each.FailedAt && each.Amount <= t.Amount {
			failed += each.Amount
		}
	}
	return failed
}
