package ops

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pattern"
	"github.com/hookonce/hookonce/internal/table"
)

// EventStates lists the states of a claimed event.
var EventStates = []string{table.Applied, table.Unhandled, table.Retrying, table.Failed, table.Dismissed}

// Event is a claimed event as an operator sees it.
type Event struct {
	Key   string `json:"key"`
	Type  string `json:"type"`
	State string `json:"state"`
	Error string `json:"error,omitempty"`
	// Failures counts the runs of its handlers that have failed.
	Failures int `json:"failures,omitempty"`
	// Time is the event's own; Claimed is when it got its state.
	Time    time.Time `json:"time"`
	Claimed time.Time `json:"claimed"`
	About
}

// ViewEvent returns the event that has the claim.
func ViewEvent(c table.Claim) Event {
	return Event{Key: c.Key, Type: c.Type, State: c.State, Error: c.Error, Failures: c.Failures, Time: c.Time, Claimed: c.Claimed}
}

// Position is the event's place in Events.
func (e Event) Position() Position { return Position{e.Claimed, e.Key} }

// EventFilter picks events. Its zero value picks all.
type EventFilter struct {
	States []string
	// Type is a pattern, with or without its source: "invoice.*", "sns:orders".
	Type string
	// Since and Until bound the time of the claim.
	Since, Until time.Time
}

func (f EventFilter) matcher() (func(table.Claim) bool, error) {
	text, sourced := f.Type, strings.Contains(f.Type, ":")
	if text == "" {
		text = "*"
	}
	const anySource = "any"
	if !sourced {
		text = anySource + ":" + text
	}
	p, err := pattern.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("type %q: %w", f.Type, err)
	}
	return func(c table.Claim) bool {
		source := anySource
		if sourced {
			source, _, _ = strings.Cut(c.Key, ":")
		}
		return slices.Contains(f.States, c.State) && p.Match(source+":"+c.Type) && (f.Until.IsZero() || c.Claimed.Before(f.Until))
	}, nil
}

// Events lists the events whose payload is still kept, last claimed first.
func (s *Stack) Events(ctx context.Context, f EventFilter) iter.Seq2[Event, error] {
	if f.States = distinct(f.States); len(f.States) == 0 {
		f.States = EventStates
	}
	return func(yield func(Event, error) bool) {
		matches, err := f.matcher()
		if err != nil {
			yield(Event{}, err)
			return
		}
		// While the index lags, it can list an event under a state that it has left, or under two.
		seen := map[string]bool{}
		for c, err := range s.table.Claims(ctx, f.States...) {
			switch {
			case err != nil:
				yield(Event{}, err)
				return
			case c.Claimed.Before(f.Since):
				return
			case matches(c) && !seen[c.Key]:
				if seen[c.Key] = true; !yield(ViewEvent(c), nil) {
					return
				}
			}
		}
	}
}

// claim takes a key, or an ID without its source. It returns nil if no such event is claimed.
func (s *Stack) claim(ctx context.Context, name string) (*table.Claim, error) {
	if !plausible(name) {
		return nil, nil
	}
	if c, err := s.table.Claim(ctx, name); c != nil || err != nil {
		return c, err
	}
	for _, source := range []string{event.Stripe, event.SNS, event.SQS} {
		if !plausible(source + ":" + name) {
			continue
		}
		if c, err := s.table.Claim(ctx, source+":"+name); c != nil || err != nil {
			return c, err
		}
	}
	return nil, nil
}

const unclaimed = "no worker has dealt with it: it is still queued, dead-lettered, or never arrived"

// Story is all that the table knows of one event.
type Story struct {
	Event

	Account  string   `json:"account,omitempty"`
	Backfill bool     `json:"backfill,omitempty"`
	Effects  []Effect `json:"effects"`
	// Expired counts the effects that were closed so long ago that they are gone.
	Expired int `json:"effects_expired,omitempty"`
	// Records are the billing records that the payload names, as they are now.
	Records []KindRecord `json:"records"`
	// Payload is nil once it has expired.
	Payload Payload `json:"payload"`
}

// Story takes a key, or an ID without its source.
func (s *Stack) Story(ctx context.Context, name string) (Story, error) {
	c, err := s.claim(ctx, name)
	if err != nil {
		return Story{}, err
	}
	if c == nil {
		return Story{}, fmt.Errorf("event %s %w; %s", name, ErrNotFound, unclaimed)
	}
	effects, err := s.readEffects(ctx, c.Effects)
	if err != nil {
		return Story{}, err
	}
	e, err := s.table.Event(ctx, c.Key)
	if err != nil && !errors.Is(err, table.ErrNoPayload) {
		return Story{}, err
	}
	story := Story{
		Event: ViewEvent(*c), Account: e.Account, Backfill: e.Backfill, Payload: e.Body,
		Effects: []Effect{}, Expired: len(c.Effects) - len(effects),
	}
	for _, effect := range effects {
		story.Effects = append(story.Effects, viewEffect(effect))
	}
	var named []string
	if e.Source == event.Stripe {
		for _, id := range gjson.GetManyBytes(e.Content(), "id", "payment_intent", "charge", "invoice", "subscription", "customer", "metadata.credits_for") {
			named = append(named, id.Str)
		}
	}
	story.Records, err = s.BillingRecords(ctx, named...)
	return story, err
}

// readEffects leaves out those that do not exist.
func (s *Stack) readEffects(ctx context.Context, ids []string) (effects []table.Effect, err error) {
	for e, err := range each(ids, func(id string) (*table.Effect, error) { return s.table.Effect(ctx, id) }) {
		if err != nil {
			return nil, err
		}
		if e != nil {
			effects = append(effects, *e)
		}
	}
	return effects, nil
}

