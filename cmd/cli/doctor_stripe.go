package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/endpoint"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/cmd/internal/probe"
	"github.com/hookonce/hookonce/cmd/internal/reconcile"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/stripeapi"
)

// examineStripe checks the key, and with a good key the endpoint.
func (c *doctorCommand) examineStripe(ctx context.Context, p *process) []ops.Finding {
	const check = "stripe key"
	testMode, err := c.testMode()
	if err != nil {
		return nil // the check of the settings reports it
	}
	stripe, err := c.client(p.aws, testMode)
	fine := "valid for this stack's mode"
	if err == nil && c.AskStripe {
		err, fine = probe.CheckKey(ctx, stripe), "it may read all that the worker asks for"
	}
	if err == nil {
		// A key that is only for checking the endpoint may not read events.
		if err = reconcile.CheckAccount(ctx, reconcile.Scope{Stripe: stripe, Now: time.Now()}, table.New(p.aws, c.Name)); stripeapi.Forbidden(err) {
			err = nil
		}
	}
	if err != nil {
		return []ops.Finding{ops.Found(check, err, "")}
	}
	return []ops.Finding{ops.Found(check, nil, fine), c.examineEndpoint(ctx, p, stripe)}
}

func (c *doctorCommand) examineEndpoint(ctx context.Context, p *process, stripe *stripeapi.Client) ops.Finding {
	const check = "stripe endpoint"
	warn := func(detail string) ops.Finding { return ops.Finding{Check: check, Result: ops.Warn, Detail: detail} }
	address, err := endpoint.Address(ctx, p.aws, c.Name, c.URL)
	if err != nil {
		return warn(fmt.Sprintf("not checked: %v; give --url", err))
	}
	found, err := endpoint.Find(ctx, stripe, address)
	switch {
	case stripeapi.Forbidden(err):
		return warn("not checked: allow STRIPE_API_KEY to read Webhook Endpoints")
	case err != nil:
		return ops.Found(check, err, "")
	case len(found) == 0:
		return warn("Stripe has no webhook endpoint with the stack's URL; run `hookonce connect`, unless the stack takes thin events or EventBridge instead")
	case !found[0].Enabled():
		return ops.Found(check, errors.New(found[0].ID+" is disabled, so Stripe sends nothing; run `hookonce connect`, then `hookonce reconcile`"), "")
	}
	lacking, err := p.neededEvents(ctx, c.workerSettings, c.sharedSettings)
	for _, e := range found {
		if e.Enabled() {
			lacking = endpoint.Lacking(lacking, e.Events)
		}
	}
	if err == nil && len(lacking) > 0 {
		err = fmt.Errorf("%s is not subscribed to %s; run `hookonce connect`", found[0].ID, strings.Join(lacking, ", "))
	}
	return ops.Found(check, err, found[0].ID+" gets every event that the stack takes")
}
