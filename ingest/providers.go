package ingest

import (
	"fmt"
	"net/http"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/internal/secret"
)

// providerDoor is the door of one entry in Config.Sources.
type providerDoor struct {
	source  provider.Source
	secrets *secret.Secret[[]string]
}

func newProviderDoors(cfg Config) (doors []Door, err error) {
	sources, err := provider.Parse(cfg.Sources)
	if err != nil {
		return nil, fmt.Errorf("Config.Sources: %w", err)
	}
	for _, source := range sources {
		secrets, err := secret.New(cfg.AWS, "Config.Sources: "+source.Name, source.Secrets, source.ParseSecrets)
		if err != nil {
			return nil, err
		}
		doors = append(doors, providerDoor{source, secrets})
	}
	return doors, nil
}

func (d providerDoor) Source() string { return d.source.Name }

func (d providerDoor) Verify(r *http.Request, body []byte) (event.Event, error) {
	secrets, err := d.secrets.Get(r.Context())
	if err != nil {
		return event.Event{}, unavailable("the secret of this source is not stored yet, or cannot be read", err)
	}
	if err := d.source.Verify(r.Header, body, secrets); err != nil {
		return event.Event{}, badRequest("signature", err)
	}
	e, err := d.source.Scheme.Read(r.Header, body)
	if err != nil {
		return event.Event{}, badRequest("malformed", err)
	}
	return e, nil
}
