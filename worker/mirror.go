package worker

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/outbox"
)

// Mirror sends what each event changed to an address of one of the senders, as one effect whose
// body is an outbox.Changes. Unlike a route it also gets backfilled events, without their facts.
// The address is stored as it is, so it must hold no credentials.
func (m *Mux) Mirror(address string) { m.mirrors = append(m.mirrors, address) }

// mirrorEffects returns an effect for each mirror, if the event has changed anything.
func (t *Tx) mirrorEffects() (effects []table.Effect, err error) {
	for _, address := range t.worker.mux.mirrors {
		to, err := t.worker.routes.Direct(address)
		if err != nil {
			return nil, fmt.Errorf("mirror to %s: %w", address, err)
		}
		changes, err := t.changes(to)
		if err != nil || len(changes.Records)+len(changes.Facts) == 0 {
			return nil, Permanent(err)
		}
		effect, err := to.NewEffect(nil, changes.Event, "changes", func(string) any { return changes })
		if errors.Is(err, delivery.ErrTooLarge) {
			for i := range changes.Records {
				changes.Records[i].Data = nil
			}
			effect, err = to.NewEffect(nil, changes.Event, "changes", func(string) any { return changes })
		}
		if err != nil {
			return nil, Permanent(fmt.Errorf("mirror the event's facts: %w", err))
		}
		effect.Backfill = changes.Backfill
		effects = append(effects, effect)
	}
	return effects, nil
}

func (t *Tx) changes(to delivery.Destination) (outbox.Changes, error) {
	changes := outbox.Changes{Event: t.event.Key(), Time: t.event.Time, Backfill: t.event.Backfill}
	for _, r := range t.tx.Changed() {
		changes.Records = append(changes.Records, outbox.Change{Kind: r.Kind, ID: r.ID, Version: r.LastChange(), Deleted: r.Data == nil, Data: r.Data})
	}
	var numbered []table.Effect
	for _, fact := range t.facts {
		effect := to.Number(numbered, changes.Event, fact.Type)
		numbered, fact.ID = append(numbered, effect), effect.ID
		encoded, err := json.Marshal(fact)
		if err != nil {
			return changes, err
		}
		changes.Facts = append(changes.Facts, encoded)
	}
	return changes, nil
}
