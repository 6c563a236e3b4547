package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/worker"
)

type serveCommand struct {
	stackSettings
	listenSettings
	metricsSettings
	doorSettings
	workerSettings
}

func (c *serveCommand) Run(ctx context.Context, a *app) error {
	return a.serve(ctx, c.stackSettings, c.metricsSettings, func(p *process) error {
		if err := p.addWorker(ctx, c.workerSettings, c.sharedSettings); err != nil {
			return err
		}
		if queues, doors := c.queueSettings, c.doorSettings; queues.given() && !doors.given() && len(a.doors) == 0 {
			return nil // every event comes through a queue
		}
		return p.addDoors(ctx, c.doorSettings, c.Listen)
	})
}

type ingestCommand struct {
	stackSettings
	listenSettings
	metricsSettings
	doorSettings
}

func (c *ingestCommand) Run(ctx context.Context, a *app) error {
	return a.serve(ctx, c.stackSettings, c.metricsSettings, func(p *process) error {
		return p.addDoors(ctx, c.doorSettings, c.Listen)
	})
}

type workerCommand struct {
	stackSettings
	metricsSettings
	sharedSettings
	workerSettings
}

func (c *workerCommand) Run(ctx context.Context, a *app) error {
	return a.serve(ctx, c.stackSettings, c.metricsSettings, func(p *process) error {
		return p.addWorker(ctx, c.workerSettings, c.sharedSettings)
	})
}

func (a *app) serve(ctx context.Context, stack stackSettings, metrics metricsSettings, assemble func(*process) error) error {
	cfg, err := stack.connect(ctx)
	if err != nil {
		return err
	}
	p := a.newProcess(cfg, stack.Name)
	if err := assemble(p); err != nil {
		return err
	}
	if err := p.addMetrics(ctx, metrics.MetricsListen); err != nil {
		return err
	}
	return p.run(ctx)
}

// process is the parts of one running hookonce.
type process struct {
	*app

	aws     aws.Config
	name    string
	metrics *prometheus.Registry
	parts   []func(context.Context) error
	// wrapTransport, if set, wraps the transport of routed calls.
	wrapTransport func(http.RoundTripper) http.RoundTripper
}

func (a *app) newProcess(cfg aws.Config, name string) *process {
	return &process{app: a, aws: cfg, name: name, metrics: prometheus.NewRegistry()}
}

// run ends when ctx does or a part fails, and then waits for all parts to drain.
func (p *process) run(ctx context.Context) error {
	if len(p.unknown) > 0 {
		// Not refused, since Kubernetes sets such variables for a service named hookonce.
		p.log.Warn("variables are not settings of hookonce; check their spelling", "names", strings.Join(p.unknown, " "))
	}
	parts, ctx := errgroup.WithContext(ctx)
	go keepHeapFloor(ctx)
	for _, part := range p.parts {
		parts.Go(func() error { return part(ctx) })
	}
	if err := parts.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil // a signal during start-up
}

func (p *process) newWorker(ctx context.Context, s workerSettings, shared sharedSettings) (*worker.Worker, error) {
	cfg, register, err := p.workerSetup(p.aws, p.name, s, shared)
	if err != nil {
		return nil, err
	}
	if err := checkSecretsDiffer(ctx, p.aws, shared, s.SigningSecret); err != nil {
		return nil, err
	}
	if emulated := p.aws.BaseEndpoint != nil; !emulated {
		if err := s.refuseDevSecret(); err != nil {
			return nil, err
		}
	}
	cfg.Metrics, cfg.TracerProvider, cfg.Outbox.WrapTransport = p.metrics, p.traces.provider(), p.wrapTransport
	w, err := worker.New(ctx, cfg, register...)
	if err != nil {
		return nil, err
	}
	return w, shared.checkPatterns(w)
}

func (p *process) addWorker(ctx context.Context, s workerSettings, shared sharedSettings) error {
	w, err := p.newWorker(ctx, s, shared)
	if err == nil {
		p.parts = append(p.parts, w.Run)
	}
	return err
}

func (p *process) newDoors(ctx context.Context, s doorSettings) (http.Handler, error) {
	cfg, err := s.config(p.aws, p.name)
	if err != nil {
		return nil, err
	}
	cfg.Doors, cfg.Log, cfg.Metrics, cfg.TracerProvider = p.doors, p.log, p.metrics, p.traces.provider()
	return ingest.New(ctx, cfg)
}

func (p *process) addDoors(ctx context.Context, s doorSettings, address string) error {
	doors, err := p.newDoors(ctx, s)
	if err == nil {
		_, err = p.addServer(ctx, "HOOKONCE_LISTEN", cmp.Or(address, ":8080"), doors)
	}
	return err
}

func (p *process) addMetrics(ctx context.Context, address string) error {
	if address == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{p.metrics, prometheus.DefaultGatherer}, promhttp.HandlerOpts{}))
	_, err := p.addServer(ctx, "HOOKONCE_METRICS_LISTEN", address, mux)
	return err
}
