package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"

	"github.com/hookonce/hookonce/internal/secret"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/outbox"
)

// Each command embeds the groups of settings that it uses.

type stackSettings struct {
	Name string `env:"HOOKONCE_NAME" default:"hookonce" help:"The stack: table NAME, queues NAME-events and NAME-inbox."`
}

type listenSettings struct {
	Listen string `env:"HOOKONCE_LISTEN" placeholder:"ADDRESS" help:"Where /stripe, /sns and /healthz listen. Default: :8080, and 127.0.0.1:8080 in dev."`
}

type metricsSettings struct {
	MetricsListen string `env:"HOOKONCE_METRICS_LISTEN" placeholder:"ADDRESS" help:"Where Prometheus's /metrics listens. Default: off."`
}

type modeSettings struct {
	StripeMode string `env:"HOOKONCE_STRIPE_MODE" placeholder:"live|test" help:"The Stripe mode that this stack serves. Default: live, and test in dev."`
}

type stripeSecretSettings struct {
	StripeWebhookSecret string `env:"STRIPE_WEBHOOK_SECRET" placeholder:"SECRETS" help:"Stripe's signing secrets (whsec_…) with commas between them, or ssm:/path."`
}

type cutoverSettings struct {
	StartAt string `env:"HOOKONCE_START_AT" placeholder:"TIME" help:"The cutover, in RFC 3339: what happened earlier is booked without any effect."`
}

type routeSettings struct {
	Routes string `env:"HOOKONCE_ROUTES" placeholder:"ROUTES" help:"PATTERN=URL or PATTERN=TOPIC-ARN, with white space between them, or ssm:/path."`
}

type workerSettings struct {
	cutoverSettings
	routeSettings
	SigningSecret string        `env:"HOOKONCE_SIGNING_SECRET" placeholder:"SECRETS" help:"Signs outgoing HTTP (whsec_ and base64), or ssm:/path. An HTTP route requires it."`
	MailURL       string        `env:"HOOKONCE_MAIL_URL" placeholder:"URL" help:"smtp://USER:PASSWORD@HOST:PORT, smtps://…, ses://[REGION] or ssm:/path. Default: no mail."`
	MailFrom      string        `env:"HOOKONCE_MAIL_FROM" placeholder:"SENDER" help:"The sender, as in 'Shop <billing@example.com>'."`
	Welcome       onOff         `env:"HOOKONCE_WELCOME" help:"Send a welcome email for each customer.created."`
	Templates     string        `env:"HOOKONCE_TEMPLATES" placeholder:"FOLDER" help:"A folder of email templates that replace the built-in ones."`
	Visibility    time.Duration `env:"HOOKONCE_VISIBILITY" default:"30s" help:"How long a dead process keeps a message or a lease."`
	RetryBase     time.Duration `env:"HOOKONCE_RETRY_BASE" default:"5s" help:"The first back-off."`
}

// onOff is a switch that also takes "on" and "off".
type onOff bool

func (*onOff) IsBool() bool { return true }

func (o *onOff) Decode(ctx *kong.DecodeContext) error {
	if ctx.Scan.Peek().Type != kong.FlagValueToken {
		*o = true
		return nil
	}
	switch value := strings.ToLower(ctx.Scan.Pop().String()); value {
	case "on", "true", "yes", "1":
		*o = true
	case "off", "false", "no", "0":
		*o = false
	default:
		return fmt.Errorf("%q is neither on nor off", value)
	}
	return nil
}

// nameForm leaves room for "-events-dlq" in a queue's 80 characters.
var nameForm = regexp.MustCompile(`^[\w-]{3,69}$`)

func (s stackSettings) connect(ctx context.Context) (aws.Config, error) {
	if !nameForm.MatchString(s.Name) {
		return aws.Config{}, errors.New("HOOKONCE_NAME: it must be 3 to 69 letters, digits, hyphens or underscores")
	}
	return connect(ctx)
}

// connect configures AWS as the SDK does, and makes sure of a region and credentials.
func connect(ctx context.Context) (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return cfg, fmt.Errorf("configure AWS: %w; check AWS_PROFILE and the files in ~/.aws", err)
	}
	if cfg.Region == "" {
		return cfg, errors.New("no AWS region: set AWS_REGION, or try `hookonce dev`, which needs no account")
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return cfg, fmt.Errorf("no AWS credentials: set AWS_PROFILE or AWS_ACCESS_KEY_ID, or try `hookonce dev`, which needs no account (%w)", err)
	}
	return cfg, nil
}

func (s modeSettings) testMode() (bool, error) {
	switch strings.ToLower(s.StripeMode) {
	case "", "live":
		return false, nil
	case "test":
		return true, nil
	default:
		return false, fmt.Errorf("HOOKONCE_STRIPE_MODE: %q is neither live nor test", s.StripeMode)
	}
}

// startAt is the zero time if there is no cutover.
func (s cutoverSettings) startAt() (time.Time, error) {
	if s.StartAt == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, s.StartAt)
	if err != nil {
		return at, fmt.Errorf("HOOKONCE_START_AT: %q is not a time with its zone, as in 2027-01-31T09:00:00Z", s.StartAt)
	}
	return at, nil
}

func (s workerSettings) config(cfg aws.Config, name string) (worker.Config, error) {
	startAt, err := s.startAt()
	c := worker.Config{
		AWS: cfg, Name: name, StartAt: startAt, Welcome: bool(s.Welcome), Visibility: s.Visibility, RetryBase: s.RetryBase,
		Outbox: outbox.Config{Routes: s.Routes, SigningSecret: s.SigningSecret, MailURL: s.MailURL, MailFrom: s.MailFrom},
	}
	if s.MailURL == "" && (s.MailFrom != "" || c.Welcome) {
		return c, errors.New("HOOKONCE_MAIL_URL: not set, so no email would be sent; set it, or unset HOOKONCE_MAIL_FROM and HOOKONCE_WELCOME")
	}
	if s.Templates != "" {
		if _, err := os.ReadDir(s.Templates); err != nil {
			return c, fmt.Errorf("HOOKONCE_TEMPLATES: %w", err)
		}
		c.Templates = os.DirFS(s.Templates)
	}
	return c, err
}

// checkSecretsDiffer keeps a receiver, which knows the signing secret, from being able to forge
// Stripe's events. A secret that cannot be read is for its own user to report.
func checkSecretsDiffer(ctx context.Context, cfg aws.Config, stripe, signing string) error {
	if stripe == "" || signing == "" {
		return nil
	}
	theirs, _ := secret.Read(ctx, cfg, "", stripe, secret.Signing)
	ours, _ := secret.Read(ctx, cfg, "", signing, secret.Signing)
	if slices.ContainsFunc(ours, func(s string) bool { return slices.Contains(theirs, s) }) {
		return errors.New("HOOKONCE_SIGNING_SECRET: it equals a secret in STRIPE_WEBHOOK_SECRET, so any receiver could forge Stripe's events; make another")
	}
	return nil
}
