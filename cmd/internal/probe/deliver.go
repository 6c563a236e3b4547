package probe

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/cmd/internal/webhook"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
)

// copies is how often the event is delivered.
const copies = 3

// deliver sends all copies at once, so that they race in the worker.
func (p Probe) deliver(ctx context.Context, e event.Event) ops.Finding {
	send := p.post
	if p.URL == "" {
		send = p.enqueue
	}
	f := ops.Found("probe URL", send(ctx, e), fmt.Sprintf("it accepted %d signed copies of one event", copies))
	if p.URL == "" && f.Result == ops.OK {
		f.Result, f.Detail = ops.Warn, "not checked, as the stack has no function URL, so the event went to its queue; give --url if Stripe posts to it"
	}
	return f
}

func (p Probe) enqueue(ctx context.Context, e event.Event) error {
	q, err := queue.NewClient(p.AWS, p.Name).Open(ctx, queue.Events)
	if err != nil {
		return err
	}
	var sends errgroup.Group
	for range copies {
		sends.Go(func() error { return q.Send(ctx, queue.Job{Event: e}) })
	}
	return sends.Wait()
}

func (p Probe) post(ctx context.Context, e event.Event) error {
	answers, err := webhook.Post(ctx, p.URL, webhook.Stripe(p.Secret), e, copies)
	if err != nil {
		return fmt.Errorf("the URL does not answer: %w; check it, and that the endpoint is running", err)
	}
	for _, answer := range answers {
		if answer.Status != http.StatusOK {
			return fmt.Errorf("the URL answered %d %q; %s", answer.Status, answer.Text, remedyFor(answer.Status))
		}
	}
	return nil
}

func remedyFor(status int) string {
	switch {
	case status == http.StatusBadRequest:
		return "set STRIPE_WEBHOOK_SECRET and HOOKONCE_STRIPE_MODE as the stack has them, and allow a minute for a new secret to be read"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "something in front of hookonce refuses the request, and would refuse Stripe; make the URL public"
	case status == http.StatusTooManyRequests:
		return "Lambda is throttled; raise door_concurrency or the account's concurrency quota"
	case status == http.StatusServiceUnavailable:
		return "run `hookonce connect` if no secret is stored yet, and otherwise read the endpoint's log"
	case status >= http.StatusInternalServerError:
		return "read the endpoint's log"
	default:
		return "give the final URL, which ends in /stripe, since Stripe follows no redirect"
	}
}
