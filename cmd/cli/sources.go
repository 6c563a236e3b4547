package cli

import (
	"fmt"

	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/worker"
)

// sourceSettings are for the endpoint, and for the worker, which reads only the names.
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
