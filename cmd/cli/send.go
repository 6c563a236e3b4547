package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/secret"
	"github.com/hookonce/hookonce/internal/stripesig"
	"github.com/hookonce/hookonce/internal/testkit/samples"
)

type sendCommand struct {
	Files []string `arg:"" optional:"" name:"file" default:"payment" help:"A file of Stripe events (- for standard input), or a sample: ${samples}."`
	Times int      `default:"1" help:"Deliver each event this many times, at once."`
	URL   string   `placeholder:"URL" help:"Where to post. Default: /stripe at HOOKONCE_LISTEN on this machine."`
	JSON  bool     `help:"Print one JSON object for each delivery."`
	listenSettings
	stripeSecretSettings
}

func (*sendCommand) Help() string {
	return `A file holds one event, several in a row, an array, or a list as Stripe's API returns it. Samples are test-mode events with new IDs. Without a secret, that of 'hookonce dev' is used.

  hookonce send checkout --times 3
  hookonce send event.json --url https://example.com/stripe`
}

func (c *sendCommand) Run(ctx context.Context, a *app) error {
	if c.Times < 1 || c.Times > 10_000 {
		return errors.New("--times must be between 1 and 10000")
	}
	to, err := c.target()
	if err != nil {
		return err
	}
	signingSecret, err := c.secret(ctx)
	if err != nil {
		return err
	}
	var events []event.Event
	for _, name := range c.Files {
		read, err := readEvents(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		events = append(events, read...)
	}
	refused, hint := 0, ""
	for _, e := range events {
		answers, err := deliver(ctx, to, signingSecret, e, c.Times)
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if answer.Status != http.StatusOK {
				refused++
			}
			if answer.Status == http.StatusNotFound {
				hint = "; check --url, since hookonce takes Stripe's events at /stripe"
			}
			if c.JSON {
				err = json.NewEncoder(a.stdout).Encode(answer)
			} else {
				_, err = fmt.Fprintf(a.stdout, "%s  %s  %d %s\n", e.ID, e.Type, answer.Status, printable(answer.Text))
			}
			if err != nil {
				return err
			}
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d deliveries were refused%s", refused, len(events)*c.Times, hint)
	}
	return nil
}

func (c *sendCommand) target() (string, error) {
	if c.URL != "" {
		if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return "", errors.New("--url: give a whole URL, as in http://127.0.0.1:8080/stripe")
		}
		return c.URL, nil
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil && c.Listen != "" {
		return "", fmt.Errorf("HOOKONCE_LISTEN: %w; give HOST:PORT or :PORT", err)
	}
	return stripeURL(c.Listen), nil
}

func (c *sendCommand) secret(ctx context.Context) (_ string, err error) {
	var cfg aws.Config
	if strings.HasPrefix(c.StripeWebhookSecret, "ssm:") {
		if cfg, err = connect(ctx); err != nil {
			return "", err
		}
	}
	secrets, err := secret.Read(ctx, cfg, "STRIPE_WEBHOOK_SECRET", cmp.Or(c.StripeWebhookSecret, devSecret), secret.Signing)
	if err != nil {
		return "", err
	}
	return secrets[0], nil
}

// stripeURL is the Stripe door of a process on this machine that listens at the address.
func stripeURL(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, cmp.Or(port, "8080")) + "/stripe"
}

func readEvents(name string) (events []event.Event, err error) {
	bodies, isSample := samples.Story(name, false)
	if !isSample {
		if bodies, err = readBodies(name); err != nil {
			return nil, err
		}
	}
	for i, body := range bodies {
		e, err := event.FromStripe(body)
		if err != nil {
			return nil, fmt.Errorf("event %d is %w", i+1, err)
		}
		events = append(events, e)
	}
	if len(events) == 0 {
		return nil, errors.New("it holds no event")
	}
	return events, nil
}

func readBodies(name string) (bodies [][]byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no such file or sample; the samples are %s", strings.Join(samples.Names(), ", "))
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)))
	if err != nil {
		return nil, fmt.Errorf("%w; give a file of JSON in UTF-8", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return bodies, nil
		} else if err != nil {
			return nil, fmt.Errorf("not JSON at line %d: %w", lineOfFault(text, decoder.InputOffset()), err)
		}
		held := gjson.ParseBytes(value)
		if held.Get("object").Str == "list" {
			held = held.Get("data")
		}
		for _, one := range held.Array() {
			bodies = append(bodies, []byte(one.Raw))
		}
	}
}

// lineOfFault is where the JSON value that follows the offset goes wrong.
func lineOfFault(text []byte, offset int64) int {
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[offset:], new(any))); ok {
		offset += fault.Offset - 1
	}
	return 1 + bytes.Count(text[:offset], []byte("\n"))
}

type answer struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status int    `json:"status"`
	Text   string `json:"answer"`
}

// deliver posts one event several times at once, as Stripe would sign it.
func deliver(ctx context.Context, to, signingSecret string, e event.Event, times int) ([]answer, error) {
	// Stripe follows no redirect either.
	client := http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answers := slices.Repeat([]answer{{ID: e.ID, Type: e.Type}}, times)
	var posts errgroup.Group
	posts.SetLimit(64)
	for i := range answers {
		posts.Go(func() error {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(e.Body))
			if err != nil {
				return err
			}
			req.Header.Set("Content-Type", "application/json; charset=utf-8")
			req.Header.Set(stripesig.Header, stripesig.Sign(e.Body, time.Now(), signingSecret))
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			text, err := io.ReadAll(io.LimitReader(resp.Body, 300))
			answers[i].Status, answers[i].Text = resp.StatusCode, strings.TrimSpace(string(text))
			return err
		})
	}
	err := posts.Wait()
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("post %s: %w; start `hookonce dev`, or check --url", e.ID, withURL.Err)
	}
	return answers, err
}
