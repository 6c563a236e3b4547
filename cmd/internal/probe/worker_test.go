package probe

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

func TestNoOtherHandlerSeesAProbeOrItsOutcome(t *testing.T) {
	var checked atomic.Bool
	checks := map[string]Check{Database: func(context.Context) error { checked.Store(true); return nil }}
	stack := workertest.New(t, Register(checks), func(m *worker.Mux) {
		for _, pattern := range []string{"*", "stripe:*", "task:*"} {
			m.Handle(pattern, func(_ context.Context, e event.Event, _ *worker.Tx) error {
				t.Errorf("the handler of %s got %s", pattern, e.Name())
				return nil
			})
		}
	})
	stack.Deliver(must(Probe{}.newEvent()))
	if !checked.Load() {
		t.Error("the check did not run")
	}
}
