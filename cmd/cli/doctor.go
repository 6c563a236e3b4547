package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/secret"
)

type doctorCommand struct {
	stackSettings
	jsonFlag
	doorSettings
	workerSettings
}

func (*doctorCommand) Help() string {
	return `It changes nothing, and sends no message and no email. It sees the settings and credentials of this shell, so run it with those of the process in question. The exit status is 1 if a check fails.

  hookonce doctor
  HOOKONCE_NAME=shop STRIPE_WEBHOOK_SECRET=ssm:/shop/stripe-webhook-secret hookonce doctor`
}

func (c *doctorCommand) Run(ctx context.Context, a *app) error {
	findings := c.examine(ctx, a)
	err := columns[ops.Finding]{header: "RESULT CHECK DETAIL", cells: func(f ops.Finding) []string {
		return []string{f.Result, f.Check, f.Detail}
	}}.print(a, listFlags{jsonFlag: c.jsonFlag}, ops.ListOf(findings, nil))
	if err == nil && slices.ContainsFunc(findings, func(f ops.Finding) bool { return f.Result == ops.Fail }) {
		return exitError{status: 1}
	}
	return err
}

func (c *doctorCommand) examine(ctx context.Context, a *app) []ops.Finding {
	cfg, err := c.connect(ctx)
	findings := []ops.Finding{ops.Found("aws", err, "credentials for "+cfg.Region)}
	if err != nil {
		return findings
	}
	a.log = slog.New(slog.DiscardHandler)
	p, stack := a.newProcess(cfg, c.Name), ops.New(cfg, c.Name)
	findings = append(findings, stack.Examine(ctx)...)
	standing := !slices.ContainsFunc(findings, func(f ops.Finding) bool { return f.Result == ops.Fail })
	findings = append(findings, c.examineDoors(ctx, p), c.examineWorker(ctx, p))
	if !standing {
		return findings
	}
	status, err := stack.Status(ctx)
	backlog := []ops.Finding{}
	for _, row := range statusRows(status) {
		if row.count > 0 && row.next != "" {
			backlog = append(backlog, ops.Finding{Check: row.name, Result: ops.Warn, Detail: fmt.Sprintf("%d waiting: %s", row.count, row.next)})
		}
	}
	if err != nil || len(backlog) == 0 {
		backlog = append(backlog, ops.Found("backlog", err, "nothing waits for an operator"))
	}
	return append(findings, backlog...)
}

// examineDoors reads a secret in SSM too, which the door itself leaves until the first request.
func (c *doctorCommand) examineDoors(ctx context.Context, p *process) ops.Finding {
	const check = "endpoint settings"
	testMode, err := c.testMode()
	if err == nil && c.StripeWebhookSecret == "" && c.SNSTopics == "" {
		return ops.Finding{Check: check, Result: ops.Warn, Detail: "not checked: set STRIPE_WEBHOOK_SECRET or HOOKONCE_SNS_TOPICS as the endpoint has them"}
	}
	if _, err = p.newDoors(ctx, c.doorSettings); err == nil && c.StripeWebhookSecret != "" {
		_, err = secret.Read(ctx, p.aws, "STRIPE_WEBHOOK_SECRET", c.StripeWebhookSecret, secret.Signing)
	}
	if testMode {
		return ops.Found(check, err, "valid, for Stripe's test mode")
	}
	return ops.Found(check, err, "valid, for Stripe's live mode")
}

func (c *doctorCommand) examineWorker(ctx context.Context, p *process) ops.Finding {
	// With the secrets read in place, the worker checks them at once and not at its first delivery.
	settings, asIs := c.workerSettings, func(text string) (string, error) { return text, nil }
	var signingErr, mailErr error
	settings.SigningSecret, signingErr = secret.Read(ctx, p.aws, "HOOKONCE_SIGNING_SECRET", c.SigningSecret, asIs)
	settings.MailURL, mailErr = secret.Read(ctx, p.aws, "HOOKONCE_MAIL_URL", c.MailURL, asIs)
	err := cmp.Or(signingErr, mailErr)
	if err == nil {
		_, err = p.newWorker(ctx, settings, c.sharedSettings)
	}
	fine := "valid"
	if c.Routes == "" {
		fine += "; no routes"
	}
	if c.MailURL == "" {
		fine += "; no mail"
	}
	return ops.Found("worker settings", err, fine)
}
