package outbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

const signingSecret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

var paid = event.Event{Source: event.Stripe, ID: "evt_1", Type: "invoice.paid", Body: []byte("{\n  \"id\": \"evt_1\"\n}")}

// rig is an outbox with the built-in senders, which a test drives step by step.
type rig struct {
	*awstest.Stack
	*delivery.Outbox
	t      *testing.T
	routes delivery.Routes

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t *testing.T, cfg Config, adjust ...func(*delivery.Config)) *rig {
	t.Helper()
	return (&rig{Stack: awstest.New(t), t: t}).restarted(cfg, adjust...)
}

// restarted returns another process's outbox on the same stack.
func (r *rig) restarted(cfg Config, adjust ...func(*delivery.Config)) *rig {
	next := &rig{Stack: r.Stack, t: r.t}
	cfg.SigningSecret, cfg.MailFrom = cmp.Or(cfg.SigningSecret, signingSecret), cmp.Or(cfg.MailFrom, "Café <billing@example.com>")
	next.routes = must(delivery.Adapt(must(Senders(r.AWS, cfg))).ParseRoutes(cfg.Routes))
	host := delivery.Config{
		Table: table.New(r.AWS, r.Name), Routes: next.routes, Lease: time.Minute, RetryBase: time.Millisecond, Log: slog.New(slog.NewJSONHandler(next, nil)),
	}
	for _, f := range adjust {
		f(&host)
	}
	next.Outbox = delivery.New(host)
	r.t.Cleanup(func() { next.Drain(r.t.Context()); next.Close() })
	return next
}

// slowRetries also gives a failing lane its real pause of a second.
func slowRetries(c *delivery.Config) { c.RetryBase = time.Hour }

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// store commits an effect, after the changes have been made to it.
func (r *rig) store(e table.Effect, changes ...func(*table.Effect)) table.Effect {
	return r.storeAll([]table.Effect{e}, changes...)[0]
}

func (r *rig) storeAll(effects []table.Effect, changes ...func(*table.Effect)) []table.Effect {
	var writes []table.Write
	for i := range effects {
		effects[i] = r.Open(effects[i])
		for _, change := range changes {
			change(&effects[i])
		}
		writes = append(writes, r.Table.PutEffect(effects[i]))
	}
	for chunk := range slices.Chunk(writes, 100) {
		must(0, r.Table.Commit(context.Background(), chunk))
	}
	return effects
}

// due ends the committer's lease, as if it had died.
func due(e *table.Effect) { e.Due, e.HeldUntil = time.Now().Add(-time.Second), time.Time{} }

func (r *rig) email(email Email) table.Effect {
	email.To, email.Text = cmp.Or(email.To, "buyer@example.com"), cmp.Or(email.Text, "Thank you.")
	return must(must(r.routes.Direct(table.Mailto+email.To)).NewEffect(nil, paid.Key(), "email", func(string) any { return email }))
}

func (r *rig) emails(n int, domain string) (effects []table.Effect) {
	for i := range n {
		effects = append(effects, r.email(Email{To: fmt.Sprint("buyer", i, "@", domain)}))
	}
	return effects
}

// forward returns the effect that sends an event to an address that needs no credentials.
func (r *rig) forward(e event.Event, address string) table.Effect {
	effect := must(r.routes.Named(address)).Number(nil, e.Key(), e.Name())
	effect.Body = pack.Pack(e.Body)
	return effect
}

// orders returns n effects with that body.
func (r *rig) orders(n int, body, address string) (effects []table.Effect) {
	for i := range n {
		effects = append(effects, r.forward(event.Event{Source: event.SQS, ID: fmt.Sprint(body, i), Type: "message", Body: []byte(body)}, address))
	}
	return effects
}

// try stores an effect, makes the committer's attempt, and returns what is stored then.
func (r *rig) try(e table.Effect, changes ...func(*table.Effect)) table.Effect {
	e = r.store(e, changes...)
	r.Start([]table.Effect{e})
	r.Drain(r.t.Context())
	return r.read(e)
}

func (r *rig) read(e table.Effect) table.Effect { return *must(r.Table.Effect(r.t.Context(), e.ID)) }

func (r *rig) sent() int { return must(r.Table.CountEffects(r.t.Context(), table.Sent)) }

func (r *rig) wantState(e table.Effect, state string) {
	r.t.Helper()
	if e = r.read(e); e.State != state {
		r.t.Errorf("the effect is %s (%s), want %s", e.State, e.Error, state)
	}
}

func (r *rig) sweepAll() { must(r.Sweep(r.t.Context())) }

// run sweeps until the test ends.
func (r *rig) run() {
	var running sync.WaitGroup
	running.Go(func() { r.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
}

// change stores what an operator's word makes of an effect, or returns its refusal.
func (r *rig) change(e table.Effect, word func(table.Effect) (table.Effect, error)) error {
	e = r.read(e)
	next, err := word(e)
	if err != nil {
		return err
	}
	return r.Table.Swap(r.t.Context(), e.Token, next)
}
