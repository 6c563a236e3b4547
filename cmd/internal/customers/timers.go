package customers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
)

// isWaitingTimer is true of a timer of billing's that is not due. It is no obstacle to an erasure, and
// it is not deleted, since it may yet grant credits or send an order.
func isWaitingTimer(e table.Effect) bool {
	return isRoutine(e) && e.State == table.Scheduled && !e.Held()
}

func (h *holdings) waitingTimers() map[string]table.Effect {
	timers := maps.Clone(h.effects)
	maps.DeleteFunc(timers, func(_ string, e table.Effect) bool { return !isWaitingTimer(e) })
	return timers
}

// timerPause keeps a timer from sending an email while its records are being erased.
const timerPause = 3 * time.Minute

// eraseTimers removes the notes for an email, which are all that such a timer holds besides IDs.
func (d *Directory) eraseTimers(ctx context.Context, found *holdings) error {
	return forEach(found.waitingTimers(), func(_ string, e table.Effect) error {
		var data map[string]json.RawMessage
		body, err := pack.Unpack(e.Body)
		if err == nil {
			err = json.Unmarshal(body, &data)
		}
		if delete(data, "notes"); err == nil {
			body, err = json.Marshal(data)
		}
		if err != nil {
			return fmt.Errorf("erase timer %s: %w", e.ID, err)
		}
		next := e
		next.Body, next.Token = pack.PackEffect(body), table.NewToken()
		if earliest := time.Now().Add(timerPause); next.Due.Before(earliest) {
			next.Due = earliest
		}
		if err := d.table.Swap(ctx, e.Token, next); !errors.Is(err, table.ErrChanged) {
			return err
		}
		return ErrObstacles
	})
}
