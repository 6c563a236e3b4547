package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pattern"
)

// Handler reads and stages writes through tx. It must do nothing to the outside world, because it
// may run more than once for an event; exactly one run is committed.
//
// If it returns an error or panics, nothing is committed, and the event is retried for an hour and
// then stored as failed. An error made with Permanent is not retried. Errors are logged, so keep
// payloads out of them.
type Handler func(ctx context.Context, e event.Event, tx *Tx) error

// Mux holds a program's handlers. It is filled at start-up, by the functions given to New or cli.Main.
type Mux struct {
	handlers []registration
	facts    []string
	sources  []string
	queues   []outsideQueue
	mail     MailSettings
	err      error
}

type registration struct {
	pattern pattern.Pattern
	handler Handler
}

// MailSettings are the settings that concern a handler that writes emails.
type MailSettings struct {
	// From is the sender, and empty when mail is off.
	From string
	// Welcome switches on the welcome email.
	Welcome bool
	// Templates replaces built-in templates. It is nil if no folder was given.
	Templates fs.FS
}

// Handle runs h for the events that match a pattern such as "stripe:invoice.paid", "stripe:charge.*",
// "sns:TOPIC-NAME" or "sqs:*". All handlers that match run in the order of their registration, in
// one transaction, and see each other's writes. A malformed pattern stops start-up, and
// one that matches no known type of Stripe's is logged.
func (m *Mux) Handle(text string, h Handler) {
	p, err := pattern.Parse(text)
	if err == nil && p.Source() != "" && !slices.Contains(m.sources, p.Source()) {
		err = errors.New("a handler's source is stripe, sns or sqs; facts go to routes only")
	}
	if err != nil {
		m.Fail(fmt.Errorf("handle %q: %w", text, err))
		return
	}
	m.handlers = append(m.handlers, registration{p, h})
}

// Emits declares the types of the facts that the handlers emit. That is how a mistyped route is
// caught at start-up, and a mistyped fact fails its event instead of going nowhere.
func (m *Mux) Emits(factTypes ...string) {
	for _, factType := range factTypes {
		m.Fail(m.checkFactType(factType))
	}
	m.facts = append(m.facts, factTypes...)
}

// Source declares a source of events, such as the name of a door.
func (m *Mux) Source(name string) { m.sources = append(m.sources, name) }

// Fail stops start-up with err, unless err is nil.
func (m *Mux) Fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// Mail returns the stack's mail settings.
func (m *Mux) Mail() MailSettings { return m.mail }

func (m *Mux) matching(name string) (handlers []Handler) {
	for _, r := range m.handlers {
		if r.pattern.Match(name) {
			handlers = append(handlers, r.handler)
		}
	}
	return handlers
}

// checkFactType also keeps a fact from passing for an event of Stripe's.
func (m *Mux) checkFactType(factType string) error {
	p, err := pattern.Parse(factType)
	if err != nil || strings.Contains(factType, "*") || slices.Contains(m.sources, p.Source()) {
		return fmt.Errorf("fact type %q must be SOURCE:TYPE with a source of your own, as in shop:order.placed", factType)
	}
	return nil
}

// Permanent marks a handler's error as one that no retry can mend. The event is stored as failed at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
