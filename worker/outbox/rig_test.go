package outbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

const signingSecret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

var paid = event.Event{Source: event.Stripe, ID: "evt_1", Type: "invoice.paid", Body: []byte("{\n  \"id\": \"evt_1\"\n}")}

// rig is an outbox whose attempts a test makes one at a time.
type rig struct {
	*awstest.Stack
	*Outbox
	t *testing.T

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t *testing.T, cfg Config) *rig {
	t.Helper()
	r := &rig{Stack: awstest.New(t), t: t}
	cfg.SigningSecret, cfg.MailFrom = cmp.Or(cfg.SigningSecret, signingSecret), "Café <billing@example.com>"
	r.Outbox = must(New(t.Context(), cfg, Host{
		AWS: r.AWS, Table: r.Name, Lease: time.Minute, RetryBase: time.Millisecond, Log: slog.New(slog.NewJSONHandler(r, nil)),
	}))
	t.Cleanup(func() { r.Drain(t.Context()); r.Close() })
	return r
}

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

// store commits an effect, after change has had its way with it.
func (r *rig) store(e Effect, change ...func(*Effect)) Effect {
	r.t.Helper()
	r.Stage(&e)
	for _, f := range change {
		f(&e)
	}
	if err := r.Table.Commit(context.Background(), []table.Write{r.Table.PutEffect(e)}); err != nil {
		r.t.Fatal(err)
	}
	return e
}

func due(e *Effect) { e.Due = time.Now().Add(-time.Second) }

func emailEffect(email Email) Effect {
	email.To, email.Text = cmp.Or(email.To, "buyer@example.com"), cmp.Or(email.Text, "Thank you.")
	return must(NewEffect(nil, paid, "email", table.Mailto+email.To, func(string) ([]byte, error) { return json.Marshal(email) }))
}

// try stores an effect, makes the committer's attempt, and returns what is stored then.
func (r *rig) try(e Effect, change ...func(*Effect)) Effect {
	r.t.Helper()
	e = r.store(e, change...)
	r.attempt(r.t.Context(), job{id: e.ID, token: e.Token, effect: &e})
	return r.read(e)
}

func (r *rig) read(e Effect) Effect { return *must(r.Table.Effect(r.t.Context(), e.ID)) }

func (r *rig) wantState(e Effect, state string) {
	r.t.Helper()
	if e = r.read(e); e.State != state {
		r.t.Errorf("the effect is %s (%s), want %s", e.State, e.Error, state)
	}
}

func (r *rig) sweepAll() {
	r.t.Helper()
	must(r.Sweep(r.t.Context()))
}
