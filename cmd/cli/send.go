package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/webhook"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/internal/secret"
	"github.com/hookonce/hookonce/internal/testkit/samples"
)

type sendCommand struct {
	Files    []string      `arg:"" optional:"" name:"file" help:"A file of events (- for standard input), or a Stripe sample: ${samples}. Default: one sample event."`
	Times    int           `default:"1" help:"Deliver each event this many times, at once."`
	URL      string        `placeholder:"URL" help:"Where to post. Default: /stripe, or /in/NAME, at HOOKONCE_LISTEN on this machine."`
	Wait     bool          `help:"Wait until the events are applied and their effects are sent, and print the outcomes."`
	Timeout  time.Duration `default:"30s" help:"How long --wait waits."`
	Customer string        `placeholder:"ID" help:"The Stripe customer of the samples. Default: a new one for each."`
	AsTest   bool          `help:"Send live Stripe events as test-mode ones. With the secret of dev, that is the default."`
	Source   string        `placeholder:"NAME" help:"Sign as this entry of HOOKONCE_SOURCES, and not as Stripe."`
	Type     string        `help:"With --source: the event's type, for a provider that sends it in a header."`
	ID       string        `help:"With --source: the delivery ID. Default: one that follows from the file's content."`
	JSON     bool          `help:"Print one JSON object for each delivery and each outcome."`
	stackSettings
	listenSettings
	stripeSecretSettings
	sourceSettings
}

func (*sendCommand) Help() string {
	return `A file holds one event, several in a row, an array, a list as Stripe's API returns it, or what 'hookonce events show --json' prints. Samples are test-mode events with new IDs. Without a secret or sources, those of 'hookonce dev' are used.

  hookonce send checkout --times 3 --wait
  hookonce send event.json --url https://example.com/stripe
  hookonce send --source sample-github`
}

func (c *sendCommand) Run(ctx context.Context, a *app) error {
	if c.Times < 1 || c.Times > 10_000 {
		return errors.New("--times must be between 1 and 10000")
	}
	prepare := c.prepareStripe
	if c.Source != "" && c.Source != event.Stripe {
		prepare = c.prepareProvider
	}
	to, events, err := prepare(ctx, a)
	if err != nil {
		return err
	}
	if to.url, err = c.target(to.path); err != nil {
		return err
	}
	var answers []answer
	deadline := time.Now().Add(c.Timeout)
	for _, e := range events {
		more, err := c.post(ctx, to, e, deadline)
		if err != nil {
			return err
		}
		for _, answer := range more {
			if err := c.print(a, answer, fmt.Sprintf("%s  %s  %d %s", e.ID, e.Type, answer.Status, answer.Text)); err != nil {
				return err
			}
		}
		answers = append(answers, more...)
	}
	if err := checkAnswers(answers, to.path); err != nil || !c.Wait {
		return err
	}
	return c.wait(ctx, a, answers)
}

// post, with --wait, also waits for a door that does not listen yet, as just after `hookonce dev &`.
func (c *sendCommand) post(ctx context.Context, to sendTarget, e event.Event, deadline time.Time) ([]answer, error) {
	for {
		answers, err := to.post(ctx, e, c.Times)
		if !c.Wait || !errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline) || backoff.Sleep(ctx, 100*time.Millisecond) != nil {
			return answers, err
		}
	}
}

func (c *sendCommand) print(a *app, value any, line string) error {
	if c.JSON {
		return json.NewEncoder(a.stdout).Encode(value)
	}
	_, err := fmt.Fprintln(a.stdout, printable(line))
	return err
}

func checkAnswers(answers []answer, path string) error {
	refused, hint := 0, ""
	for _, answer := range answers {
		if answer.Status != http.StatusOK {
			refused++
		}
		if answer.Status == http.StatusNotFound {
			hint = "; check --url, since hookonce takes these events at " + path
		} else if strings.HasPrefix(answer.Text, "a live event") {
			hint = "; to try a live event on a test stack, add --as-test"
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d deliveries were refused%s", refused, len(answers), hint)
	}
	return nil
}

var (
	liveMode     = regexp.MustCompile(`("livemode"\s*:\s*)true`)
	customerForm = regexp.MustCompile(`^[\w-]{1,255}$`)
)

func (c *sendCommand) prepareStripe(ctx context.Context, a *app) (to sendTarget, events []event.Event, err error) {
	if c.Type+c.ID != "" {
		return to, nil, errors.New("--type and --id need --source; a Stripe event has both in its body")
	}
	if c.Customer != "" && !customerForm.MatchString(c.Customer) {
		return to, nil, errors.New("--customer: give an ID such as cus_demo")
	}
	signingSecret, err := firstSecret(ctx, "STRIPE_WEBHOOK_SECRET", cmp.Or(c.StripeWebhookSecret, devSecret), secret.Signing)
	if err != nil {
		return to, nil, err
	}
	if len(c.Files) == 0 {
		c.Files = []string{"payment"}
	}
	for _, name := range c.Files {
		read, err := readEvents(name)
		if err != nil {
			return to, nil, fmt.Errorf("%s: %w", name, err)
		}
		if c.Customer != "" && !slices.Contains(samples.Names(), name) {
			return to, nil, errors.New("--customer is for samples; a file's events keep their own customers")
		}
		events = append(events, read...)
	}
	for i, e := range events {
		if customer := gjson.GetBytes(e.Content(), "customer").Str; c.Customer != "" && customer != "" {
			events[i].Body = bytes.ReplaceAll(e.Body, []byte(customer), []byte(c.Customer))
		}
		// The secret of dev cannot guard a live stack, so only a test stack can be meant.
		if e.Live && (c.AsTest || signingSecret == devSecret) {
			events[i].Body = liveMode.ReplaceAll(e.Body, []byte("${1}false"))
			fmt.Fprintf(a.stderr, "%s is a live event, and is sent as a test-mode one.\n", e.ID)
		}
	}
	return sendTarget{path: "/stripe", sign: webhook.Stripe(signingSecret)}, events, nil
}

func (c *sendCommand) prepareProvider(ctx context.Context, _ *app) (to sendTarget, events []event.Event, err error) {
	if c.Customer != "" || c.AsTest {
		return to, nil, errors.New("--customer and --as-test are for Stripe's events, not for --source")
	}
	sources, err := sourceSettings{Sources: cmp.Or(c.Sources, devSources)}.parse()
	if err != nil {
		return to, nil, err
	}
	var names []string
	for _, source := range sources {
		if names = append(names, source.Name); source.Name != c.Source {
			continue
		}
		signingSecret, err := firstSecret(ctx, "HOOKONCE_SOURCES: "+source.Name, source.Secrets, source.ParseSecrets)
		if err != nil {
			return to, nil, err
		}
		events, err = readProviderEvents(source, c.Files, c.Type, c.ID)
		return providerTarget(source, signingSecret), events, err
	}
	return to, nil, fmt.Errorf("--source: %s is not in HOOKONCE_SOURCES; the sources are %s", c.Source, strings.Join(names, ", "))
}

func providerTarget(source provider.Source, signingSecret string) sendTarget {
	return sendTarget{path: "/in/" + source.Name, sign: func(e event.Event) http.Header { return source.Scheme.Sign(e, signingSecret) }}
}

// firstSecret needs AWS only for a secret in SSM.
func firstSecret(ctx context.Context, setting, given string, parse func(string) ([]string, error)) (_ string, err error) {
	var cfg aws.Config
	if strings.HasPrefix(given, "ssm:") {
		if cfg, err = connect(ctx); err != nil {
			return "", err
		}
	}
	secrets, err := secret.Read(ctx, cfg, setting, given, parse)
	if err != nil {
		return "", err
	}
	return secrets[0], nil
}

func (c *sendCommand) target(path string) (string, error) {
	if c.URL != "" {
		if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return "", errors.New("--url: give a whole URL, as in http://127.0.0.1:8080" + path)
		}
		return c.URL, nil
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil && c.Listen != "" {
		return "", fmt.Errorf("HOOKONCE_LISTEN: %w; give HOST:PORT or :PORT", err)
	}
	return localOrigin(c.Listen) + path, nil
}

// localOrigin is how this machine reaches a process of its own that listens at the address.
func localOrigin(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, cmp.Or(port, "8080"))
}
