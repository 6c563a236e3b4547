package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/stripesig"
)

// copies is how often the event is delivered.
const copies = 3

// client follows no redirect, and neither does Stripe.
var client = http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// deliver sends all copies at once, so that they race in the worker.
func (p Probe) deliver(ctx context.Context, e event.Event) ops.Finding {
	send := p.post
	if p.URL == "" {
		send = p.enqueue
	}
	var sends errgroup.Group
	for range copies {
		sends.Go(func() error { return send(ctx, e) })
	}
	f := ops.Found("probe URL", sends.Wait(), fmt.Sprintf("it accepted %d signed copies of one event", copies))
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
	return q.Send(ctx, queue.Job{Event: e})
}

func (p Probe) post(ctx context.Context, e event.Event) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL, bytes.NewReader(e.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	req.Header.Set(stripesig.Header, stripesig.Sign(e.Body, time.Now(), p.Secret))
	answer, err := client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return fmt.Errorf("the URL does not answer: %w; check it, and that the endpoint is running", err)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(answer.Body, 300)) // the status says enough without it
	return fmt.Errorf("the URL answered %d %q; %s", answer.StatusCode, strings.TrimSpace(string(text)), remedyFor(answer.StatusCode))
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
