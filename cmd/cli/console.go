//go:build !deploy

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/console"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/secret"
)

const consoleSetting = "HOOKONCE_CONSOLE_LISTEN"

type consoleCommand struct {
	stackSettings
	Listen string `env:"HOOKONCE_CONSOLE_LISTEN" placeholder:"ADDRESS" help:"Where the console listens, on loopback only. Default: a free port."`
}

func (*consoleCommand) Help() string {
	return `Open the URL that it prints. Whoever has that URL's token, and can reach this machine's loopback, acts with your AWS credentials while it runs.

  AWS_PROFILE=production hookonce console
  hookonce console --name shop --listen 127.0.0.1:8081`
}

func (c *consoleCommand) Run(ctx context.Context, a *app) error {
	cfg, err := c.connect(ctx)
	if err != nil {
		return err
	}
	p, stack := a.newProcess(cfg, c.Name), ops.New(cfg, c.Name)
	if err := stack.Check(ctx); err != nil {
		return err
	}
	url, err := p.addConsole(ctx, c.Listen, console.New(cfg, c.Name, nil))
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "The console of %s in %s is at %s\n", c.Name, cfg.Region, url)
	return p.run(ctx)
}

// addConsole gives the console a listener of its own, since users open the doors' port to the internet.
func (p *process) addConsole(ctx context.Context, address string, pages *console.Console) (url string, err error) {
	address = cmp.Or(address, "127.0.0.1:0")
	if err := console.CheckListen(address); err != nil {
		return "", fmt.Errorf("%s: %w", consoleSetting, err)
	}
	listening, err := p.addServer(ctx, consoleSetting, address, pages)
	if err != nil {
		return "", err
	}
	return pages.URL(listening.String()), nil
}

func (g *playground) console(stripeSecret string) *console.Console {
	return console.New(g.aws, g.name, &console.Playground{
		Emails:     g.mailbox.Emails,
		Orders:     func() int { return len(g.receiver.Calls()) },
		Duplicates: func() int { return g.handled("duplicate") },
		Send:       func(ctx context.Context, sample string) error { return g.sendSample(ctx, stripeSecret, sample) },
	})
}

// sendSample waits a moment for the pipeline to come to rest, so that the next page shows the result.
func (g *playground) sendSample(ctx context.Context, stripeSecret, sample string) error {
	secrets, secretErr := secret.Read(ctx, g.aws, "STRIPE_WEBHOOK_SECRET", stripeSecret, secret.Signing)
	events, err := readEvents(sample)
	if err = cmp.Or(secretErr, err); err != nil {
		return err
	}
	for _, e := range events {
		answers, err := deliver(ctx, g.url, secrets[0], e, demoDeliveries)
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if answer.Status != http.StatusOK {
				return errors.New(answer.Text)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for stack := ops.New(g.aws, g.name); backoff.Sleep(ctx, 25*time.Millisecond) == nil; {
		if status, err := stack.Status(ctx); err == nil && status.Queued+status.EffectsPending == 0 {
			break
		}
	}
	return nil
}
