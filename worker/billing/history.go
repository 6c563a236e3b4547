package billing

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
)

// maxSteps is enough history to order any real second, and keeps the usual record near 1 KB.
const maxSteps = 10

// history is what it takes to tell which of the newest second's states came last, for Stripe's times are whole
// seconds and ties are common.
type history struct {
	Last  string                  `json:"last"`             // the fingerprint of the record's own state
	Steps []step                  `json:"steps"`            // the latest, oldest first
	Ties  map[string]Subscription `json:"rivals,omitempty"` // the newest second's other states, by fingerprint
}

// step is one event: a move between two states, each named by its fingerprint.
type step struct {
	At    int64  `json:"at"`
	Stage int    `json:"stage"`
	From  string `json:"from"`
	To    string `json:"to"`

	// Request tells the same change made twice from one change reported twice.
	Request string `json:"request,omitempty"`
}

// A subscription never returns to an earlier stage. The values are stored in records.
const (
	stageCreated = iota
	stageIncomplete
	stageRunning
	stageEnded
)

func stageOf(status string) int {
	switch status {
	case "incomplete":
		return stageIncomplete
	case "canceled", "incomplete_expired":
		return stageEnded
	default:
		return stageRunning
	}
}

func fingerprint(s Subscription) string {
	sum := sha256.Sum256(canonical(s))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// newest returns the time of the latest step. There must be one.
func (h history) newest() int64 { return h.Steps[len(h.Steps)-1].At }

// merge takes in a step and the state that it led to. It reports whether the record's state was replaced, which may be
// by an equal one. A repeated or a late step replaces nothing, so the record keeps the items that Stripe was asked for.
func (r *subscriptionRecord) merge(state Subscription, news step) (replaced bool) {
	before, repeat := r.Merge.Last, slices.Contains(r.Merge.Steps, news)
	steps := withStep(r.Merge.Steps, news)
	newest := !repeat && slices.Contains(steps, news) && news.At == steps[len(steps)-1].At

	states := map[string]Subscription{before: r.Subscription}
	maps.Copy(states, r.Merge.Ties)
	if newest {
		states[news.To] = state
	}
	var last string
	var second []step
	for rest := steps; len(rest) > 0; rest = rest[len(second):] {
		second = firstSecond(rest)
		last = lastState(second, last)
	}

	r.Subscription, r.Merge.history = states[last], history{Last: last, Steps: steps, Ties: map[string]Subscription{}}
	for _, s := range second {
		if s.To != last {
			r.Merge.Ties[s.To] = states[s.To]
		}
	}
	return last != before || newest && last == news.To
}

// withStep adds a step unless it is a repeat. Once a subscription has ended, only its ended states count.
func withStep(steps []step, news step) []step {
	steps = append(steps, news)
	if slices.ContainsFunc(steps, func(s step) bool { return s.Stage == stageEnded }) {
		steps = slices.DeleteFunc(steps, func(s step) bool { return s.Stage != stageEnded })
	}
	slices.SortFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Stage, b.Stage),
			cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Request, b.Request))
	})
	steps = slices.Compact(steps)
	return steps[max(len(steps)-maxSteps, 0):]
}

// firstSecond returns the leading steps that share one time.
func firstSecond(steps []step) []step {
	n := 1
	for n < len(steps) && steps[n].At == steps[0].At {
		n++
	}
	return steps[:n]
}

// lastState returns where one second's steps end. A chain ends in the state that is entered more often than it is
// left. Where there is none the steps form a circle, and end at start, where the second before left off.
func lastState(second []step, start string) string {
	surplus := map[string]int{}
	for _, s := range second {
		surplus[s.From]--
		surplus[s.To]++
	}
	return slices.MaxFunc(second, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(surplus[a.To], surplus[b.To]), compareBools(a.To == start, b.To == start))
	}).To
}
