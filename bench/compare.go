package main

import (
	"context"
	"log"
	"runtime"
)

// side is one column of a comparison, and how to measure a round of it.
type side struct {
	name string
	run  func() (figures, error)
}

// compare measures the sides in turn, round after round.
func (h *harness) compare(sides ...side) ([]column, error) {
	rounds := make([][]figures, len(sides))
	for round := range h.rounds {
		for i, s := range sides {
			log.Printf("round %d: %s", round+1, s.name)
			runtime.GC()
			measured, err := s.run()
			if err != nil {
				return nil, err
			}
			rounds[i] = append(rounds[i], measured)
		}
	}
	columns := make([]column, len(sides))
	for i, s := range sides {
		columns[i] = column{s.name, medians(rounds[i])}
	}
	return columns, nil
}

// besidePeer compares the peer, unless it is left out, with hookonce on its default settings.
func (h *harness) besidePeer(run func(stack) (figures, error)) ([]column, error) {
	ours := side{"hookonce", func() (figures, error) { return run(h.hookonce()) }}
	if h.alone {
		return h.compare(ours)
	}
	return h.compare(side{"Peer", func() (figures, error) { return run(&peer{}) }}, ours)
}

// ours is a side on which hookonce runs the workload.
func (h *harness) ours(ctx context.Context, name string, w workload) side {
	return side{name, func() (figures, error) { return h.measureOn(ctx, h.hookonce(), w) }}
}

// both has the peer and hookonce run the workload.
func (h *harness) both(ctx context.Context, w workload) ([]column, error) {
	return h.besidePeer(func(s stack) (figures, error) { return h.measureOn(ctx, s, w) })
}
