// Package console is the web console: pages rendered on the server, for a browser on the same machine.
//
// It has no login, so it must only be served on loopback. Its pages hold no script and load nothing from elsewhere.
package console

import (
	"context"
	"embed"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/loopback"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

//go:embed pages static
var files embed.FS

// Playground is what the console can show and do in `dev` besides.
type Playground struct {
	// Emails returns the mailbox, oldest first.
	Emails func() []local.Email
	// Duplicates counts the deliveries that were absorbed.
	Duplicates func() int
	// Send delivers each event of a sample three times.
	Send func(ctx context.Context, sample string) error
}

type console struct {
	stack      *ops.Stack
	playground *Playground
	// changing makes the second of two clicks see what the first one did.
	changing sync.Mutex
}

// New returns the console of a stack. The playground is nil for a deployed one.
func New(stack *ops.Stack, playground *Playground) http.Handler {
	c := &console{stack: stack, playground: playground}
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(files))
	routes := map[string]handler{
		"/":                    func(*http.Request) (reply, error) { return nil, errNoPage },
		"GET /{$}":             c.overview,
		"GET /search":          c.search,
		"GET /events":          c.events,
		"GET /event":           c.event,
		"GET /effects":         c.effects,
		"GET /effect":          c.effect,
		"GET /effect/preview":  c.effectPreview,
		"GET /records":         c.records,
		"POST /event/retry":    c.retryEvent,
		"POST /event/dismiss":  c.dismissEvent,
		"POST /effect/retry":   c.retryEffect,
		"POST /effect/dismiss": c.dismissEffect,
	}
	if playground != nil {
		routes["GET /mailbox"], routes["GET /mailbox/preview"], routes["POST /send"] = c.mailbox, c.mailPreview, c.send
	}
	for pattern, h := range routes {
		mux.Handle(pattern, c.serve(h))
	}
	return guard(http.NewCrossOriginProtection().Handler(mux))
}

const pagePolicy = "default-src 'none'; style-src 'self'; img-src 'self'; frame-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// guard checks the Host, since a site can point a name of its own at this machine and so become the console's origin.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", pagePolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-DNS-Prefetch-Control", "off")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if !loopback.Is((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "The console answers only at localhost or 127.0.0.1.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// CheckListen returns an error unless only this machine can reach the address.
func CheckListen(address string) error {
	if host, _, _ := net.SplitHostPort(address); !loopback.Is(host) {
		return errors.New("the console has no login, so it listens on loopback only: give 127.0.0.1:PORT, and reach it from elsewhere with ssh -L")
	}
	return nil
}
