// Package console is the web console: pages rendered on the server, for a browser on the same machine.
//
// It acts with the operator's AWS credentials, so it is served on loopback only, and only to a browser that has
// opened its entry URL. Its pages hold no script and load nothing from elsewhere.
package console

import (
	"context"
	"crypto/rand"
	"embed"
	"net/http"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

//go:embed pages static
var files embed.FS

// Playground is what the console can show and do in `dev` besides.
type Playground struct {
	// Emails returns the mailbox, oldest first.
	Emails func() []local.Email
	// Orders counts the routed calls that were delivered, and Duplicates the deliveries that were absorbed.
	Orders, Duplicates func() int
	// Send delivers each event of a sample three times.
	Send func(ctx context.Context, sample string) error
}

// Console serves the pages of one stack.
type Console struct {
	stack      *ops.Stack
	customers  *customers.Directory
	playground *Playground
	// token admits a browser. root is the path under which all pages lie, which is as hard to guess: see ServeHTTP.
	token, root string
	pages       http.Handler
	plans       plans
	// sentForms has the result of each form with which the playground has sent a sample.
	sentForms sync.Map
}

// New makes no call. The playground is nil for a deployed stack.
func New(cfg aws.Config, stack string, playground *Playground) *Console {
	c := &Console{stack: ops.New(cfg, stack), customers: customers.New(cfg, stack), playground: playground}
	c.token, c.root = rand.Text(), "/"+strings.ToLower(rand.Text())
	routes := map[string]handler{
		"/":                   func(*http.Request) (reply, error) { return nil, errNoPage },
		"GET /{$}":            c.overview,
		"GET /search":         c.search,
		"GET /customers":      c.customerList,
		"GET /customer":       c.customer,
		"GET /records":        c.records,
		"GET /record":         c.record,
		"GET /events":         c.events,
		"GET /event":          c.event,
		"GET /effects":        c.effects,
		"GET /effect":         c.effect,
		"GET /effect/preview": c.effectPreview,
		"GET /alerts":         c.alerts,

		"GET /events/retry":    c.propose(c.retryEvents),
		"GET /events/dismiss":  c.propose(c.dismissEvents),
		"GET /effects/retry":   c.propose(c.retryEffects),
		"GET /effects/dismiss": c.propose(c.dismissEffects),
		"GET /alerts/dismiss":  c.propose(c.dismissAlerts),
		"POST /confirm":        c.confirm,
		"GET /outcome":         c.outcome,
	}
	if playground != nil {
		routes["GET /mailbox"], routes["GET /mailbox/preview"], routes["POST /send"] = c.mailbox, c.mailPreview, c.send
	}
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(files))
	for pattern, h := range routes {
		mux.Handle(pattern, c.serve(h))
	}
	c.pages = http.NewCrossOriginProtection().Handler(http.StripPrefix(c.root, mux))
	return c
}
