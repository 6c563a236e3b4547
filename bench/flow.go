package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

var (
	stepsWrong = figure{"Orders without exactly one outcome for each task and timer", "%.0f"}
	callsWrong = figure{"Shipments, cancellations, refunds or transfers missing or under a second key", "%.0f"}
)

// orderFlow runs examples/orders, whose binary is beside hookonce's.
var orderFlow = setup{sinks: sinks(recordSink, flowSink), program: "orders", metadata: `"sku": "mug", "seller": "acct_1"`}

// fate is what the warehouse does with an order, and what must follow.
type fate struct {
	shipment, cancellation string
	// calls are the paths that must each be called under one key, and steps are the order's outcomes.
	calls, steps []string
}

var fates = []fate{
	{"out_of_stock", "", []string{"/shipments", "/v1/refunds"}, []string{"ship.done", "refund.done"}},
	{"accepted", "canceled", []string{"/shipments", "/cancellations", "/v1/refunds"}, []string{"ship.done", "unshipped", "cancel.done", "refund.done"}},
	{"accepted", "shipped", []string{"/shipments", "/cancellations", "/v1/transfers"}, []string{"ship.done", "unshipped", "cancel.done", "pay.done"}},
}

func fateOf(payment string) fate { return fates[int(payment[len(payment)-1])%len(fates)] }

// flowSink is the warehouse and the part of Stripe that moves money. A payment has arrived once it is refunded or paid out.
func flowSink(_ context.Context, t *trial) (sink, error) {
	var settled tally
	apis := map[string]*guardedAPI{"/shipments": {}, "/cancellations": {}, "/v1/refunds": {}, "/v1/transfers": {}}
	url := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		payment, status := apis[r.URL.Path].take(r), "succeeded"
		switch r.URL.Path {
		case "/shipments":
			status = fateOf(payment).shipment
		case "/cancellations":
			status = fateOf(payment).cancellation
		default:
			settled.add(payment)
		}
		fmt.Fprintf(w, `{"id":"1","status":%q}`, status)
	}))
	for name, value := range map[string]string{
		"WAREHOUSE_URL": url, "WAREHOUSE_TOKEN": "bench", "STRIPE_API_BASE": url, "STRIPE_SECRET_KEY": "bench", "SHIP_WITHIN": "1s",
	} {
		t.set(name, value)
	}
	return sink{arrived: settled.distinct, audit: func(ctx context.Context, payments []payment, found figures) error {
		steps := map[string][]string{}
		for record, err := range t.stack.(*hookonce).table.Records(ctx, "order") {
			var order struct{ Steps []string }
			if err == nil {
				err = json.Unmarshal(record.Data, &order)
			}
			if err != nil {
				return err
			}
			steps[record.ID] = order.Steps
		}
		found.countIf(stepsWrong, payments, func(p payment) bool { return !slices.Equal(steps[p.id], fateOf(p.id).steps) })
		for path, api := range apis {
			found.countIf(callsWrong, payments, func(p payment) bool {
				return api.acts.count(p.id) > 1 || (api.acts.count(p.id) == 1) != slices.Contains(fateOf(p.id).calls, path)
			})
		}
		return nil
	}}, nil
}

func (h *harness) tasks(ctx context.Context) error {
	w := workload{setup: orderFlow, events: h.events, warmUp: h.events / 4}
	columns, err := h.compare(h.ours(ctx, "hookonce", w))
	if err == nil {
		h.table("Tasks and timers", fmt.Sprintf("%s Each is booked and goes through `examples/orders`: a third take two tasks, and the rest three "+
			"tasks and a timer of one second. Each call takes %s. Figures are for each order.", w, shopLatency),
			columns, slices.Concat(throughputRows, detailRows(columns)))
	}
	return err
}
