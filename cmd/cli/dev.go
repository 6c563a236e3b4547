//go:build !deploy

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hookonce/hookonce/internal/loopback"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

type localCommands struct {
	Demo demoCommand `cmd:"" group:"Try" help:"Deliver one payment three times to an embedded pipeline, and show what came of it."`
	Dev  devCommand  `cmd:"" group:"Try" help:"Run the whole pipeline on an embedded AWS, with a mailbox. Nothing is kept."`

	Console consoleCommand `cmd:"" group:"Operate" help:"Serve the web console of a deployed stack, on this machine only."`
}

type devCommand struct {
	serveCommand
	ConsoleListen string `env:"HOOKONCE_CONSOLE_LISTEN" placeholder:"ADDRESS" help:"Where the console listens, on loopback only. Default: a free port."`
}

func (*devCommand) Help() string {
	return `Email always goes to the built-in mailbox. Without routes, every event and fact goes to a built-in receiver; routes of your own must stay on this machine.

  hookonce dev
  STRIPE_WEBHOOK_SECRET=$(stripe listen --print-secret) hookonce dev`
}

// playground is a process with stand-ins for everything outside.
type playground struct {
	*process

	mailbox  *local.Mailbox
	receiver *local.Receiver
	url      string
}

func (c *devCommand) Run(ctx context.Context, a *app) error {
	a.log = slog.New(slog.NewTextHandler(a.stdout, &slog.HandlerOptions{ReplaceAttr: forTerminal}))
	secretShown := devSecret
	forSend, forStripe := "", ", after a restart with STRIPE_WEBHOOK_SECRET=$(stripe listen --print-secret)"
	if c.StripeWebhookSecret != "" {
		secretShown = "the one in STRIPE_WEBHOOK_SECRET"
		forSend, forStripe = " that has the same STRIPE_WEBHOOK_SECRET", ""
	}
	g, err := a.newPlayground(ctx, &c.serveCommand, "*",
		func(e local.Email) { a.log.Info("mailbox", "to", e.To, "subject", e.Subject) },
		func(c local.Call) { a.log.Info("receiver", "type", c.Type, "key", c.Key) })
	if err != nil {
		return err
	}
	defer g.close()
	if err := g.addMetrics(ctx, c.MetricsListen); err != nil {
		return err
	}
	consoleURL, err := g.addConsole(ctx, c.ConsoleListen, g.console(c.StripeWebhookSecret))
	if err != nil {
		return err
	}
	send := os.Args[0] + " send checkout --times 3"
	if c.Listen != "" {
		send += " --url " + g.url
	}
	fmt.Fprintf(a.stdout, `hookonce dev is a playground: its AWS and its mailbox are in this process, and nothing is kept.

  Endpoint        %s
  Signing secret  %s
  Console         %s

Send it a purchase, with each event three times, from another terminal%s:
  %s
Or your own Stripe sandbox%s:
  stripe listen --forward-to %[1]s
Point the other commands at it:
  export AWS_ENDPOINT_URL=%[7]s AWS_REGION=%s AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test HOOKONCE_NAME=%s

`, g.url, secretShown, consoleURL, forSend, send, forStripe, *g.aws.BaseEndpoint, g.aws.Region, g.name)
	return g.run(ctx)
}

// newPlayground fills in the settings that were not given. With no routes, pattern is routed to the receiver.
func (a *app) newPlayground(
	ctx context.Context, s *serveCommand, pattern string, emailed func(local.Email), called func(local.Call),
) (g *playground, err error) {
	if err := checkLocalRoutes(s.Routes); err != nil {
		return nil, err
	}
	g = &playground{process: a.newProcess(local.AWS(), s.Name), receiver: local.NewReceiver(called)}
	if g.mailbox, err = local.NewMailbox(ctx, emailed); err != nil {
		return nil, err
	}
	s.StripeMode, s.StripeWebhookSecret = cmp.Or(s.StripeMode, "test"), cmp.Or(s.StripeWebhookSecret, devSecret)
	s.MailURL, s.MailFrom = g.mailbox.URL, cmp.Or(s.MailFrom, "Example Shop <billing@example.com>")
	if s.Routes == "" {
		s.Routes = pattern + "=" + g.receiver.URL + "/orders"
		s.SigningSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	}
	if err := createStack(ctx, g.aws, g.name); err != nil {
		return nil, err
	}
	if err := g.addWorker(ctx, s.workerSettings, s.sharedSettings); err != nil {
		return nil, err
	}
	address, err := g.addDoors(ctx, s.doorSettings, cmp.Or(s.Listen, "127.0.0.1:8080"))
	if err != nil {
		return nil, err
	}
	g.url = stripeURL(address.String())
	return g, nil
}

func (g *playground) close() {
	g.mailbox.Close()
	g.receiver.Close()
}

// checkLocalRoutes keeps sample payments from a real service whose route happens to be in the environment.
func checkLocalRoutes(routes string) error {
	for route := range strings.FieldsSeq(routes) {
		_, address, _ := strings.Cut(route, "=")
		if u, err := url.Parse(address); err == nil && u.Host != "" && !loopback.Is(u.Hostname()) {
			return errors.New("HOOKONCE_ROUTES: dev sends made-up payments, so its routes must lead to localhost; change or unset them")
		}
	}
	return nil
}

// forTerminal leaves out the date, and the level of an ordinary line, so that warnings stand out.
func forTerminal(_ []string, a slog.Attr) slog.Attr {
	switch {
	case a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime:
		return slog.String(a.Key, a.Value.Time().Format(time.TimeOnly))
	case a.Key == slog.LevelKey && a.Value.Any() == slog.LevelInfo:
		return slog.Attr{}
	}
	return a
}
