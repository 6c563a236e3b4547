package main

import (
	"context"
	"fmt"

	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

func (h *harness) headline(ctx context.Context) error {
	w := h.plain()
	w.paced = 500
	columns, err := h.besidePeer(func(s stack) (figures, error) { return h.measureOn(ctx, s, w) })
	if err != nil {
		return err
	}
	h.table("Payments", w.String()+" Figures are for each distinct event.", columns, append([]row{
		{cpuPerEvent, timesLess(4)}, {callsPerEvent, timesLess(2.5)}, {eventRate, timesMore(2.5)},
		{medianAck, atMostTimes(1)}, {slowAck, nil}, {peakMemory, under(100)},
	}, costRows(columns)...))
	return nil
}

// plain is the headline's workload without the timed acks.
func (h *harness) plain() workload { return workload{events: h.events, warmUp: h.events / 2} }

func (h *harness) throughputTable(title, method string, columns []column) {
	h.table(title, method, columns, append([]row{
		{cpuPerEvent, nil}, {callsPerEvent, nil}, {eventRate, nil}, {peakMemory, nil}, {unacked, nil},
	}, costRows(columns)...))
}

// throughputBesidePeer runs a workload that has no targets on both stacks.
func (h *harness) throughputBesidePeer(ctx context.Context, title, note string, w workload) error {
	columns, err := h.besidePeer(func(s stack) (figures, error) { return h.measureOn(ctx, s, w) })
	if err == nil {
		h.throughputTable(title, w.String()+" "+note, columns)
	}
	return err
}

// ours is a side on which hookonce runs the workload.
func (h *harness) ours(ctx context.Context, name string, w workload, env ...string) side {
	return side{name, func() (figures, error) { return h.measureOn(ctx, h.hookonce(env...), w) }}
}

// withSinks is a side on which hookonce runs the workload with a route on, and with email if asked.
func (h *harness) withSinks(ctx context.Context, name string, w workload, mail bool) side {
	return side{name, func() (measured figures, err error) {
		if w.sinks, err = newSinks(ctx, mail); err != nil {
			return nil, err
		}
		defer w.sinks.close()
		return h.measureOn(ctx, h.hookonce(w.sinks.env...), w)
	}}
}

func (h *harness) effects(ctx context.Context) error {
	w := workload{events: h.events / 2, warmUp: h.events / 8}
	columns, err := h.compare(h.ours(ctx, "No effects", w), h.withSinks(ctx, "A route", w, false), h.withSinks(ctx, "A route and email", w, true))
	if err == nil {
		h.throughputTable("With email and a route", w.String()+" A run ends with its last order or email, each of which takes 5 ms "+
			"at the other end. The peer has no effects.", columns)
	}
	return err
}

func hundredCredits(int) int64 { return 100 }

func (h *harness) credits(ctx context.Context) error {
	w := h.plain()
	w.credits, w.perCustomer = hundredCredits, 4
	return h.throughputBesidePeer(ctx, "With credits", "Each buys credits, and each customer makes four.", w)
}

func (h *harness) sns(ctx context.Context) error {
	w := h.plain()
	signed := w
	signed.door = snsDoor{}
	columns, err := h.compare(h.ours(ctx, "Stripe's door", w), h.ours(ctx, "SNS door", signed, "HOOKONCE_SNS_TOPICS="+snstest.Topic))
	if err == nil {
		h.throughputTable("The SNS door", w.String()+" At the SNS door each is the text of a signed notification, "+
			"which is claimed and stored but not booked. The peer has no such door.", columns)
	}
	return err
}

func (h *harness) inbox(ctx context.Context) error {
	w := h.plain()
	w.door = queueDoor{}
	return h.throughputBesidePeer(ctx, "The inbox", "They go straight to the queue, and those sends are not counted. "+
		"The peer books the bare event; hookonce claims and stores it in an SNS envelope.", w)
}

// largeEvents runs a fraction of the headline's number of events.
func largeEvents(size, fraction int) func(*harness, context.Context) error {
	return func(h *harness, ctx context.Context) error {
		events := max(h.events/fraction, 10)
		w := workload{shop: shop{size: size}, events: events, warmUp: events / 4}
		return h.throughputBesidePeer(ctx, fmt.Sprintf("Events of %d KB", size/1000), "The bulk is line items. Only hookonce stores the payload.", w)
	}
}

func (h *harness) scale(ctx context.Context) error {
	small, large := h.plain(), h.plain()
	large.events *= 10
	stacks := []func() stack{func() stack { return newPeer() }, func() stack { return h.hookonce() }}
	if h.alone {
		stacks = stacks[1:]
	}
	for _, newStack := range stacks {
		on := func(w workload) side {
			return side{fmt.Sprint(w.events, " events"), func() (figures, error) { return h.measureOn(ctx, newStack(), w) }}
		}
		columns, err := h.compare(on(small), on(large))
		if err != nil {
			return err
		}
		// The margins allow for noise, and for where the garbage collector's peak happens to fall.
		timeTarget, memoryTarget := atMostTimes(12), atMostTimes(1.2)
		if _, ours := newStack().(*hookonce); !ours {
			timeTarget, memoryTarget = nil, nil
		}
		h.table("Ten times the events: "+newStack().String(), small.String()+" Then ten times as many, on a new stack.", columns,
			[]row{{duration, timeTarget}, {peakMemory, memoryTarget}, {cpuPerEvent, nil}, {callsPerEvent, nil}})
	}
	return nil
}

func (h *harness) hot(ctx context.Context) error {
	w := workload{shop: shop{credits: hundredCredits, perCustomer: 400}, events: 400}
	for _, processes := range []int{1, 2} {
		w.processes = processes
		columns, err := h.besidePeer(func(s stack) (figures, error) { return h.measureOn(ctx, s, w) })
		if err != nil {
			return err
		}
		h.table(fmt.Sprintf("One customer, processes: %d", processes), w.String()+" All buy credits for one customer, whose balance was exact.", columns,
			[]row{{callsOf("TransactWriteItems"), atMost(3)}, {callsPerEvent, nil}, {cpuPerEvent, nil}, {eventRate, nil}, {writeUnits, nil}})
	}
	return nil
}
