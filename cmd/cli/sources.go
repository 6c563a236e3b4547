package cli

import (
	"cmp"
	"fmt"

	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/worker"
)

// sourceSettings are for the endpoint, and for the worker, which needs the names.
type sourceSettings struct {
	Sources string `env:"HOOKONCE_SOURCES" field:"Sources" placeholder:"SOURCES" help:"NAME=SCHEME:SECRET opens /in/NAME, with white space between entries. The schemes are standard, github and shopify."`
}

func (s sourceSettings) parse() ([]provider.Source, error) {
	sources, err := provider.Parse(s.Sources)
	if err != nil {
		return nil, fmt.Errorf("HOOKONCE_SOURCES: %w", err)
	}
	return sources, nil
}

// declare lets patterns name the sources.
func (s sourceSettings) declare(m *worker.Mux) {
	sources, err := s.parse()
	m.Fail(err)
	for _, source := range sources {
		m.Source(source.Name)
	}
}

// checkPatterns refuses a handler or a route that would never get an event of the source that it names.
func (s sourceSettings) checkPatterns(w *worker.Worker) error {
	sources, err := s.parse()
	for _, source := range sources {
		for _, pattern := range w.Patterns() {
			err = cmp.Or(err, source.CheckPattern(pattern))
		}
	}
	return err
}
