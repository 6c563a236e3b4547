package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookonce/hookonce/internal/limit"
	"github.com/hookonce/hookonce/internal/queue"
)

// endpoint does what is the same for every door: it reads the body, queues the event and answers.
type endpoint struct {
	events     *queue.Queue
	log        *slog.Logger
	bodies     bodyLimiter
	deliveries *prometheus.CounterVec
	acks       prometheus.Histogram
}

func newEndpoint(cfg Config, events *queue.Queue) (*endpoint, error) {
	stack := prometheus.Labels{"stack": cfg.Name}
	deliveries, deliveriesErr := register(cfg.Metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "hookonce_deliveries_total", Help: "Requests at the doors, by outcome: queued, ignored, or the cause of a refusal.", ConstLabels: stack,
	}, []string{"door", "outcome"}))
	acks, acksErr := register(cfg.Metrics, prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "hookonce_ack_seconds", Help: "Time from a request's arrival to its 200.", ConstLabels: stack,
	}))
	if err := cmp.Or(deliveriesErr, acksErr); err != nil {
		return nil, fmt.Errorf("Config.Metrics: %w", err)
	}
	return &endpoint{events: events, log: cfg.Log, bodies: newBodyLimiter(), deliveries: deliveries, acks: acks}, nil
}

// register returns the collector to use, which is that of an earlier endpoint of the stack if there is one.
func register[C prometheus.Collector](registry prometheus.Registerer, collector C) (C, error) {
	if registry == nil {
		return collector, nil
	}
	err := registry.Register(collector)
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := already.ExistingCollector.(C); ok {
			return existing, nil
		}
	}
	return collector, err
}

func (e *endpoint) serve(door Door) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		began, outcome := time.Now(), "queued"
		if err := e.accept(r, door); errors.Is(err, ErrIgnore) {
			outcome = "ignored"
		} else if err != nil {
			e.refuse(w, door, asRefusal(err))
			return
		}
		e.deliveries.WithLabelValues(door.Source(), outcome).Inc()
		e.acks.Observe(time.Since(began).Seconds())
		answer(w, http.StatusOK, outcome)
	}
}

// accept returns nil once the request's event is on the queue.
func (e *endpoint) accept(r *http.Request, door Door) error {
	body, release, err := e.bodies.read(r)
	defer release()
	if err != nil {
		return err
	}
	if err := limit.CheckDepth(body); err != nil {
		return badRequest("malformed", err)
	}
	verified, err := door.Verify(r, body)
	if err != nil {
		return err
	}
	verified.Source = door.Source()
	if verified.Time.IsZero() {
		verified.Time = time.Now().UTC()
	}
	if verified.Body == nil {
		verified.Body = body
	}
	if err := queue.CheckEvent(verified); err != nil {
		return badRequest("malformed", err)
	}
	switch err := e.events.Send(r.Context(), queue.Job{Event: verified}); {
	case errors.Is(err, queue.ErrTooDense):
		return &Refusal{Status: http.StatusRequestEntityTooLarge, Cause: "size", Reason: err.Error()}
	case err != nil:
		return unavailable("the queue did not take the event; send it again", err)
	default:
		return nil
	}
}

func (e *endpoint) refuse(w http.ResponseWriter, door Door, refusal *Refusal) {
	e.deliveries.WithLabelValues(door.Source(), refusal.Cause).Inc()
	attrs := []any{"door", door.Source(), "status", refusal.Status, "cause", refusal.Cause, "reason", refusal.Reason}
	if refusal.Err != nil {
		attrs = append(attrs, "error", refusal.Err)
	}
	e.log.Warn("refused", attrs...)
	if refusal.Cause == "size" || refusal.Cause == "busy" {
		w.Header().Set("Connection", "close") // Otherwise the server reads the rest of the body before it answers.
	}
	answer(w, refusal.Status, refusal.Reason)
}

func answer(w http.ResponseWriter, status int, text string) {
	h := w.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(text)+1))
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(text + "\n")) //nolint:gosec // plain text, and marked so
}
