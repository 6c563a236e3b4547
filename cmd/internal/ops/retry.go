package ops

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// EventChoice is the events with the keys or IDs or, with none, those that the filter picks.
type EventChoice struct {
	Names  []string
	Filter EventFilter
	DryRun bool
}

// names picks among the given states unless the filter has its own.
func (s *Stack) names(ctx context.Context, choice EventChoice, states ...string) ([]string, error) {
	if len(choice.Names) > 0 {
		return distinct(choice.Names), nil
	}
	if len(choice.Filter.States) == 0 {
		choice.Filter.States = states
	}
	return oldestFirst(s.Events(ctx, choice.Filter), func(e Event) string { return e.Key })
}

// stored is a claimed event with its payload.
type stored struct {
	claim table.Claim
	event event.Event
}

const erased = "its personal data was erased"

// load returns a refusal instead if the event or its payload is not there.
func (s *Stack) load(ctx context.Context, name string) (_ *stored, refusal Change, err error) {
	claim, err := s.claim(ctx, name)
	if claim == nil {
		return nil, Change{ID: name}.with(Refused, "not found; "+unclaimed), err
	}
	e, err := s.table.Event(ctx, claim.Key)
	if errors.Is(err, table.ErrNoPayload) && claim.Erased {
		return nil, Change{ID: claim.Key}.with(Refused, erased), nil
	}
	if errors.Is(err, table.ErrNoPayload) {
		return nil, Change{ID: claim.Key}.with(Refused, err.Error()), nil
	}
	if err != nil {
		return nil, Change{}, err
	}
	return &stored{*claim, e}, Change{}, nil
}

// RetryEvents asks the stack's workers to run the handlers of events that are not applied once more,
// since only they are sure to have the right handlers and settings. It waits up to wait for the
// outcomes; an event that no worker has taken by then stays queued. A filter without states picks
// failed events.
func (s *Stack) RetryEvents(ctx context.Context, choice EventChoice, wait time.Duration) iter.Seq2[Change, error] {
	names, err := s.names(ctx, choice, table.Failed)
	if err != nil {
		return failure(err)
	}
	events, err := s.queues.Open(ctx, queue.Events)
	if err != nil {
		return failure(err)
	}
	asked, _, askErr := Take(each(names, func(name string) (request, error) { return s.askRetry(ctx, events, name, choice.DryRun) }), 0)
	deadline := time.Now().Add(wait)
	return func(yield func(Change, error) bool) {
		for change, err := range each(asked, func(r request) (Change, error) { return s.await(ctx, r, deadline) }) {
			if !yield(change, err) || err != nil {
				return
			}
		}
		if askErr != nil {
			yield(Change{}, askErr)
		}
	}
}

// request is a retry. If it was queued, replaces is the attempt whose claim a worker will replace.
type request struct {
	Change

	replaces string
}

func (s *Stack) askRetry(ctx context.Context, events *queue.Queue, name string, dryRun bool) (request, error) {
	st, refusal, err := s.load(ctx, name)
	if st == nil {
		return request{Change: refusal}, err
	}
	change := Change{ID: st.claim.Key, Outcome: Queued}
	switch {
	case st.claim.State == table.Applied:
		return request{Change: change.with(Skipped, "it is applied already")}, nil
	case dryRun:
		return request{Change: change}, nil
	default:
		return request{change, st.claim.Attempt}, events.Send(ctx, queue.Job{Event: st.event, Retries: st.claim.Attempt})
	}
}

func (s *Stack) await(ctx context.Context, r request, deadline time.Time) (Change, error) {
	if r.replaces == "" {
		return r.Change, nil
	}
	for looks := 1; ; looks++ {
		claim, err := s.table.Claim(ctx, r.ID)
		switch {
		case err != nil:
			return Change{}, err
		case claim != nil && claim.Attempt != r.replaces:
			return r.with(claim.State, claim.Error), nil
		case time.Now().After(deadline):
			return r.with(Queued, "the next worker to take it runs the handlers"), nil
		}
		if err := backoff.Sleep(ctx, min(backoff.Delay(50*time.Millisecond, time.Second, looks), time.Until(deadline))); err != nil {
			return Change{}, err
		}
	}
}
