package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/hookonce/hookonce/cmd/internal/endpoint"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/stripeapi"
	"github.com/hookonce/hookonce/worker"
)

type connectCommand struct {
	URL string `arg:"" optional:"" help:"The stack's public URL. Default: the function URL that Terraform made."`
	changeFlags
	stackSettings
	sharedSettings
	workerSettings
}

func (*connectCommand) Help() string {
	return `It needs a restricted key with the permission Webhook Endpoints: Write. It asks for one unless STRIPE_API_KEY is set, and does not store it. A new endpoint's secret goes to SSM, at STRIPE_WEBHOOK_SECRET's path or else at /NAME/stripe-webhook-secret, and is never printed.

  hookonce connect --dry-run
  hookonce connect https://hooks.example.com/stripe`
}

func (c *connectCommand) Run(ctx context.Context, a *app) (err error) {
	connection := endpoint.Connection{Stack: c.Name, Secret: c.orDefault(c.Name), DryRun: c.DryRun}
	testMode, err := c.testMode()
	if err != nil {
		return err
	}
	if connection.AWS, err = c.connect(ctx); err != nil {
		return err
	}
	if err := table.New(connection.AWS, c.Name).Check(ctx); err != nil {
		return err
	}
	if connection.Address, err = endpoint.Address(ctx, connection.AWS, c.Name, c.URL); errors.Is(err, endpoint.ErrNoURL) {
		return fmt.Errorf("%w; give its URL, as in `hookonce connect https://hooks.example.com/stripe`", err)
	} else if err != nil {
		return err
	}
	if connection.Events, err = a.newProcess(connection.AWS, c.Name).neededEvents(ctx, c.workerSettings, c.sharedSettings); err != nil {
		return err
	}
	if c.StripeAPIKey == "" {
		if c.StripeAPIKey, err = readKey(ctx, a); err != nil {
			return err
		}
	}
	if connection.Stripe, err = c.client(connection.AWS, testMode); err != nil {
		return err
	}
	result, err := connection.Connect(ctx)
	if stripeapi.Forbidden(err) {
		return fmt.Errorf("%w; unset STRIPE_API_KEY, and paste a key with Webhook Endpoints: Write when asked", err)
	} else if err != nil {
		return err
	}
	if c.JSON {
		return writeJSON(a.stdout, result)
	}
	_, err = io.WriteString(a.stdout, c.describe(result))
	return err
}

func (c *connectCommand) describe(r endpoint.Result) string {
	if r.Outcome == endpoint.Unchanged {
		return printable(fmt.Sprintf("The endpoint %s at %s has the right events.", r.ID, r.URL)) + "\n"
	}
	lines := []string{fmt.Sprintf("Updated the endpoint %s at %s.", r.ID, r.URL)}
	switch {
	case c.DryRun:
		lines[0] = fmt.Sprintf("The endpoint at %s would be %s.", r.URL, r.Outcome)
	case r.Outcome == endpoint.Created:
		lines[0] = fmt.Sprintf("Created the endpoint %s at %s, and stored its secret in SSM parameter %s.", r.ID, r.URL, r.Parameter)
	}
	if r.Reenabled {
		lines = append(lines, "It was disabled; `hookonce reconcile` finds the events that it missed.")
	}
	for _, eventType := range r.Added {
		lines = append(lines, "  + "+eventType)
	}
	for _, eventType := range r.Removed {
		lines = append(lines, "  - "+eventType)
	}
	if !c.DryRun {
		lines = append(lines, "Check the whole way with `hookonce doctor --probe`.")
	}
	for i, line := range lines {
		lines[i] = printable(line) + "\n"
	}
	return strings.Join(lines, "")
}

// orDefault returns the setting, or else the SSM parameter that Terraform gives the stack.
func (s stripeSecretSettings) orDefault(stack string) string {
	return cmp.Or(s.StripeWebhookSecret, "ssm:/"+stack+"/stripe-webhook-secret")
}

// neededEvents lists the Stripe events that this program and the stack's running workers take. The workers count
// because an operator's shell often lacks the deployed routes, and its binary the deployed handlers.
func (p *process) neededEvents(ctx context.Context, s workerSettings, shared sharedSettings) ([]string, error) {
	s.AskStripe = false // the key at hand need not be the worker's, and asking changes no pattern
	cfg, register, err := p.workerSetup(p.aws, p.name, s, shared)
	if err != nil {
		return nil, err
	}
	registered, err := worker.Inspect(cfg, register...)
	if err != nil {
		return nil, err
	}
	routes, err := p.routes(ctx, p.aws, cfg.Outbox)
	if err != nil {
		return nil, err
	}
	patterns := registered.Patterns
	for _, pattern := range routes.Patterns() {
		patterns = append(patterns, pattern.String())
	}
	workers, err := table.New(p.aws, p.name).Workers(ctx)
	for _, w := range workers {
		patterns = append(patterns, w.Patterns...)
	}
	return endpoint.Events(patterns), err
}

// maxKey is far more than any of Stripe's keys takes.
const maxKey = 4096

// readKey takes a key from the terminal without showing it, or else from standard input.
func readKey(ctx context.Context, a *app) (string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, maxKey)) }
	input := int(os.Stdin.Fd())
	if state, err := term.GetState(input); err == nil {
		fmt.Fprint(a.stderr, "Paste a Stripe key with the permission Webhook Endpoints: Write (it is not shown or stored): ")
		defer fmt.Fprintln(a.stderr)
		defer term.Restore(input, state) //nolint:errcheck // after an interrupt, this turns the echo back on if it can
		read = func() ([]byte, error) { return term.ReadPassword(input) }
	}
	var key []byte
	done := make(chan error, 1)
	go func() {
		var err error
		key, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if text := strings.Trim(string(key), "\ufeff \t\r\n"); text != "" || err != nil {
			return text, err
		}
		return "", errors.New("no key was given; paste one with the permission Webhook Endpoints: Write, or set STRIPE_API_KEY")
	}
}
