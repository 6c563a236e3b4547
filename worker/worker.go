// Package worker runs handlers on queued events, commits each event once, and starts its effects.
//
// Most programs only write handlers and pass them to cli.Main:
//
//	func main() { cli.Main(billing.Register, orders) }
//
//	func orders(m *worker.Mux) {
//		m.Emits("shop:order.placed")
//		m.Handle("stripe:invoice.paid", func(ctx context.Context, e event.Event, tx *worker.Tx) error {
//			var invoice struct{ ID string }
//			if err := e.Decode(&invoice); err != nil {
//				return worker.Permanent(err) // any other error is retried
//			}
//			if tx.Once("order:" + invoice.ID) {
//				tx.Emit(worker.Fact{Type: "shop:order.placed", Data: invoice})
//			}
//			return nil
//		})
//	}
//
// To run a worker inside a program of your own, call [New] and [Worker.Run].
package worker

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/stripeapi"
	"github.com/hookonce/hookonce/worker/outbox"
)

// Config needs only AWS; every other zero value is a safe default.
type Config struct {
	AWS aws.Config
	// Name is the stack's, which names its table and queues. The default is "hookonce".
	Name string
	// Outbox says where effects go.
	Outbox outbox.Config
	// Welcome and Templates reach handlers through Mux.Mail.
	Welcome   bool
	Templates fs.FS
	// Stripe, if set, is asked for what events leave out.
	Stripe *stripeapi.Client
	// StartAt is the cutover: an earlier event is booked without any effect.
	StartAt time.Time
	// Visibility is how long a dead process keeps a message or a lease. The default is 30 seconds.
	Visibility time.Duration
	// RetryBase is the first back-off. The default is 5 seconds.
	RetryBase time.Duration
	// RetryFor is how long an event whose handler fails is retried. The default is an hour.
	RetryFor time.Duration
	// Log gets one line for each event and effect. The default is slog's.
	Log *slog.Logger
	// Metrics, if set, gets the worker's collectors.
	Metrics prometheus.Registerer
}

func (c Config) withDefaults() (Config, error) {
	c.Name = cmp.Or(c.Name, "hookonce")
	c.Visibility = cmp.Or(c.Visibility, 30*time.Second)
	c.RetryBase = cmp.Or(c.RetryBase, 5*time.Second)
	c.RetryFor = cmp.Or(c.RetryFor, time.Hour)
	c.Log = cmp.Or(c.Log, slog.Default())
	if c.Visibility < time.Second || c.Visibility > time.Hour {
		return c, fmt.Errorf("HOOKONCE_VISIBILITY: %s is not between 1s and 1h", c.Visibility)
	}
	if c.RetryBase < time.Millisecond || c.RetryBase > queue.MaxBackoff {
		return c, fmt.Errorf("HOOKONCE_RETRY_BASE: %s is not between 1ms and %s", c.RetryBase, queue.MaxBackoff)
	}
	return c, nil
}

// Worker applies the events of one stack. Any number of workers may serve a stack at once.
type Worker struct {
	cfg    Config
	mux    Mux
	guard  *commit.Guard
	table  *table.Table
	outbox *outbox.Outbox
	queues queue.Client

	outcomes *prometheus.CounterVec
	commits  prometheus.Histogram
}

// New registers the handlers and checks the configuration. It calls AWS only to read routes that
// are given as "ssm:/path".
func New(ctx context.Context, cfg Config, register ...func(*Mux)) (*Worker, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	w := &Worker{
		cfg:   cfg,
		table: table.New(cfg.AWS, cfg.Name), queues: queue.NewClient(cfg.AWS, cfg.Name),
	}
	w.guard = commit.New(w.table)
	w.mux.sources = []string{event.Stripe, event.SNS, event.SQS}
	w.outbox, err = outbox.New(ctx, cfg.Outbox, outbox.Host{
		AWS: cfg.AWS, Table: cfg.Name, Lease: cfg.Visibility, RetryBase: cfg.RetryBase, Log: cfg.Log, Metrics: cfg.Metrics,
	})
	if err != nil {
		return nil, err
	}

	w.mux.mail = MailSettings{Welcome: cfg.Welcome, Templates: cfg.Templates}
	if cfg.Outbox.MailURL != "" {
		w.mux.mail.From = cfg.Outbox.MailFrom
	}
	for _, add := range register {
		add(&w.mux)
	}
	if w.mux.err != nil {
		return nil, w.mux.err
	}
	for _, h := range w.mux.handlers {
		h.pattern.WarnIfMistyped(cfg.Log)
	}
	if err := w.outbox.Routes.Check(w.mux.sources, w.mux.facts); err != nil {
		return nil, fmt.Errorf("HOOKONCE_ROUTES: %w", err)
	}

	metrics := promauto.With(cfg.Metrics)
	w.outcomes = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "hookonce_events_total", Help: "Messages taken from the queues, by outcome; a repeat counts as duplicate.",
	}, []string{"outcome"})
	w.commits = metrics.NewHistogram(prometheus.HistogramOpts{
		Name: "hookonce_commit_seconds", Help: "Time from taking an event to its commit.",
	})
	return w, nil
}

const (
	// How long a shutdown waits for running handlers, and then for effects that have not begun.
	handlerGrace = 15 * time.Second
	effectGrace  = 3 * time.Second
)

// Run consumes both queues and sweeps the outbox until ctx ends, and then drains: events that were
// started are finished, the others are released, and no email is cut short. It returns an error
// only if the table or a queue cannot be found at the start.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.table.Check(ctx); err != nil {
		return err
	}
	consumers, err := w.consumers(ctx)
	if err != nil {
		return err
	}

	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var loops sync.WaitGroup
	for _, c := range consumers {
		loops.Go(func() { c.Run(ctx, work) })
	}
	w.outbox.Run(ctx)

	defer time.AfterFunc(handlerGrace, abandon).Stop()
	loops.Wait()
	w.drain(context.WithoutCancel(ctx))
	w.outbox.Close()
	return nil
}

func (w *Worker) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, effectGrace)
	defer cancel()
	w.outbox.Drain(ctx)
}
