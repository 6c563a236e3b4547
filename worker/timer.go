package worker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker/outbox"
)

// After stages a timer. Once d has passed, and never earlier, the handlers of "timer:NAME" get its
// data, at most 128 KiB of JSON, exactly once. A timer cannot be cancelled: let its handler read
// the record and decide. For a backfilled event the timer is dropped.
func (t *Tx) After(d time.Duration, name string, data any) {
	address := event.Timer + ":" + name
	if !flowNameForm.MatchString(name) || !t.worker.takes(address) {
		t.invalid(fmt.Errorf("timer %q is mistyped, or no handler or route takes %s", name, address))
	} else if effect := t.stageFlow(address, data); effect != nil {
		effect.Due = time.Now().Add(max(d, 0)).Truncate(time.Millisecond).Add(time.Millisecond) // stored times are whole milliseconds
	}
}

// timerSender queues the event of a timer that is due.
type timerSender struct{ worker *Worker }

func (timerSender) Target(address string) (outbox.Target, bool) {
	return outbox.Target{Label: address, Idempotent: true, NoRoutes: true}, strings.HasPrefix(address, event.Timer+":")
}

func (s timerSender) Send(ctx context.Context, m outbox.Message) error {
	return s.worker.queueOutcome(ctx, m)
}
