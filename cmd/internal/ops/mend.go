package ops

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookonce/hookonce/internal/delivery"

	"github.com/hookonce/hookonce/internal/table"
)

// EffectChoice is the effects with the IDs or, with none, those that the filter picks. The filter's
// states hold for IDs too, so that a choice made on a stale page skips what has moved on.
type EffectChoice struct {
	IDs    []string
	Filter EffectFilter
	DryRun bool
}

// Pace is how many effects fall due in a second. Zero means defaultPace.
type Pace float64

// defaultPace is gentle enough for a receiver that has only just come back.
const defaultPace Pace = 20

// dueTimes returns a function that gives out times at that pace, from its first call on.
func (p Pace) dueTimes() func() time.Time {
	start, step := sync.OnceValue(time.Now), float64(time.Second)/float64(cmp.Or(p, defaultPace))
	var given atomic.Int64
	return func() time.Time { return start().Add(time.Duration(float64(given.Add(1)-1) * step)) }
}

// Retry says how effects are sent again.
type Retry struct {
	// To, if set, replaces their destination. Their idempotency keys stay.
	To *delivery.Destination
	// Again lets an email that may have arrived go a second time, if it is chosen by its ID.
	Again bool
	Pace  Pace
}

// RetryEffects makes effects pending with a fresh three days, for the workers' sweep to deliver. A
// filter without states picks pending and dead effects.
func (s *Stack) RetryEffects(ctx context.Context, choice EffectChoice, retry Retry) iter.Seq2[Change, error] {
	if len(choice.Filter.States)+len(choice.IDs) == 0 {
		choice.Filter.States = []string{table.Dead, table.Pending}
	}
	nextDue := retry.Pace.dueTimes()
	return s.changeEffects(ctx, choice, Scheduled, func(e table.Effect) (table.Effect, error) {
		return delivery.Retry{Due: nextDue(), To: retry.To, Again: retry.Again && len(choice.IDs) > 0}.Reopen(e)
	})
}

// DismissEffects gives up effects for good. A filter without states picks dead ones.
func (s *Stack) DismissEffects(ctx context.Context, choice EffectChoice) iter.Seq2[Change, error] {
	if len(choice.Filter.States)+len(choice.IDs) == 0 {
		choice.Filter.States = []string{table.Dead}
	}
	return s.changeEffects(ctx, choice, Dismissed, delivery.Dismiss)
}

// changeEffects stores what edit makes of each chosen effect.
func (s *Stack) changeEffects(
	ctx context.Context, choice EffectChoice, outcome string, edit func(table.Effect) (table.Effect, error),
) iter.Seq2[Change, error] {
	ids, declined := distinct(choice.IDs), Refused
	if len(ids) == 0 {
		var err error
		if ids, err = oldestFirst(s.Effects(ctx, choice.Filter), func(e Effect) string { return e.ID }); err != nil {
			return failure(err)
		}
		declined = Skipped
	}
	return each(ids, func(id string) (Change, error) {
		e, err := s.effect(ctx, id)
		if e == nil {
			return Change{ID: id}.with(declined, "not found; "+unknownEffect), err
		}
		change := Change{ID: id, Target: e.Target()}
		if len(choice.Filter.States) > 0 && !slices.Contains(choice.Filter.States, e.State) {
			return change.with(Skipped, "it is "+e.State+" by now"), nil
		}
		next, refusal := edit(*e)
		if refusal != nil {
			return change.with(declined, refusal.Error()), nil //nolint:nilerr // a refusal is an outcome
		}
		if change.Target, change.Outcome = next.Target(), outcome; outcome == Scheduled {
			change.Detail = dueAt(next)
		}
		if choice.DryRun {
			return change, nil
		}
		// A lost race is not run again: the write may have been this one, and the email sent since.
		switch err := s.swap(ctx, *e, next); {
		case errors.Is(err, table.ErrChanged):
			return change.with(declined, changedMeanwhile), nil
		case errors.Is(err, table.ErrNoPayload):
			return change.with(Refused, err.Error()), nil
		default:
			return change, err
		}
	})
}

func dueAt(e table.Effect) string { return "due " + e.Due.UTC().Format(time.RFC3339) }

// swap holds the event's payload again for an effect that needs it and had let it go.
func (s *Stack) swap(ctx context.Context, before, next table.Effect) error {
	if before.HoldsPayload() || !next.HoldsPayload() {
		return s.table.Swap(ctx, before.Token, next)
	}
	claim, err := s.table.Claim(ctx, next.Event)
	if claim == nil {
		return cmp.Or(err, table.ErrNoPayload)
	}
	e, err := s.table.Event(ctx, next.Event)
	if err != nil {
		return err
	}
	return s.commitEffects(ctx, e, *claim, true, []table.Write{s.table.ReplaceEffect(before.Token, next)})
}
