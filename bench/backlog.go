package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
)

var deadTargetCalls = figure{"Calls to the dead target", "%.0f"}

// backlog freezes the emulator's indexes. kumo answers a query by scanning the whole table under its
// one lock, which at this size would measure kumo and not hookonce.
func (h *harness) backlog(ctx context.Context) error {
	var attempts atomic.Int64
	dead := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		attempts.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer dead.Close()

	backlogSize := 100 * (h.events / 2)
	// The run is long enough to hold several sweeps.
	w := workload{setup: withOrders, events: 8 * h.events, warmUp: h.events}
	w.inspect = func(_ context.Context, _ *trial, measured figures) error {
		measured[deadTargetCalls] = float64(attempts.Swap(0))
		return nil
	}
	behind := func(name string, size int) side {
		w.prepare = func(ctx context.Context, t *trial) error {
			if err := seedEffects(ctx, t.stack.(*hookonce).table, dead.URL, size); err != nil {
				return err
			}
			t.cloud.frozen.Store(true)
			if err := t.start(ctx, 1); err != nil {
				return err
			}
			return await(ctx, "a second sweep begins", 100*time.Millisecond, func() (bool, error) {
				return t.cloud.repeatedQueries.Load() > 0, t.checkRunning()
			})
		}
		return h.ours(ctx, name, w)
	}
	columns, err := h.compare(behind("No backlog", 0), behind("Backlog", backlogSize))
	if err != nil {
		return err
	}
	method := fmt.Sprintf("%s Each is routed to a healthy service, while %d effects are due for one that answers 503. "+
		"On both sides a repeated query gets its first answer, since the emulator scans the whole table for each.", w, backlogSize)
	h.table("A backlog for one dead target", method, columns, []row{
		{duration, atMostTimes(1.2)}, {cpuPerEvent, atMostTimes(1.2)}, {callsPerEvent, atMostTimes(1.2)},
		{eventRate, nil}, {readUnits, nil}, {peakMemory, nil}, {deadTargetCalls, atLeast(1)},
	})
	return nil
}

// seedEffects stores n overdue effects. n is a multiple of the 100 that a transaction takes.
func seedEffects(ctx context.Context, into *table.Table, address string, n int) error {
	body, since := pack.Pack([]byte(`{"type":"billing:payment.paid"}`)), time.Now().Add(-time.Hour)
	writes := make([]table.Write, 100)
	for done := 0; done < n; done += len(writes) {
		for i := range writes {
			at := since.Add(time.Duration(done+i) * time.Millisecond)
			writes[i] = into.PutEffect(table.Effect{
				ID: fmt.Sprintf("fx_%032x", done+i), Event: fmt.Sprint("stripe:evt_", done+i), Type: "billing:payment.paid",
				Address: address, Body: body, State: table.Pending, Token: "seed", Attempts: 1, Created: at, Opened: at, Due: at,
			})
		}
		if err := into.Commit(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}
