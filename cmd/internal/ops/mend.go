package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/outbox"
)

// EffectChoice is the effects with the IDs or, with none, those that the filter picks.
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

// RetryEffects makes effects pending with a fresh three days, for the workers' sweep to deliver.
// If to is not empty, it replaces their address, and their idempotency keys stay. A filter without
// states picks pending and dead effects. An email that may have gone out goes again only by its ID.
func (s *Stack) RetryEffects(ctx context.Context, choice EffectChoice, to string, pace Pace) iter.Seq2[Change, error] {
	if err := outbox.CheckAddress(to); to != "" && err != nil {
		return failure(fmt.Errorf("the new address: %w", err))
	}
	if len(choice.Filter.States) == 0 {
		choice.Filter.States = []string{table.Dead, table.Pending}
	}
	nextDue := pace.dueTimes()
	return s.changeEffects(ctx, choice, func(e table.Effect) (next table.Effect, obstacle string) {
		switch {
		case e.IsEmail() && to != "":
			return e, "an email's recipient cannot be changed"
		case len(choice.IDs) == 0 && viewEffect(e).MayHaveArrived():
			return e, "this email is " + e.State + " and may have arrived; to send it again, give its ID"
		}
		e.Address = cmp.Or(to, e.Address)
		return reopened(e, nextDue()), ""
	})
}

func reopened(e table.Effect, due time.Time) table.Effect {
	e.State, e.Token, e.Leased, e.Attempts, e.Error = table.Pending, newToken(), false, 0, ""
	e.Opened, e.Due = time.Now(), due
	return e
}

func newToken() string { return rand.Text()[:16] }

// DismissEffects gives up effects for good. A filter without states picks dead ones.
func (s *Stack) DismissEffects(ctx context.Context, choice EffectChoice) iter.Seq2[Change, error] {
	if len(choice.Filter.States) == 0 {
		choice.Filter.States = []string{table.Dead}
	}
	return s.changeEffects(ctx, choice, func(e table.Effect) (next table.Effect, obstacle string) {
		if e.Closed() {
			return e, "it is " + e.State + " already"
		}
		e.State, e.Token, e.Leased, e.Due = table.Dismissed, newToken(), false, time.Now()
		return e, ""
	})
}

// changeEffects stores what edit makes of each chosen effect.
func (s *Stack) changeEffects(
	ctx context.Context, choice EffectChoice, edit func(table.Effect) (next table.Effect, obstacle string),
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
		switch {
		case len(choice.IDs) == 0 && !slices.Contains(choice.Filter.States, e.State):
			return change.with(Skipped, "it is "+e.State+" by now"), nil
		case e.Leased && time.Now().Before(e.Due):
			return change.with(declined, "a worker is sending it at this moment"), nil
		case e.Leased && e.IsEmail():
			return change.with(declined, "it may have gone out; the next sweep marks it uncertain"), nil
		}
		next, obstacle := edit(*e)
		if obstacle != "" {
			return change.with(declined, obstacle), nil
		}
		if change.Target, change.Outcome = next.Target(), Dismissed; next.State == table.Pending {
			change = change.with(Scheduled, dueAt(next))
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
