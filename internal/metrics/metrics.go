// Package metrics registers Prometheus collectors so that several stacks can share a registry.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// Registry makes collectors. Those of the zero Registry are registered nowhere.
type Registry struct{ registerer prometheus.Registerer }

// New labels every collector with the stack's name. The registerer may be nil.
func New(registerer prometheus.Registerer, stack string) Registry {
	if registerer == nil {
		return Registry{}
	}
	return Registry{prometheus.WrapRegistererWith(prometheus.Labels{"stack": stack}, registerer)}
}

// Counter returns a counter with those labels.
func (r Registry) Counter(name, help string, labels ...string) *prometheus.CounterVec {
	return register(r, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
}

// Gauge returns a gauge.
func (r Registry) Gauge(name, help string) prometheus.Gauge {
	return register(r, prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: help}))
}

// Histogram returns a histogram of seconds.
func (r Registry) Histogram(name, help string) prometheus.Histogram {
	return register(r, prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help}))
}

// register returns the collector that the same stack has registered before, if there is one.
func register[C prometheus.Collector](r Registry, collector C) C {
	if r.registerer == nil {
		return collector
	}
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](r.registerer.Register(collector)); ok {
		if existing, ok := taken.ExistingCollector.(C); ok {
			return existing
		}
	}
	return collector
}
