package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/table"
)

const (
	// sweepDepth is how many untried effects, and how many retries, one sweep looks at for each lane in each shard.
	sweepDepth = 250
	// busySweep is the time between sweeps while a backlog is being worked off.
	busySweep = 250 * time.Millisecond
)

// Run sweeps until ctx ends. Call Drain after it.
func (o *Outbox) Run(ctx context.Context) {
	for ctx.Err() == nil {
		every := min(max(o.cfg.RetryBase, busySweep), o.cfg.Lease, 5*time.Second)
		found, err := o.sweep(ctx)
		if err != nil && ctx.Err() == nil {
			o.cfg.Log.Warn("sweep failed", "error", err)
		}
		if found.backlog {
			every = busySweep
		}
		_ = backoff.Sleep(ctx, every)
	}
}

// Sweep delivers what is due until nothing is or ctx ends, and drains. It returns how long the
// most overdue effect had been due at its last look.
func (o *Outbox) Sweep(ctx context.Context) (overdue time.Duration, err error) {
	defer o.Drain(ctx)
	for {
		found, err := o.sweep(ctx)
		if ctx.Err() != nil {
			return overdue, nil
		}
		if overdue = found.overdue; err != nil || found.due == 0 {
			return overdue, err
		}
		// The pause also lets the index catch up with what has been sent.
		_ = backoff.Sleep(ctx, busySweep)
		patience, cancel := context.WithTimeout(ctx, time.Second)
		o.lanes.waitIdle(patience)
		cancel()
	}
}

type findings struct {
	due             int
	overdue, oldest time.Duration
	// backlog says that a lane that is making headway has more due than one sweep looks at.
	backlog bool
}

// sweep hands the effects that are due to their lanes, most overdue first, without waiting for any.
func (o *Outbox) sweep(ctx context.Context) (found findings, err error) {
	now, byLane := time.Now(), map[string][]table.Waiting{}
	err = o.cfg.Table.NextDue(ctx, now, sweepDepth, func(w table.Waiting) {
		found.oldest = max(found.oldest, now.Sub(w.Created))
		if !w.Due.After(now) {
			found.due++
			found.overdue = max(found.overdue, now.Sub(w.Due))
			byLane[w.Lane] = append(byLane[w.Lane], w)
		}
	})
	for name, due := range byLane {
		slices.SortFunc(due, func(a, b table.Waiting) int { return a.Due.Compare(b.Due) })
		var untried, retries []job
		for _, w := range due {
			if w.Untried {
				untried = append(untried, job{id: w.ID})
			} else {
				retries = append(retries, job{id: w.ID})
			}
		}
		if o.lanes.setSwept(name, untried, retries) && len(due) >= sweepDepth {
			found.backlog = true
		}
	}
	if err == nil {
		o.oldest.Set(found.oldest.Seconds())
		o.overdue.Set(found.overdue.Seconds())
	}
	return found, err
}
