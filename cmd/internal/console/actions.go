package console

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

const (
	// retryWait is how long a plan waits for a worker's outcome of the events that it retries.
	retryWait = 5 * time.Second
	// maxPlanned bounds the items of one plan, which are held in memory.
	maxPlanned = 10_000
)

func (c *Console) retryEvents(ctx context.Context, q query) (*plan, error) {
	p, choice, err := c.planEvents(ctx, q)
	p.Verb, p.Consequence = "Retry", "A worker runs the handlers once more. Whatever they book and send happens once."
	p.run = func(ctx context.Context) iter.Seq2[ops.Change, error] {
		return c.stack.RetryEvents(ctx, choice, retryWait)
	}
	return p, err
}

func (c *Console) dismissEvents(ctx context.Context, q query) (*plan, error) {
	p, choice, err := c.planEvents(ctx, q)
	p.Verb, p.Consequence = "Dismiss", "Nothing of a dismissed event is booked or sent, even if it was paid for. You can retry it for 30 days."
	p.run = func(ctx context.Context) iter.Seq2[ops.Change, error] { return c.stack.DismissEvents(ctx, choice) }
	return p, err
}

func (c *Console) planEvents(ctx context.Context, q query) (p *plan, choice ops.EventChoice, err error) {
	p = &plan{Noun: "event", Back: q.Link("events")}
	var list iter.Seq2[ops.Event, error]
	if q.Has("id") {
		story, err := c.stack.Story(ctx, q.Get("id"))
		list, p.Back = one(story.Event, err), q.Link("event")
	} else if f, err := q.eventFilter(); err != nil {
		return p, choice, err
	} else {
		list = c.stack.Events(ctx, f)
	}
	p.Events, err = planned(ctx, q, list, c.stack.DescribeEvents)
	return p, ops.EventChoice{Seen: p.Events}, err
}

func (c *Console) retryEffects(ctx context.Context, q query) (*plan, error) {
	p, choice, err := c.planEffects(ctx, q, ops.Effect.CanRetry)
	p.Verb, p.Consequence = "Retry", "The worker delivers each one under the key that it had, at most 20 a second."
	if slices.ContainsFunc(p.Effects, ops.Effect.IsTimer) {
		p.Consequence += " A timer fires at once, even if it is not due yet."
	}
	for _, e := range p.Effects {
		if e.MayHaveArrived() {
			p.MayDouble++
		}
	}
	retry := ops.Retry{Again: p.MayDouble > 0}
	p.run = func(ctx context.Context) iter.Seq2[ops.Change, error] {
		return c.stack.RetryEffects(ctx, choice, retry)
	}
	return p, err
}

func (c *Console) dismissEffects(ctx context.Context, q query) (*plan, error) {
	p, choice, err := c.planEffects(ctx, q, ops.Effect.CanDismiss)
	var sentences []string
	for _, e := range p.Effects {
		if sentence := whatDismissingDoes(e); !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	p.Verb, p.Consequence = "Dismiss", strings.Join(sentences, " ")
	p.run = func(ctx context.Context) iter.Seq2[ops.Change, error] { return c.stack.DismissEffects(ctx, choice) }
	return p, err
}

func whatDismissingDoes(e ops.Effect) string {
	switch {
	case e.IsTask() && e.Outcome != "":
		return "A task that has ended only leaves the list. It cannot run again."
	case e.IsTask():
		return "A dismissed task fails for good, and its handler is told so."
	case e.IsTimer():
		return "A dismissed timer never fires. You can retry it for 30 days."
	case e.MayHaveArrived():
		return "An email that may have arrived is not sent again. You can retry it for 30 days."
	default:
		return "A dismissed order, call or email is never delivered, even if it was paid for. You can retry it for 30 days."
	}
}

// planEffects leaves out of a list the effects that the action does not suit, such as a task that has ended.
func (c *Console) planEffects(ctx context.Context, q query, suits func(ops.Effect) bool) (p *plan, choice ops.EffectChoice, err error) {
	p = &plan{Noun: "effect", Back: q.Link("effects")}
	var list iter.Seq2[ops.Effect, error]
	if q.Has("id") {
		e, _, err := c.stack.Effect(ctx, q.Get("id"))
		list, p.Back = one(e, err), q.Link("effect")
	} else if f, err := q.effectFilter(); err != nil {
		return p, choice, err
	} else {
		list = func(yield func(ops.Effect, error) bool) {
			for e, err := range c.stack.Effects(ctx, f) {
				if (err != nil || suits(e)) && !yield(e, err) {
					return
				}
			}
		}
	}
	p.Effects, err = planned(ctx, q, list, c.stack.DescribeEffects)
	return p, ops.EffectChoice{Seen: p.Effects}, err
}

func (c *Console) dismissAlerts(ctx context.Context, q query) (*plan, error) {
	p := &plan{Verb: "Dismiss", Noun: "alert", Back: "alerts", Consequence: "Dismissing an alert only takes it off the list. It mends nothing."}
	list := c.stack.Alerts(ctx, ops.Page{})
	if q.Has("id") {
		list = one(c.stack.Alert(ctx, q.Get("id")))
	}
	var err error
	p.Alerts, err = takeAll(list)
	p.run = func(ctx context.Context) iter.Seq2[ops.Change, error] {
		return c.stack.DismissAlerts(ctx, p.Alerts, false)
	}
	return p, err
}

func one[T any](item T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { yield(item, err) }
}

// planned returns the items of a plan, and describes those that its page shows.
func planned[T any](
	ctx context.Context, q query, list iter.Seq2[T, error], describe func(context.Context, iter.Seq2[T, error]) iter.Seq2[T, error],
) ([]T, error) {
	if !q.Has("id") && !q.Has("state") {
		return nil, ops.InputError("Choose a state first.")
	}
	items, err := takeAll(list)
	shown, _, err := ops.Take(describe(ctx, ops.ListOf(items[:min(len(items), shownPlanned)], err)), 0)
	copy(items, shown)
	return items, err
}

// shownPlanned is how many of a plan's items its confirmation shows.
const shownPlanned = 5

// takeAll refuses an empty list, since a choice without items stands for a default filter in package ops.
func takeAll[T any](list iter.Seq2[T, error]) ([]T, error) {
	items, more, err := ops.Take(list, maxPlanned)
	switch {
	case err != nil:
		return nil, err
	case more:
		return nil, notDone(fmt.Sprintf("More than %d items match. Narrow the filter, or use the command line.", maxPlanned))
	case len(items) == 0:
		return nil, notDone("The filter matches nothing that this can be done to.")
	default:
		return items, nil
	}
}
